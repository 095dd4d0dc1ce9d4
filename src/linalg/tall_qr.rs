//! The triangular factor of a tall matrix, from slabs of rows that fit the cache.
//!
//! This is TSQR (Demmel, Grigori, Hoemmen and Langou, SIAM J. Sci. Comput. 34, 2012), with the
//! recursive Householder panels of Elmroth and Gustavson (IBM J. Res. Dev. 44, 2000).

use std::ops::Range;

use faer::{MatMut, MatRef, reborrow::ReborrowMut};

use super::{Matrix, add_product, product};
use crate::{Error, Real, Result};

/// The size of a slab: most of a second-level cache.
const SLAB_BYTES: usize = 300 << 10;
/// Slabs folded into one factor in a row. Beyond that, factors merge in a tree, so that rounding
/// grows with the logarithm of the row count. The tree does not depend on the number of threads.
const CHAIN: usize = 32;
/// Entries are kept below `2^HEADROOM`, and the largest above its inverse, so that squares are safe.
const HEADROOM: i32 = 16;

/// A matrix that is read block by block, and so need never be in memory as one.
pub trait Blocks<T>: Sync {
    /// `(rows, columns)`.
    fn shape(&self) -> (usize, usize);
    /// Writes the block of `out`'s shape whose first entry is `(row, col)`.
    fn fill(&self, row: usize, col: usize, out: MatMut<T>);
}

impl<T: Real> Blocks<T> for MatRef<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.nrows(), self.ncols())
    }
    fn fill(&self, row: usize, col: usize, mut out: MatMut<T>) {
        out.copy_from(self.submatrix(row, col, out.nrows(), out.ncols()));
    }
}

/// The transpose of a matrix that is read in blocks.
pub(super) struct Transposed<'a, T>(pub &'a dyn Blocks<T>);

impl<T: Real> Blocks<T> for Transposed<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.0.shape().1, self.0.shape().0)
    }
    fn fill(&self, row: usize, col: usize, out: MatMut<T>) {
        self.0.fill(col, row, out.transpose_mut());
    }
}

/// One or more matrices of one shape, on top of each other.
pub struct Stack<'a, T>(pub Vec<MatRef<'a, T>>);

impl<T: Real> Blocks<T> for Stack<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.0.len() * self.0[0].nrows(), self.0[0].ncols())
    }
    fn fill(&self, mut row: usize, col: usize, mut out: MatMut<T>) {
        let height = self.0[0].nrows();
        while out.nrows() > 0 {
            let rows = out.nrows().min(height - row % height);
            let (top, rest) = out.split_at_row_mut(rows);
            self.0[row / height].fill(row % height, col, top);
            (row, out) = (row + rows, rest);
        }
    }
}

/// The `n × n` factor `R` of `A = Q R`, for an `m × n` matrix `A`. `Q` is never formed.
///
/// `R` has the singular values and right singular vectors of `A`, and the angles between its
/// columns. It is held as a matrix of moderate size times a power of two.
#[derive(Clone, Debug)]
pub struct Triangular<T> {
    r: Matrix<T>,
    /// None while `R` is zero.
    exponent: Option<i32>,
}

impl<T: Real> Triangular<T> {
    /// Factors `a` on all threads, in `2 m n²` flops and one pass over it.
    ///
    /// # Errors
    /// [`Error::Overflow`] if `a` yields an entry that is not finite.
    pub fn of(a: &dyn Blocks<T>) -> Result<Self> {
        Self::of_rows(a, 0..a.shape().0)
    }

    /// `R / scale`.
    pub fn scaled(&self) -> &Matrix<T> {
        &self.r
    }

    /// The power of two that was taken out of [`scaled`](Self::scaled).
    pub fn scale(&self) -> f64 {
        f64::from(self.exponent.unwrap_or(0)).exp2()
    }

    fn of_rows(a: &dyn Blocks<T>, rows: Range<usize>) -> Result<Self> {
        let n = a.shape().1;
        // An odd multiple of 16 rows keeps columns aligned, yet apart in the cache.
        let height = (((SLAB_BYTES / size_of::<T>() / n.max(1)).clamp(256, 1024) / 16) | 1) * 16;
        if rows.len() > CHAIN * height {
            let middle = rows.start + rows.len().div_ceil(2 * height) * height;
            let (upper, lower) =
                rayon::join(|| Self::of_rows(a, rows.start..middle), || Self::of_rows(a, middle..rows.end));
            let (mut upper, mut lower) = (upper?, lower?);
            upper.absorb(&mut lower.r, lower.exponent.unwrap_or(0), &mut Reflector::default())?;
            return Ok(upper);
        }
        let mut factor = Self { r: Matrix::zeros(n, n), exponent: None };
        let (mut slab, mut reflector) = (Matrix::default(), Reflector::default());
        for row in rows.clone().step_by(height) {
            a.fill(row, 0, slab.resize(height.min(rows.end - row), n).view_mut());
            factor.absorb(&mut slab, 0, &mut reflector)?;
        }
        Ok(factor)
    }

    /// Becomes the factor of itself on top of `slab · 2^exponent`, which is destroyed.
    fn absorb(&mut self, slab: &mut Matrix<T>, exponent: i32, reflector: &mut Reflector<T>) -> Result<()> {
        let largest = T::largest(slab.as_slice()).wide();
        if largest == 0.0 {
            return Ok(());
        } else if !largest.is_finite() {
            return Err(Error::Overflow { what: "an entry of the matrix to factor", precision: T::NAME });
        }
        let size = exponent + largest.log2().floor() as i32;
        let common = match self.exponent {
            Some(own) if size <= own + HEADROOM => own,
            _ if size.abs() <= HEADROOM => 0,
            _ => size.min(f64::MAX_EXP - 1),
        };
        scale_by_power_of_two(&mut self.r, self.exponent.unwrap_or(common) - common);
        scale_by_power_of_two(slab, exponent - common);
        self.exponent = Some(common);

        let n = slab.cols();
        let width = if n > 512 { 64 } else { 16 };
        for first in (0..n).step_by(width) {
            let panel = first..n.min(first + width);
            reflector.t.set_zero(panel.len(), panel.len());
            reflector.eliminate(&mut self.r, slab, panel.clone(), first);
            reflector.apply(&mut self.r, slab, panel.clone(), first, n - panel.end);
        }
        Ok(())
    }
}

fn scale_by_power_of_two<T: Real>(matrix: &mut Matrix<T>, exponent: i32) {
    if exponent != 0 {
        // In two halves, since the whole factor may not be representable.
        for half in [exponent / 2, exponent - exponent / 2] {
            matrix.scale(T::of(f64::from(half).exp2()));
        }
    }
}

/// A panel's reflections as one: `I − [I; V] T [I; V]ᵀ`, with `V` left in the slab's columns.
#[derive(Default)]
struct Reflector<T> {
    t: Matrix<T>,
    inner: Matrix<T>,
    weights: Matrix<T>,
}

impl<T: Real> Reflector<T> {
    /// Zeroes the slab's `columns` against `R`. The panel that `t` describes starts at `origin`.
    fn eliminate(&mut self, r: &mut Matrix<T>, slab: &mut Matrix<T>, columns: Range<usize>, origin: usize) {
        let j = columns.start;
        if columns.len() == 1 {
            let (column, alpha) = (slab.col_mut(j), r[(j, j)].wide());
            let square = T::dot(column, column);
            // A smaller remainder is far below rounding, and its square has lost digits to underflow.
            if square > T::min_positive_value().wide() / T::EPS {
                let beta = -(alpha * alpha + square).sqrt().copysign(alpha);
                let factor = T::of((alpha - beta).recip());
                crate::simd::dispatch(
                    #[inline(always)]
                    move || column.iter_mut().for_each(|x| *x *= factor),
                );
                r[(j, j)] = T::of(beta);
                self.t[(j - origin, j - origin)] = T::of((beta - alpha) / beta);
            }
            return;
        }
        let (left, right) = (columns.len().div_ceil(2), columns.len() / 2);
        self.eliminate(r, slab, j..j + left, origin);
        self.apply(r, slab, j..j + left, origin, right);
        self.eliminate(r, slab, j + left..columns.end, origin);
        // T₁₂ = −T₁₁ V₁ᵀ V₂ T₂₂.
        self.inner.set_product(slab.view().subcols(j, left).transpose(), slab.view().subcols(j + left, right));
        let t = self.t.view_mut().submatrix_mut(j - origin, j - origin, left + right, left + right);
        let (t11, t12, _, t22) = t.split_at_mut(left, left);
        self.weights.set_product(t11.as_ref(), self.inner.view());
        add_product(t12, -T::one(), self.weights.view(), t22.as_ref());
    }

    /// Applies the reflections of `columns` to the `count` columns after them.
    fn apply(&mut self, r: &mut Matrix<T>, slab: &mut Matrix<T>, columns: Range<usize>, origin: usize, count: usize) {
        let (j, width) = (columns.start, columns.len());
        let (v, rest) = slab.view_mut().subcols_mut(j, width + count).split_at_col_mut(width);
        let mut top = r.view_mut().submatrix_mut(j, j + width, width, count);
        self.inner.resize(width, count).view_mut().copy_from(top.as_ref());
        add_product(self.inner.view_mut(), T::one(), v.as_ref().transpose(), rest.as_ref());
        let t = self.t.view().submatrix(j - origin, j - origin, width, width);
        product(self.weights.resize(width, count).view_mut(), t.transpose(), self.inner.view());
        faer::zip!(top.rb_mut(), self.weights.view()).for_each(|faer::unzip!(x, w)| *x -= *w);
        add_product(rest, -T::one(), v.as_ref(), self.weights.view());
    }
}
