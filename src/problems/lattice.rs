//! Flow past a cylinder by the lattice Boltzmann method.
//!
//! D2Q9 with the incompressible equilibrium of He and Luo (J. Stat. Phys. 88, 1997), the regularised
//! collision of Latt and Chopard (Math. Comput. Simul. 72, 2006), and the interpolated bounce-back of
//! Bouzidi, Firdaouss and Lallemand (Phys. Fluids 13, 2001). Populations are departures from rest.

use rayon::prelude::*;

use crate::{Real, simd::dispatch};

/// The velocities; `i` and `i + 4` are opposite, and the last is rest.
const VELOCITIES: [[isize; 2]; 9] = [[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1], [0, 0]];
/// Steps for which streaming only moves each population's origin in its buffer.
const SLACK: usize = 128;
/// Rows of the lattice that one thread takes at a time.
const BAND: usize = 30;

/// The domain, in cells.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    pub size: [usize; 2],
    pub centre: [f64; 2],
    pub diameter: f64,
    pub speed: f64,
    pub reynolds: f64,
}

/// The populations with density `rho`, velocity `u`, and this momentum flux `[xx, xy, yy]` beyond equilibrium.
#[inline(always)]
fn populations<T: Real>(rho: T, [ux, uy]: [T; 2], stress: [T; 3]) -> [T; 9] {
    let (xx, xy, yy) = (ux.mul_add(ux, stress[0]), ux.mul_add(uy, stress[1]), uy.mul_add(uy, stress[2]));
    let c = T::of;
    let base = (xx + yy).mul_add(c(-1.5), rho);
    let (along_x, along_y) = (xx.mul_add(c(0.5), base * c(1.0 / 9.0)), yy.mul_add(c(0.5), base * c(1.0 / 9.0)));
    let diagonal = (xx + yy).mul_add(c(0.125), base * c(1.0 / 36.0));
    let (rising, falling) = (xy.mul_add(c(0.25), diagonal), xy.mul_add(c(-0.25), diagonal));
    let odd = [ux * c(1.0 / 3.0), (ux + uy) * c(1.0 / 12.0), uy * c(1.0 / 3.0), (uy - ux) * c(1.0 / 12.0)];
    let even = [along_x, rising, along_y, falling];
    [
        even[0] + odd[0],
        even[1] + odd[1],
        even[2] + odd[2],
        even[3] + odd[3],
        even[0] - odd[0],
        even[1] - odd[1],
        even[2] - odd[2],
        even[3] - odd[3],
        base * c(4.0 / 9.0),
    ]
}

#[inline(always)]
fn velocity<T: Real>(f: &[T; 9]) -> [T; 2] {
    let (rising, falling) = (f[1] - f[5], f[3] - f[7]);
    [f[0] - f[4] + rising - falling, f[2] - f[6] + rising + falling]
}

/// Relaxes the flux to `keep` times its excess, and pulls the state by `sponge` towards the free stream.
#[inline(always)]
fn collide<T: Real>(f: [T; 9], keep: T, sponge: T, speed: T) -> [T; 9] {
    let ([ux, uy], rising, falling) = (velocity(&f), f[1] + f[5], f[3] + f[7]);
    let (xx, yy) = (f[0] + f[4] + (rising + falling), f[2] + f[6] + (rising + falling));
    let rho = xx + (f[2] + f[6]) + f[8];
    let (pressure, remain) = (rho * T::of(1.0 / 3.0), T::one() - sponge);
    let stress = [
        keep * (xx - ux.mul_add(ux, pressure)),
        keep * (-ux).mul_add(uy, rising - falling),
        keep * (yy - uy.mul_add(uy, pressure)),
    ];
    populations(rho * remain, [sponge.mul_add(speed - ux, ux), uy * remain], stress)
}

/// A link from a fluid `cell` in `direction` that meets the wall after `fraction` of its length.
#[derive(Clone, Copy)]
struct Link {
    cell: usize,
    direction: usize,
    fraction: f64,
}

/// The populations after a collision.
pub(super) struct Lattice<T> {
    domain: Domain,
    buffers: [Vec<T>; 9],
    /// Steps since the origins were last reset.
    age: usize,
    links: Vec<Link>,
    /// The cells on the edge, which hold the free stream, and those in the body, which are at rest.
    fixed: [Vec<usize>; 2],
    /// The pull of the sponges in each column, and in each row.
    sponges: [Vec<T>; 2],
}

impl Domain {
    /// The place of a cell, in diameters from the centre.
    fn place(&self, cell: usize) -> [f64; 2] {
        [0, 1].map(|axis| ([cell % self.size[0], cell / self.size[0]][axis] as f64 - self.centre[axis]) / self.diameter)
    }

    fn is_solid(&self, cell: usize) -> bool {
        let [x, y] = self.place(cell);
        x * x + y * y < 0.25
    }

    fn offset(&self, direction: usize) -> isize {
        VELOCITIES[direction][0] + VELOCITIES[direction][1] * self.size[0] as isize
    }

    /// Potential flow and its pressure, plus a swirl behind the body that starts the shedding early.
    pub fn start(&self, cell: usize) -> [f64; 9] {
        let [x, y] = self.place(cell);
        let (fourth, swirl) = ((x * x + y * y).max(0.25).powi(2), 2.0 * (-2.0 * ((x - 1.5).powi(2) + y * y)).exp());
        let (u, v) = (1.0 - 0.25 * (x * x - y * y) / fourth, -0.5 * x * y / fourth);
        let rho = 1.5 * self.speed.powi(2) * (1.0 - u * u - v * v);
        populations(rho, [u - swirl * y, v + swirl * (x - 1.5)].map(|u| u * self.speed), [0.0; 3])
    }
}

impl<T: Real> Lattice<T> {
    pub fn new(domain: Domain, state: impl Fn(usize) -> [f64; 9]) -> Self {
        let [nx, ny] = domain.size;
        let on_edge = |cell: &usize| [0, nx - 1].contains(&(cell % nx)) || [0, ny - 1].contains(&(cell / nx));
        let solid = Vec::from_iter((0..nx * ny).filter(|&cell| domain.is_solid(cell)));
        let links = solid.iter().flat_map(|&inside| (0..8).map(move |direction| (inside, direction))).filter_map(
            |(inside, direction)| {
                let cell = inside.wrapping_add_signed(-domain.offset(direction));
                let ([x, y], [dx, dy]) =
                    (domain.place(cell), VELOCITIES[direction].map(|c| c as f64 / domain.diameter));
                let (a, b, c) = (dx * dx + dy * dy, x * dx + y * dy, x * x + y * y - 0.25);
                (!domain.is_solid(cell)).then(|| Link {
                    cell,
                    direction,
                    fraction: (-b - (b * b - a * c).max(0.0).sqrt()) / a,
                })
            },
        );
        let depth = |distance: usize, diameters: f64| (1.0 - distance as f64 / (diameters * domain.diameter)).max(0.0);
        let side = |distance: usize| 0.1 * depth(distance, 2.0).powi(2);
        let mut lattice = Self {
            domain,
            buffers: std::array::from_fn(|i| vec![T::zero(); nx * ny + SLACK * domain.offset(i).unsigned_abs()]),
            age: 0,
            links: links.collect(),
            fixed: [(0..nx * ny).filter(on_edge).collect(), solid.clone()],
            sponges: [
                (0..nx).map(|i| T::of(side(i).max(0.05 * depth(nx - 1 - i, 6.0).powi(3)))).collect(),
                (0..ny).map(|j| T::of(side(j.min(ny - 1 - j)))).collect(),
            ],
        };
        (0..nx * ny).for_each(|cell| lattice.set(cell, state(cell).map(T::of)));
        lattice
    }

    /// Where the first cell of population `i` stands in its buffer at this `age`.
    fn origin(&self, i: usize, age: usize) -> usize {
        let offset = self.domain.offset(i);
        offset.unsigned_abs() * if offset > 0 { SLACK - age } else { age }
    }

    fn entry(&mut self, i: usize, cell: usize) -> &mut T {
        let origin = self.origin(i, self.age);
        &mut self.buffers[i][origin + cell]
    }

    fn set(&mut self, cell: usize, f: [T; 9]) {
        (0..9).for_each(|i| *self.entry(i, cell) = f[i]);
    }

    pub fn get(&self, cell: usize) -> [f64; 9] {
        std::array::from_fn(|i| self.buffers[i][self.origin(i, self.age) + cell].wide())
    }

    /// The velocity in a cell, in units of the free stream.
    pub fn velocity(&self, cell: usize) -> [f64; 2] {
        if self.domain.is_solid(cell) { [0.0; 2] } else { velocity(&self.get(cell)).map(|u| u / self.domain.speed) }
    }

    /// Bounces back, streams and collides.
    pub fn step(&mut self) {
        let (Domain { size: [nx, ny], speed, diameter, reynolds, .. }, domain) = (self.domain, self.domain);
        for (kind, f) in
            [populations(T::zero(), [T::of(speed), T::zero()], [T::zero(); 3]), [T::zero(); 9]].into_iter().enumerate()
        {
            (0..self.fixed[kind].len()).for_each(|i| self.set(self.fixed[kind][i], f));
        }
        for i in 0..self.links.len() {
            let Link { cell, direction, fraction } = self.links[i];
            let (back, offset, twice) = ((direction + 4) % 8, domain.offset(direction), 2.0 * fraction);
            let (weight, other) = match twice < 1.0 {
                true => (twice, *self.entry(direction, cell.wrapping_add_signed(-offset))),
                false => (twice.recip(), *self.entry(back, cell)),
            };
            // Left in the solid cell, from where it streams back.
            *self.entry(back, cell.wrapping_add_signed(offset)) =
                other + T::of(weight) * (*self.entry(direction, cell) - other);
        }
        if self.age == SLACK {
            for i in 0..9 {
                let (from, to) = (self.origin(i, SLACK), self.origin(i, 0));
                self.buffers[i].copy_within(from..from + nx * ny, to);
            }
            self.age = 0;
        }
        self.age += 1;

        let (keep, speed) = (T::of(1.0 - 1.0 / (3.0 * speed * diameter / reynolds + 0.5)), T::of(speed));
        let mut origins = std::array::from_fn::<_, 9, _>(|i| self.origin(i, self.age)).into_iter();
        let mut bands =
            self.buffers.each_mut().map(|buffer| buffer[origins.next().unwrap_or(0)..].chunks_mut(BAND * nx));
        let [columns, rows] = &self.sponges;
        let work = Vec::from_iter(
            rows.chunks(BAND).map(|rows| (rows, bands.each_mut().map(|band| band.next().unwrap_or_default()))),
        );
        work.into_par_iter().for_each(|(rows, mut band)| {
            for (j, &row_sponge) in rows.iter().enumerate() {
                let [a, b, c, d, e, f, g, h, rest] = band.each_mut().map(|band| &mut band[j * nx..][..nx]);
                dispatch(
                    #[inline(always)]
                    move || collide_row(a, b, c, d, e, f, g, h, rest, columns, [keep, row_sponge, speed]),
                );
            }
        });
    }
}

#[inline(always)]
#[allow(clippy::too_many_arguments, reason = "only separate arguments tell the compiler that the rows do not overlap")]
fn collide_row<T: Real>(
    a: &mut [T],
    b: &mut [T],
    c: &mut [T],
    d: &mut [T],
    e: &mut [T],
    f: &mut [T],
    g: &mut [T],
    h: &mut [T],
    rest: &mut [T],
    sponges: &[T],
    [keep, row_sponge, speed]: [T; 3],
) {
    let n = sponges.len();
    let (a, b, c, d, e, f, g, h, rest) = (
        &mut a[..n],
        &mut b[..n],
        &mut c[..n],
        &mut d[..n],
        &mut e[..n],
        &mut f[..n],
        &mut g[..n],
        &mut h[..n],
        &mut rest[..n],
    );
    let mut i = 0;
    while i < n {
        let sponge = if sponges[i] > row_sponge { sponges[i] } else { row_sponge };
        [a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i], rest[i]] =
            collide([a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i], rest[i]], keep, sponge, speed);
        i += 1;
    }
}
