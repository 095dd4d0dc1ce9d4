//! The eigenpairs nearest 1 of a symmetric matrix whose largest eigenvalue is 1, such as that of a diffusion.
//!
//! They are clustered, and Lanczos alone would crawl. But they are far apart as eigenvalues of
//! `((1 + δ) I − A)⁻¹`, which a Cholesky factor applies.

use faer::{
    Par, Side,
    dyn_stack::{MemBuffer, MemStack},
    linalg::cholesky::llt,
    sparse::{
        SparseColMatRef, SymbolicSparseColMatRef,
        linalg::{
            SupernodalThreshold,
            cholesky::{self, CholeskySymbolicParams, SymbolicCholeskyRaw, supernodal::SupernodalLltRef},
        },
    },
};
use rayon::prelude::*;

use super::{Matrix, lanczos::largest_eigenpairs, supernodal};
use crate::{Error, Result};

/// `δ`: enough to keep the matrix definite under rounding, and below the gaps that matter.
const SHIFT: f64 = 1e-11;
/// A sparse factor with more entries than this, in all or for each row, costs more than it saves.
const MAX_FILL: [usize; 2] = [1_500_000_000, 2000];

/// A symmetric matrix.
pub(crate) enum Symmetric {
    Dense(Matrix<f64>),
    /// Both triangles by columns, with the diagonal.
    Sparse {
        starts: Vec<u32>,
        rows: Vec<u32>,
        values: Vec<f64>,
    },
}

impl Symmetric {
    pub fn order(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.cols(),
            Self::Sparse { starts, .. } => starts.len() - 1,
        }
    }

    /// Calls `f(row, value)` on the entries of column `j`.
    #[inline]
    pub fn column(&self, j: usize, mut f: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(matrix) => matrix.col(j).iter().enumerate().for_each(|(i, &value)| f(i, value)),
            Self::Sparse { starts, rows, values } => {
                (starts[j] as usize..starts[j + 1] as usize).for_each(|k| f(rows[k] as usize, values[k]))
            }
        }
    }

    /// Replaces each entry by `f(row, column, value)`.
    pub fn map(&mut self, f: impl Fn(usize, usize, f64) -> f64 + Sync) {
        match self {
            Self::Dense(matrix) => {
                let order = matrix.rows();
                let columns = matrix.as_mut_slice().par_chunks_mut(order).enumerate();
                columns.for_each(|(j, column)| column.iter_mut().enumerate().for_each(|(i, x)| *x = f(i, j, *x)));
            }
            Self::Sparse { starts, rows, values } => {
                values.par_chunks_mut(1 << 14).enumerate().for_each(|(chunk, values)| {
                    let mut j = starts.partition_point(|&start| start as usize <= chunk << 14) - 1;
                    for (k, x) in (chunk << 14..).zip(values) {
                        j += usize::from(starts[j + 1] as usize == k);
                        *x = f(rows[k] as usize, j, *x);
                    }
                })
            }
        }
    }

    /// `A x`.
    pub fn times(&self, x: &[f64]) -> Vec<f64> {
        let entry = |j| {
            let mut sum = 0.0;
            self.column(j, |i, value| sum += value * x[i]);
            sum
        };
        (0..self.order()).into_par_iter().with_min_len(256).map(entry).collect()
    }

    /// The `count` eigenvalues after the first, largest first, and their vectors. `first` is the unit
    /// vector of the eigenvalue 1. Unless `factor`, no sparse factorisation is tried.
    pub fn eigenpairs_below_one(
        mut self,
        first: &Matrix<f64>,
        count: usize,
        factor: bool,
    ) -> Result<(Vec<f64>, Matrix<f64>)> {
        let order = self.order();
        let failure = Error::Decomposition { what: "Cholesky factorisation", rows: order, cols: order };
        // Eigenvalues err by the square of this, and the vectors of a large graph are only samples anyway.
        let tolerance = if order > 5000 { 1e-6 } else { 1e-12 };
        self.map(|i, j, value| if i == j { 1.0 + SHIFT - value } else { -value });
        let inverted = |solve: &(dyn Fn(faer::MatMut<f64>) + Sync)| {
            let apply =
                |block: &mut Matrix<f64>| block.view_mut().par_col_chunks_mut(supernodal::LANES).for_each(solve);
            let (values, vectors) = largest_eigenpairs(order, count, first, tolerance, apply)?;
            Ok((values.iter().map(|value| 1.0 + SHIFT - value.recip()).collect(), vectors))
        };
        match &mut self {
            Self::Dense(matrix) => {
                let mut memory =
                    MemBuffer::new(llt::factor::cholesky_in_place_scratch::<f64>(order, Par::Seq, Default::default()));
                let stack = MemStack::new(&mut memory);
                llt::factor::cholesky_in_place(
                    matrix.view_mut(),
                    Default::default(),
                    Par::Seq,
                    stack,
                    Default::default(),
                )
                .or(Err(failure))?;
                return inverted(&|block| {
                    llt::solve::solve_in_place(matrix.view(), block, Par::Seq, MemStack::new(&mut []))
                });
            }
            Self::Sparse { starts, rows, values } if factor => {
                let pattern = SymbolicSparseColMatRef::new_unsorted_checked(order, order, starts, None, rows);
                let params = CholeskySymbolicParams {
                    supernodal_flop_ratio_threshold: SupernodalThreshold::FORCE_SUPERNODAL,
                    ..Default::default()
                };
                if let Ok(symbolic) =
                    cholesky::factorize_symbolic_cholesky(pattern, Side::Lower, Default::default(), params)
                    && let (SymbolicCholeskyRaw::Supernodal(nodes), Some(permutation)) =
                        (symbolic.raw(), symbolic.perm())
                    && symbolic.len_val() <= MAX_FILL[0].min(MAX_FILL[1] * order)
                {
                    let mut entries = Matrix::try_zeros(symbolic.len_val(), 1)?;
                    let mut memory =
                        MemBuffer::new(symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default()));
                    let (matrix, stack) = (SparseColMatRef::new(pattern, values), MemStack::new(&mut memory));
                    symbolic
                        .factorize_numeric_llt(
                            entries.as_mut_slice(),
                            matrix,
                            Side::Lower,
                            Default::default(),
                            Par::Seq,
                            stack,
                            Default::default(),
                        )
                        .or(Err(failure))?;
                    drop(memory);
                    return inverted(&|block| {
                        supernodal::solve(
                            SupernodalLltRef::new(nodes, entries.as_slice()),
                            permutation.arrays().1,
                            block,
                        )
                    });
                }
            }
            Self::Sparse { .. } => {}
        }
        // Graphs of high dimension fill in, but their eigenvalues are also further apart.
        let (values, vectors) = largest_eigenpairs(order, count, first, tolerance, |block| {
            for j in 0..block.cols() {
                let image = self.times(block.col(j));
                block.col_mut(j).iter_mut().zip(image).for_each(|(x, image)| *x = -image);
            }
        })?;
        Ok((values.iter().map(|value| 1.0 + SHIFT + value).collect(), vectors))
    }
}
