//! Measuring and removing the distance of a frame from its manifold.

use rand::Rng;

use crate::{
    Real,
    linalg::{Matrix, orthonormalize},
};

/// `‖YᵀY − I‖` in the Frobenius norm, for the stored numbers: the product adds no rounding of its own.
pub fn defect<T: Real>(y: &Matrix<T>) -> f64 {
    Restorer::default().measure(y)
}

/// The frame nearest to a nearly orthonormal `y`, to rounding. For any other `y`, `orth(y)`.
pub fn nearest_frame<T: Real>(mut y: Matrix<T>) -> Matrix<T> {
    Restorer::default().restore(&mut y);
    y
}

/// `orth(Y + amount · N)` for a standard normal matrix `N`: a frame near `y`, with its signs.
pub fn nudge<T: Real>(y: &Matrix<T>, amount: f64, rng: &mut impl Rng) -> Matrix<T> {
    let mut moved = y.clone();
    moved.add_scaled(T::of(amount), &Matrix::gaussian(y.rows(), y.cols(), rng));
    nearest_frame(orthonormalize(&moved))
}

/// Pulls frames back onto the manifold, reusing its buffers.
#[derive(Default)]
pub struct Restorer<T> {
    high: Matrix<T>,
    low: Matrix<T>,
    cross: Matrix<T>,
    excess: Matrix<T>,
}

impl<T: Real> Restorer<T> {
    /// Leaves `YᵀY − I` in `excess`, and returns its norm.
    ///
    /// A plain product errs by more than the defect that we want to remove, and by more for larger
    /// frames. So `Y = H + L`, with `H` on a grid so coarse that `HᵀH` is exact, and
    /// `YᵀY = HᵀH + sym(Lᵀ(H + Y))` has rounding only in its small part (Ozaki, Ogita, Oishi and
    /// Rump, Numer. Algorithms 59, 2012).
    fn measure(&mut self, y: &Matrix<T>) -> f64 {
        let spacing = if size_of::<T>() == 4 { 1.0 / 2048.0 } else { 1.0 / 67_108_864.0 };
        let shift = T::of(1.5 * spacing / T::EPS);
        let k = y.cols();
        self.high.resize(y.rows(), k).combine(y, move |_, y| (y + shift) - shift);
        self.low.assign(y).add_scaled(-T::one(), &self.high);
        self.excess.set_product(self.high.t(), self.high.view()).add_diagonal(-T::one());
        self.high.add_scaled(T::one(), y);
        self.cross.set_product(self.low.t(), self.high.view());
        for j in 0..k {
            for (i, entry) in self.excess.col_mut(j).iter_mut().enumerate() {
                *entry += (self.cross[(i, j)] + self.cross[(j, i)]) * T::of(0.5);
            }
        }
        self.excess.norm()
    }

    /// Newton-Schulz steps `Y ← Y − Y (YᵀY − I) / 2`. Each squares the defect, so one is the rule.
    pub fn restore(&mut self, y: &mut Matrix<T>) {
        loop {
            let defect = self.measure(y);
            if !T::largest(y.as_slice()).is_finite() {
                return;
            }
            if defect < 0.5 {
                // The correction is summed apart, so that each entry of Y is rounded once.
                y.add_scaled(T::of(-0.5), self.low.set_product(y.view(), self.excess.view()));
            } else {
                *y = orthonormalize(y);
            }
            if defect * defect <= T::EPS {
                return;
            }
        }
    }
}
