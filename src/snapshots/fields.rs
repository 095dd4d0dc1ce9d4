//! Distribution functions on a grid in position and velocity.

use faer::{MatMut, MatRef};
use rayon::prelude::*;

use super::Samples;
use crate::{Error, Real, Result, error::require, linalg::norm};

/// `B ≥ 1` finite fields on an `Nx × Nv` grid, stored like a NumPy array of shape `(B, Nx, Nv)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fields<T> {
    shape: [usize; 3],
    values: Vec<T>,
}

impl<T: Real> Fields<T> {
    /// From `[B, Nx, Nv]` and the values, with the velocity index running fastest.
    pub fn new(shape: [usize; 3], values: Vec<T>) -> Result<Self> {
        for (what, size) in ["the number of snapshots", "Nx", "Nv"].into_iter().zip(shape) {
            require::at_least(what, size, 1)?;
        }
        require::size("the number of values", values.len(), shape.into_iter().fold(1, usize::saturating_mul))?;
        if !T::largest(&values).is_finite() {
            require::finite("the fields", &values, &shape)?;
        }
        Ok(Self { shape, values })
    }

    /// Entry `(i, j)` of field `b` is `f(b, i, j)`, called in the order of storage.
    pub fn from_fn(shape: [usize; 3], mut f: impl FnMut(usize, usize, usize) -> T) -> Result<Self> {
        let [count, nx, nv] = shape;
        Self::new(shape, (0..count * nx * nv).map(|k| f(k / (nx * nv), k / nv % nx, k % nv)).collect())
    }

    /// From the parts `F±[:, j] = (F[:, j] ± F[:, Nv−1−j]) / √2`, each `Nx × Nv/2`.
    pub fn from_parity(even: &Self, odd: &Self) -> Result<Self> {
        require::shape("the odd part", &odd.shape, &even.shape)?;
        let [count, nx, half] = even.shape;
        Self::from_fn([count, nx, 2 * half], |b, i, j| {
            let (j, sign) = if j < half { (j, T::one()) } else { (2 * half - 1 - j, -T::one()) };
            (even.field(b)[(i, j)] + sign * odd.field(b)[(i, j)]) * T::of(std::f64::consts::FRAC_1_SQRT_2)
        })
    }

    /// Fields that `fill(b, out)` computes from finite numbers, on all threads.
    pub(crate) fn computed(shape: [usize; 3], fill: impl Fn(usize, MatMut<T>) + Sync) -> Result<Self> {
        let [count, nx, nv] = shape;
        let mut values = vec![T::zero(); count * nx * nv];
        let fields = values.par_chunks_mut(nx * nv).enumerate();
        fields.for_each(|(b, out)| fill(b, MatMut::from_row_major_slice_mut(out, nx, nv)));
        Self::new(shape, values).map_err(|error| match error {
            Error::NonFinite { .. } => Error::Overflow { what: "a field", precision: T::NAME },
            other => other,
        })
    }

    /// `[B, Nx, Nv]`.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// All values, with the velocity index running fastest.
    pub fn as_slice(&self) -> &[T] {
        &self.values
    }

    /// The values of field `b`.
    #[inline]
    pub(crate) fn values(&self, b: usize) -> &[T] {
        let size = self.shape[1] * self.shape[2];
        &self.values[b * size..][..size]
    }

    /// Field `b`, `Nx × Nv`.
    #[inline]
    pub fn field(&self, b: usize) -> MatRef<'_, T> {
        MatRef::from_row_major_slice(self.values(b), self.shape[1], self.shape[2])
    }

    /// A copy of the fields in `range`.
    pub fn select(&self, range: std::ops::Range<usize>) -> Result<Self> {
        require::at_most("the end of the range", range.end, self.shape[0], "the number of snapshots")?;
        Self::new([range.len(), self.shape[1], self.shape[2]], range.flat_map(|b| self.values(b)).copied().collect())
    }

    /// The mean field, as a batch of one.
    pub fn mean(&self) -> Self {
        let [count, nx, nv] = self.shape;
        let mut sums = vec![0.0; nx * nv];
        for b in 0..count {
            sums.iter_mut().zip(self.values(b)).for_each(|(sum, x)| *sum += x.wide() / count as f64);
        }
        Self { shape: [1, nx, nv], values: sums.into_iter().map(T::of).collect() }
    }

    /// Each field plus `factor` times the one field of `background`.
    pub fn shifted(&self, factor: f64, background: &Self) -> Result<Self> {
        require::shape("the grid of the fields", &self.shape[1..], &background.shape[1..])?;
        require::size("the number of background fields", background.shape[0], 1)?;
        Self::computed(self.shape, |b, out| {
            faer::zip!(out, self.field(b), background.field(0))
                .for_each(|faer::unzip!(out, x, shift)| *out = *x + T::of(factor) * *shift);
        })
    }
}

impl<T: Real> Samples for Fields<T> {
    fn norms(&self) -> Vec<f64> {
        (0..self.shape[0]).map(|b| norm(self.values(b))).collect()
    }

    fn distances(&self, other: &Self) -> Result<Vec<f64>> {
        require::shape("the second batch", &other.shape, &self.shape)?;
        let difference = |b| Vec::from_iter(self.values(b).iter().zip(other.values(b)).map(|(&x, &y)| x - y));
        Ok((0..self.shape[0]).map(|b| norm(&difference(b))).collect())
    }
}
