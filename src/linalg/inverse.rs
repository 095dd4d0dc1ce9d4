//! Inverses of the well-conditioned matrices of Cayley and Newton steps.

use faer::{
    Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::lu::partial_pivoting::{factor, inverse},
};

use super::Matrix;
use crate::{Real, simd::dispatch};

/// Up to this order, faer's blocked LU costs more in calls than it saves.
const SMALL: usize = 96;

/// Inverts matrices in place, with partial pivoting, reusing its buffers.
#[derive(Default)]
pub struct Inverter<T> {
    pivots: Vec<usize>,
    factors: Matrix<T>,
    memory: Option<(usize, MemBuffer)>,
}

impl<T: Real> Inverter<T> {
    /// Replaces the square matrix `a` by its inverse; false if that is not finite.
    pub fn invert(&mut self, a: &mut Matrix<T>) -> bool {
        let n = a.rows();
        self.pivots.resize(2 * n, 0);
        let (values, pivots) = (a.as_mut_slice(), &mut self.pivots[..]);
        // With a constant order the loops unroll, which the smallest systems need most.
        match n {
            2 => gauss_jordan(values, 2, pivots),
            4 => gauss_jordan(values, 4, pivots),
            0..=SMALL => dispatch(
                #[inline(always)]
                || gauss_jordan(values, n, pivots),
            ),
            _ => self.by_lu(a),
        }
        T::largest(a.as_slice()).is_finite()
    }

    fn by_lu(&mut self, a: &mut Matrix<T>) {
        let n = a.rows();
        self.memory.take_if(|(order, _)| *order < n);
        let (_, memory) = self.memory.get_or_insert_with(|| {
            let lu = factor::lu_in_place_scratch::<usize, T>(n, n, Par::Seq, Default::default());
            (n, MemBuffer::new(lu.or(inverse::inverse_scratch::<usize, T>(n, Par::Seq))))
        });
        let stack = MemStack::new(memory);
        let (forward, backward) = self.pivots.split_at_mut(n);
        let lu = self.factors.assign(a);
        let (_, order) = factor::lu_in_place(lu.view_mut(), forward, backward, Par::Seq, stack, Default::default());
        inverse::inverse(a.view_mut(), lu.view(), lu.view(), order, Par::Seq, stack);
    }
}

/// Gauss-Jordan elimination by columns, which are contiguous.
#[inline(always)]
fn gauss_jordan<T: Real>(a: &mut [T], n: usize, pivots: &mut [usize]) {
    let (a, pivots) = (&mut a[..n * n], &mut pivots[..n]);
    for k in 0..n {
        let mut pivot = k;
        for j in k + 1..n {
            if a[k + n * j].abs() > a[k + n * pivot].abs() {
                pivot = j;
            }
        }
        pivots[k] = pivot;
        if pivot != k {
            (0..n).for_each(|i| a.swap(i + n * k, i + n * pivot));
        }
        let (before, rest) = a.split_at_mut(n * k);
        let (column, after) = rest.split_at_mut(n);
        let reciprocal = std::mem::replace(&mut column[k], T::one()).recip();
        column.iter_mut().for_each(|x| *x *= reciprocal);
        for side in [before, after] {
            for other in side.chunks_exact_mut(n) {
                let factor = other[k];
                other.iter_mut().zip(&*column).for_each(|(x, &y)| *x -= factor * y);
                other[k] = -factor * reciprocal;
            }
        }
    }
    for (k, &pivot) in pivots.iter().enumerate().rev().filter(|&(k, &pivot)| k != pivot) {
        (0..n).for_each(|j| a.swap(k + n * j, pivot + n * j));
    }
}
