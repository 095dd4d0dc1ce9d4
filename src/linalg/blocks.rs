//! Matrices that are read a block at a time, in `f64` whatever they are stored in.

use faer::{MatMut, MatRef};

use super::{Matrix, product};
use crate::{Error, Real, simd::dispatch};

/// The size of a slab of rows: most of a second-level cache.
const SLAB_BYTES: usize = 400 << 10;

/// A matrix that is read block by block, and so need never be in memory as one.
pub trait Blocks: Sync {
    /// `(rows, columns)`.
    fn shape(&self) -> (usize, usize);
    /// The machine epsilon of the stored numbers.
    fn eps(&self) -> f64;
    /// The root mean square of any weights that the stored numbers are multiplied by.
    fn gain(&self) -> f64 {
        1.0
    }
    /// Writes the block of `out`'s shape whose first entry is `(row, col)`.
    fn fill(&self, row: usize, col: usize, out: MatMut<f64>);
}

/// The rows of a slab of this many columns. An odd multiple of 8 keeps the columns aligned, yet apart in the cache.
pub(super) fn slab_height(cols: usize) -> usize {
    (((SLAB_BYTES / size_of::<f64>() / cols.max(1)).clamp(256, 1000) / 8) | 1) * 8
}

/// Copies `from` to `to`, between any precisions and memory orders.
pub(crate) fn convert<A: Real, B: Real>(from: MatRef<A>, to: MatMut<B>) {
    let (from, mut to) = if to.row_stride() == 1 { (from, to) } else { (from.transpose(), to.transpose_mut()) };
    if let (Some(from), Some(mut to)) = (from.try_as_col_major(), to.as_mut().try_as_col_major_mut()) {
        return dispatch(
            #[inline(always)]
            move || {
                for j in 0..from.ncols() {
                    for (to, from) in to.as_mut().col_mut(j).as_slice_mut().iter_mut().zip(from.col(j).as_slice()) {
                        *to = B::of(from.wide());
                    }
                }
            },
        );
    }
    // Eight rows at a time fill whole cache lines on both sides.
    for first in (0..from.nrows()).step_by(8) {
        let rows = (from.nrows() - first).min(8);
        for j in 0..from.ncols() {
            (first..first + rows).for_each(|i| to[(i, j)] = B::of(from[(i, j)].wide()));
        }
    }
}

impl<T: Real> Blocks for MatRef<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.nrows(), self.ncols())
    }
    fn eps(&self) -> f64 {
        T::EPS
    }
    fn fill(&self, row: usize, col: usize, out: MatMut<f64>) {
        convert(self.submatrix(row, col, out.nrows(), out.ncols()), out);
    }
}

/// The transpose of a matrix that is read in blocks.
pub struct Transposed<'a>(pub &'a dyn Blocks);

impl Blocks for Transposed<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.0.shape().1, self.0.shape().0)
    }
    fn eps(&self) -> f64 {
        self.0.eps()
    }
    fn gain(&self) -> f64 {
        self.0.gain()
    }
    fn fill(&self, row: usize, col: usize, out: MatMut<f64>) {
        self.0.fill(col, row, out.transpose_mut());
    }
}

/// One or more matrices of equal width, on top of each other.
#[derive(Clone)]
pub struct Stack<'a, T> {
    parts: Vec<MatRef<'a, T>>,
    /// The first row of each part, and then the number of rows.
    starts: Vec<usize>,
}

impl<'a, T> Stack<'a, T> {
    pub fn new(parts: Vec<MatRef<'a, T>>) -> Self {
        let mut starts = vec![0];
        parts.iter().enumerate().for_each(|(i, part)| starts.push(starts[i] + part.nrows()));
        Self { parts, starts }
    }
}

impl<T: Real> Blocks for Stack<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.starts[self.parts.len()], self.parts[0].ncols())
    }
    fn eps(&self) -> f64 {
        T::EPS
    }
    fn fill(&self, mut row: usize, col: usize, mut out: MatMut<f64>) {
        while out.nrows() > 0 {
            let index = self.starts.partition_point(|&start| start <= row) - 1;
            let rows = out.nrows().min(self.starts[index + 1] - row);
            let (top, rest) = out.split_at_row_mut(rows);
            self.parts[index].fill(row - self.starts[index], col, top);
            (row, out) = (row + rows, rest);
        }
    }
}

/// All of `a` as one matrix.
pub(crate) fn gathered(a: &dyn Blocks) -> Matrix<f64> {
    let (m, n) = a.shape();
    Matrix::by_slabs(m, n, slab_height(n), |row, out, _| a.fill(row, 0, out))
}

/// `(A / scale) W`, in one pass over `a` on all threads. `scale` keeps the weights in range.
pub fn times<T: Real>(a: &dyn Blocks, scale: f64, weights: MatRef<f64>) -> Matrix<T> {
    let ((m, n), mut weights) = (a.shape(), Matrix::from(weights));
    let moderate = (1e-100..1e100).contains(&scale);
    weights.scale(if moderate { scale.recip() } else { 1.0 });
    Matrix::by_slabs(m, weights.cols(), slab_height(n), |row, out, [slab, result]| {
        a.fill(row, 0, slab.resize(out.nrows(), n).view_mut());
        if !moderate {
            slab.as_mut_slice().iter_mut().for_each(|x| *x /= scale);
        }
        product(result.resize(out.nrows(), out.ncols()).view_mut(), slab.view(), weights.view());
        convert(result.view(), out);
    })
}

/// The error for a matrix with an entry that is not finite, which names the first such row and column.
pub(super) fn not_finite(a: &dyn Blocks) -> Error {
    let ((m, n), mut slab) = (a.shape(), Matrix::default());
    let (mut count, mut first) = (0, None);
    for row in (0..m).step_by(slab_height(n)) {
        a.fill(row, 0, slab.resize(slab_height(n).min(m - row), n).view_mut());
        for (i, j) in
            (0..slab.rows()).flat_map(|i| (0..n).map(move |j| (i, j))).filter(|&place| !slab[place].is_finite())
        {
            count += 1;
            first.get_or_insert_with(|| vec![row + i, j]);
        }
    }
    Error::NonFinite { what: "the data".into(), count, first: first.unwrap_or_default() }
}

/// [`Error::NonFinite`] unless every entry of `a` is finite.
pub fn require_finite(a: &dyn Blocks) -> crate::Result<()> {
    let ((m, n), mut slab) = (a.shape(), Matrix::default());
    let height = ((1 << 15) / n.max(1)).max(1);
    let finite = (0..m).step_by(height).all(|row| {
        a.fill(row, 0, slab.resize(n, height.min(m - row)).view_mut().transpose_mut());
        <f64 as crate::simd::Kernels>::largest(slab.as_slice()).is_finite()
    });
    if finite { Ok(()) } else { Err(not_finite(a)) }
}
