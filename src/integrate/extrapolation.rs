//! Guessing the next member of a smooth sequence of vectors.

use crate::{Real, linalg::Matrix};

/// Higher differences are rounding noise, amplified by two with each order.
const fn max_order<T>() -> usize {
    if size_of::<T>() == 4 { 6 } else { 11 }
}

/// Newton's backward-difference formula, at the order that would have been best for the last member.
#[derive(Default)]
pub struct Extrapolation<T> {
    /// Row `j` is the `j`-th backward difference.
    differences: Matrix<T>,
    known: usize,
}

impl<T: Real> Extrapolation<T> {
    /// Records `y` and replaces it by the guess for the next member. `weights` make entries comparable.
    pub fn advance(&mut self, y: &mut [T], weights: &[T]) {
        let orders = max_order::<T>();
        self.known = orders.min(self.known + 1);
        let table = self.differences.resize(orders, y.len()).as_mut_slice();
        let mut misses = [T::zero(); 16];
        for ((column, &y), &weight) in table.chunks_exact_mut(orders).zip(&*y).zip(weights) {
            let mut new = y;
            for (old, miss) in column.iter_mut().zip(&mut misses) {
                *miss += new.abs() * weight;
                new = new - std::mem::replace(old, new);
            }
        }
        // The j-th difference is the error that the formula with j terms has just made.
        let best = (1..self.known).fold(0, |best, j| if misses[j] < misses[best] { j } else { best });
        for (column, y) in table.chunks_exact(orders).zip(y) {
            *y = column[..=best].iter().copied().sum();
        }
    }
}
