//! The vortex street behind a cylinder.

use super::lattice::{Domain, Lattice};
use crate::{Real, linalg::Matrix};

/// Snapshots of the vorticity behind a cylinder at Reynolds number 100, on its limit cycle.
///
/// This is our own lattice Boltzmann simulation, sampled as the set in the DMD book of Kutz, Brunton,
/// Brunton and Proctor is: 151 snapshots, about 30.3 to a period. Lengths are in diameters `D`, times
/// in `D / U`, and the vorticity, which is zero inside the body, in `U / D`.
///
/// The domain is 28 × 24 diameters with the body 12 from the inlet, or 26 × 18 and 9 at the smoke size.
/// Its edges hold the free stream, behind sponges of 2 diameters, and of 6 at the outlet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Wake {
    /// 151 × 40 × 90 values, from a lattice of 10 cells to a diameter
    Smoke,
    /// 151 × 199 × 449 values, from a lattice of 20 cells to a diameter
    Full,
}

const SNAPSHOTS: usize = 151;
/// Snapshot intervals in `f32`, and then in `f64`, before the record begins. The rounding noise of the
/// first phase would fill the later dimples of the gap map, and is washed out in the second.
const WARM_UP: [usize; 2] = [250, 170];

impl Wake {
    /// `[time, y, x]`.
    pub fn shape(self) -> [usize; 3] {
        if self == Self::Full { [SNAPSHOTS, 199, 449] } else { [SNAPSHOTS, 40, 90] }
    }

    /// The time between snapshots.
    pub fn dt(self) -> f64 {
        self.stride() as f64 * self.domain().speed / self.domain().diameter
    }

    /// The first and the last `x`, and the same for `y`.
    pub fn extent(self) -> [[f64; 2]; 2] {
        if self == Self::Full { [[-1.0, 7.96], [-1.98, 1.98]] } else { [[-1.0, 7.9], [-1.95, 1.95]] }
    }

    fn domain(self) -> Domain {
        // The speeds are set so that a period has 30.3 snapshots.
        let (cells, speed, [length, width, inlet]) =
            if self == Self::Full { (20, 0.0985, [28, 24, 12]) } else { (10, 0.0997, [26, 18, 9]) };
        let diameter = cells as f64;
        Domain {
            size: [length * cells, width * cells],
            centre: [(inlet * cells) as f64, (width * cells - 1) as f64 / 2.0],
            diameter,
            speed,
            reynolds: 100.0,
        }
    }

    /// Lattice steps between snapshots.
    fn stride(self) -> usize {
        2 * self.domain().diameter as usize
    }

    /// Runs the simulation on all threads, telling `progress` the fraction that is done. The result
    /// is `features × snapshots`, with `x` running fastest.
    pub fn simulate(self, mut progress: impl FnMut(f64) + Send) -> Matrix<f64> {
        fn advance<T: Real>(lattice: &mut Lattice<T>, steps: usize) {
            (0..steps).for_each(|_| lattice.step());
        }
        let (domain, [_, ny, nx], mut done) = (self.domain(), self.shape(), 0);
        let mut report = |cost: usize| {
            done += cost;
            progress(done as f64 / (WARM_UP[0] + 2 * (WARM_UP[1] + SNAPSHOTS)) as f64);
        };
        rayon::scope(|_| {
            let mut rough = Lattice::<f32>::new(domain, |cell| domain.start(cell));
            for _ in 0..WARM_UP[0] {
                advance(&mut rough, self.stride());
                report(1);
            }
            let (mut lattice, mut record) =
                (Lattice::<f64>::new(domain, |cell| rough.get(cell)), Matrix::zeros(ny * nx, SNAPSHOTS));
            for interval in 0..WARM_UP[1] + SNAPSHOTS {
                advance(&mut lattice, self.stride());
                if let Some(t) = interval.checked_sub(WARM_UP[1]) {
                    self.sample(&lattice, record.col_mut(t));
                }
                report(2);
            }
            record
        })
    }

    /// The vorticity by central differences, brought onto the output grid by cubic convolution
    /// (Keys, IEEE Trans. Acoust. Speech Signal Process. 29, 1981).
    fn sample(self, lattice: &Lattice<f64>, out: &mut [f64]) {
        let (domain, [_, ny, nx], extent) = (self.domain(), self.shape(), self.extent());
        let place = |axis: usize, i: usize| {
            extent[axis][0] + (extent[axis][1] - extent[axis][0]) * i as f64 / ([nx, ny][axis] - 1) as f64
        };
        // For each output point along an axis: the first of four cells, and their weights.
        let [along_x, along_y] = [0, 1].map(|axis| {
            Vec::from_iter((0..[nx, ny][axis]).map(|i| {
                let position = domain.centre[axis] + domain.diameter * place(axis, i);
                let (s, t) = (position.fract(), 1.0 - position.fract());
                (
                    position as usize - 1,
                    [-s * t * t / 2.0, 1.0 - s * s * (2.5 - 1.5 * s), 1.0 - t * t * (2.5 - 1.5 * t), -t * s * s / 2.0],
                )
            }))
        });
        let (left, bottom, pitch) = (along_x[0].0, along_y[0].0, domain.size[0]);
        let vorticity = Matrix::from_fn(along_x[nx - 1].0 + 4 - left, along_y[ny - 1].0 + 4 - bottom, |i, j| {
            let (cell, u) = (left + i + pitch * (bottom + j), |cell| lattice.velocity(cell));
            (u(cell + 1)[1] - u(cell - 1)[1] - u(cell + pitch)[0] + u(cell - pitch)[0]) * domain.diameter / 2.0
        });
        for (index, out) in out.iter_mut().enumerate() {
            let (i, j) = (index % nx, index / nx);
            let ((x, by_x), (y, by_y)) = (along_x[i], along_y[j]);
            let terms = (0..16).map(|k| by_x[k % 4] * by_y[k / 4] * vorticity[(x - left + k % 4, y - bottom + k / 4)]);
            *out = if place(0, i).powi(2) + place(1, j).powi(2) < 0.25 { 0.0 } else { terms.sum() };
        }
    }
}
