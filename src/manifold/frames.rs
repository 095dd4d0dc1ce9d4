//! Tangent vectors and gradients at a frame.

use crate::{
    Real,
    linalg::{Matrix, add_product},
};

/// What a frame stands for, and so how a Euclidean gradient `G` becomes a tangent vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frames {
    /// The frame itself, in the canonical metric: the gradient is `G − Y GᵀY`.
    Stiefel,
    /// The frame itself, in the Euclidean metric, which halves the vertical part.
    EuclideanStiefel,
    /// Only the span of its columns: the gradient is `G − Y YᵀG`.
    Grassmann,
}

/// The tangent vector `Y A + C` at an `m × k` frame `Y`.
#[derive(Clone, Debug, Default)]
pub struct Tangent<T> {
    /// `A`, `k × k` and skew: turns the frame within its span.
    pub vertical: Matrix<T>,
    /// `C`, `m × k` with `YᵀC = 0`: moves the span.
    pub horizontal: Matrix<T>,
}

impl Frames {
    /// The Riemannian gradient at `y` of a function whose Euclidean gradient is `g`.
    pub fn gradient<T: Real>(self, y: &Matrix<T>, g: &Matrix<T>) -> Tangent<T> {
        let mut tangent = Tangent::default();
        self.gradient_into(y, g, &mut tangent, &mut Matrix::default());
        tangent
    }

    pub(crate) fn gradient_into<T: Real>(
        self,
        y: &Matrix<T>,
        g: &Matrix<T>,
        out: &mut Tangent<T>,
        inner: &mut Matrix<T>,
    ) {
        project_off(y, out.horizontal.assign(g), inner);
        let weight = match self {
            Self::Stiefel => 1.0,
            Self::EuclideanStiefel => 0.5,
            Self::Grassmann => 0.0,
        };
        out.set_vertical(T::of(weight), inner);
        // One projection leaves rounding errors along Y of the size of G, which may dwarf C.
        project_off(y, &mut out.horizontal, inner);
    }
}

impl<T: Real> Tangent<T> {
    /// `Y A + C` as one `m × k` matrix.
    pub fn embed(&self, y: &Matrix<T>) -> Matrix<T> {
        let mut sum = self.horizontal.clone();
        add_product(sum.view_mut(), T::one(), y.view(), self.vertical.view());
        sum
    }

    /// `‖Y A + C‖² = ‖A‖² + ‖C‖²`.
    pub fn squared_norm(&self) -> f64 {
        [&self.vertical, &self.horizontal].map(|part| T::dot(part.as_slice(), part.as_slice())).iter().sum()
    }

    /// Multiplies the vector by `α`.
    pub fn scale(&mut self, alpha: T) {
        self.vertical.scale(alpha);
        self.horizontal.scale(alpha);
    }

    /// `A ← weight · (X − Xᵀ)`.
    pub(crate) fn set_vertical(&mut self, weight: T, x: &Matrix<T>) {
        let k = x.rows();
        self.vertical.resize(k, k);
        for j in 0..k {
            for (i, a) in self.vertical.col_mut(j).iter_mut().enumerate() {
                *a = weight * (x[(i, j)] - x[(j, i)]);
            }
        }
    }
}

/// `X ← X − Y (YᵀX)`, leaving `YᵀX` in `inner`.
pub fn project_off<T: Real>(y: &Matrix<T>, x: &mut Matrix<T>, inner: &mut Matrix<T>) {
    inner.set_product(y.t(), x.view());
    add_product(x.view_mut(), -T::one(), y.view(), inner.view());
}
