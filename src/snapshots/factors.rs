//! Distribution functions in low-rank form.

use faer::{MatMut, MatRef};
use rayon::prelude::*;

use super::{Fields, Samples};
use crate::{
    Real, Result,
    error::require,
    linalg::{DenseSvd, Matrix, product},
};

/// `B ≥ 1` fields `F = X S Vᵀ`, with `X` of shape `Nx × r`, `S` of `r × r` and `V` of `Nv × r`, as a
/// dynamical low-rank solver keeps them. `S` need not be diagonal, nor `X` and `V` orthonormal.
#[derive(Clone, Debug, PartialEq)]
pub struct Factors<T> {
    rank: usize,
    /// `X`, `S`, `V` and `X S`. Row `b` of each lists the factor of sample `b`, row by row.
    parts: [Matrix<T>; 4],
}

impl<T: Real> Factors<T> {
    /// From `[X, S, V]` of each sample. All samples have the same shapes.
    pub fn new(samples: &[[Matrix<T>; 3]]) -> Result<Self> {
        require::at_least("the number of snapshots", samples.len(), 1)?;
        let (rank, nx, nv) = (samples[0][0].cols(), samples[0][0].rows(), samples[0][2].rows());
        for (what, size) in [("the rank", rank), ("Nx", nx), ("Nv", nv)] {
            require::at_least(what, size, 1)?;
        }
        let mut parts = [nx, rank, nv, nx].map(|rows| Matrix::zeros(samples.len(), rows * rank));
        for (b, factors) in samples.iter().enumerate() {
            for ((factor, part), name) in factors.iter().zip(&mut parts).zip(["X", "S", "V"]) {
                let what = format!("{name} of snapshot {b}");
                require::shape(&what, &factor.shape(), &[part.cols() / rank, rank])?;
                factor.require_finite(&what)?;
                unfolded_mut(part, b, rank).copy_from(factor.view());
            }
            let left = Matrix::of_product(factors[0].view(), factors[1].view()).unless_overflowed("X S")?;
            unfolded_mut(&mut parts[3], b, rank).copy_from(left.view());
        }
        Ok(Self { rank, parts })
    }

    /// The truncated SVD of each field.
    pub fn truncated(fields: &Fields<T>, rank: usize) -> Result<Self> {
        let [count, nx, nv] = fields.shape();
        require::up_to("the rank", rank, nx.min(nv), "the shorter side of the grid")?;
        let samples = (0..count).into_par_iter().map(|b| {
            let svd = DenseSvd::of(fields.field(b))?;
            let [x, v] = [&svd.u, &svd.v].map(|side| Matrix::from(side.view().subcols(0, rank)).cast());
            Ok([x, Matrix::from_fn(rank, rank, |i, j| T::of(if i == j { svd.sigma[i] } else { 0.0 })), v])
        });
        Self::new(&samples.collect::<Result<Vec<_>>>()?)
    }

    /// `[B, Nx, Nv]`.
    pub fn shape(&self) -> [usize; 3] {
        [self.parts[0].rows(), self.parts[0].cols() / self.rank, self.parts[2].cols() / self.rank]
    }

    /// `r`.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// `[X, S, V]` of sample `b`.
    pub fn sample(&self, b: usize) -> [MatRef<'_, T>; 3] {
        [0, 1, 2].map(|part| unfolded(&self.parts[part], b, self.rank))
    }

    /// `X S` and `V` of all samples: each row lists one factor, row by row.
    pub(crate) fn sides(&self) -> [&Matrix<T>; 2] {
        [&self.parts[3], &self.parts[2]]
    }

    /// `X S` and `V` of sample `b`.
    pub(crate) fn pair(&self, b: usize) -> [MatRef<'_, T>; 2] {
        self.sides().map(|side| unfolded(side, b, self.rank))
    }

    /// The dense fields.
    pub fn assemble(&self) -> Result<Fields<T>> {
        Fields::computed(self.shape(), |b, out| {
            let [left, right] = self.pair(b).map(Matrix::from);
            product(out, left.view(), right.t());
        })
    }
}

/// Row `b` of a batch, as the matrix of `cols` columns that it lists row by row.
fn unfolded<T: Real>(batch: &Matrix<T>, b: usize, cols: usize) -> MatRef<'_, T> {
    let step = batch.rows() as isize;
    // SAFETY: entry `(i, j)` is entry `j + cols · i` of the row, which has that many.
    unsafe {
        MatRef::from_raw_parts(batch.view().row(b).as_ptr(), batch.cols() / cols, cols, step * cols as isize, step)
    }
}

fn unfolded_mut<T: Real>(batch: &mut Matrix<T>, b: usize, cols: usize) -> MatMut<'_, T> {
    let (step, rows) = (batch.rows() as isize, batch.cols() / cols);
    // SAFETY: as in `unfolded`; no two entries share an address.
    unsafe {
        MatMut::from_raw_parts_mut(batch.view_mut().row_mut(b).as_ptr_mut(), rows, cols, step * cols as isize, step)
    }
}

/// `‖L Rᵀ‖`, as `‖L T‖` for the triangular factor `Tᵀ` of `R`. Unlike a sum of inner products, this
/// stays accurate where the columns nearly cancel.
fn product_norm(left: &Matrix<f64>, right: &Matrix<f64>) -> f64 {
    let basis = crate::linalg::orthonormalize(right);
    Matrix::of_product(left.view(), Matrix::of_product(right.t(), basis.view()).view()).norm()
}

impl<T: Real> Samples for Factors<T> {
    fn norms(&self) -> Vec<f64> {
        let norm = |b| {
            let [left, right] = self.pair(b).map(|side| Matrix::from(side).cast());
            product_norm(&left, &right)
        };
        (0..self.shape()[0]).into_par_iter().map(norm).collect()
    }

    fn distances(&self, other: &Self) -> Result<Vec<f64>> {
        require::shape("the second batch", &other.shape(), &self.shape())?;
        let distance = |b| {
            let beside = |side: usize, sign: f64| {
                let (ours, theirs) = (self.pair(b)[side], other.pair(b)[side]);
                Matrix::from_fn(ours.nrows(), self.rank + other.rank, |i, j| match j.checked_sub(self.rank) {
                    None => ours[(i, j)].wide(),
                    Some(j) => sign * theirs[(i, j)].wide(),
                })
            };
            product_norm(&beside(0, -1.0), &beside(1, 1.0))
        };
        Ok((0..self.shape()[0]).into_par_iter().map(distance).collect())
    }
}
