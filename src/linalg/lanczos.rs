//! The largest eigenpairs of a symmetric operator, by block Lanczos with thick restarts (Wu and Simon,
//! SIAM J. Matrix Anal. Appl. 22, 2000).

use faer::MatRef;
use rayon::prelude::*;

use super::{Matrix, Triangular, add_product, dense::symmetric_eigen, norm, svd::divide_by_triangle};
use crate::{Error, Result, seeded};

/// The most vectors in a block, and so the highest multiplicity that is sure to be found in full.
const MAX_BLOCK: usize = 32;
/// Operators up to this order are formed and solved densely.
const DENSE: usize = 200;
const MAX_ROUNDS: usize = 3000;
/// Rows that a thread takes at a time.
const ROWS: usize = 1024;

/// `X ← X − V (VᵀX)` on all threads; returns `VᵀX`.
fn project_off(v: MatRef<f64>, x: &mut Matrix<f64>) -> Matrix<f64> {
    let parts = v.par_row_chunks(8 * ROWS).zip(x.view().par_row_chunks(8 * ROWS));
    let mut along = Matrix::zeros(v.ncols(), x.cols());
    parts
        .map(|(v, x)| Matrix::of_product(v.transpose(), x))
        .collect::<Vec<_>>()
        .iter()
        .for_each(|part| along.add_scaled(1.0, part));
    x.view_mut()
        .par_row_chunks_mut(ROWS)
        .zip(v.par_row_chunks(ROWS))
        .for_each(|(x, v)| add_product(x, -1.0, v, along.view()));
    along
}

/// Makes the columns of `x` orthonormal, given that they are nearly orthogonal to `basis`, and makes them
/// so to rounding. Returns the triangular factor of what they were.
fn orthonormalise(basis: MatRef<f64>, x: &mut Matrix<f64>, seed: u64) -> Result<Matrix<f64>> {
    let factor = |x: &Matrix<f64>| Triangular::quickly(&x.view()).map(|r| r.into_parts().0);
    let first = factor(x)?;
    let mut r = first.clone();
    for round in 1..6 {
        // A column that has vanished marks an invariant subspace, and any other direction may go on.
        for j in (0..x.cols()).filter(|&j| r[(j, j)].abs() < 1e-100).collect::<Vec<_>>() {
            let fresh = Matrix::gaussian(x.rows(), 1, &mut seeded(seed << 16 | j as u64));
            x.col_mut(j).copy_from_slice(fresh.as_slice());
            r[(j, j)] = fresh.norm();
        }
        divide_by_triangle(x, &r);
        if round > 1 && (0..x.cols()).all(|j| (r[(j, j)].abs() - 1.0).abs() < 0.1) {
            break;
        }
        project_off(basis, x);
        r = factor(x)?;
    }
    Ok(first)
}

/// The `count` largest eigenvalues of a symmetric operator of `order` rows, largest first, and their
/// vectors. Each residual is at most `tolerance` times its eigenvalue, or at rounding level.
///
/// `apply` multiplies a block of columns in place. The search keeps off the orthonormal columns of
/// `known`, which must be eigenvectors. Repeated eigenvalues are found, since blocks are as wide as `count`.
pub fn largest_eigenpairs(
    order: usize,
    count: usize,
    known: &Matrix<f64>,
    tolerance: f64,
    mut apply: impl FnMut(&mut Matrix<f64>),
) -> Result<(Vec<f64>, Matrix<f64>)> {
    let (block, locked) = (count.min(MAX_BLOCK), known.cols());
    crate::error::require::up_to(
        "the number of eigenpairs",
        count,
        order.saturating_sub(locked),
        "what the order allows",
    )?;
    crate::error::require::size("the length of the known vectors", known.rows(), order)?;
    let room = (3 * count).max(12 * block).max(40);
    if order <= DENSE.max(room + block + locked) {
        let mut both = known.clone();
        both.append(&Matrix::identity(order, order));
        let basis = Matrix::from(super::orthonormalize(&both).view().subcols(locked, order - locked));
        let mut image = basis.clone();
        apply(&mut image);
        let (values, vectors) = symmetric_eigen(Matrix::of_product(basis.t(), image.view()).view())?;
        return Ok((values[..count].into(), Matrix::of_product(basis.view(), vectors.view().subcols(0, count))));
    }

    let (mut basis, mut projected) = (Matrix::zeros(order, 0), Matrix::zeros(room, room));
    basis.reserve(locked + room);
    basis.append(known);
    let mut next = Matrix::gaussian(order, block, &mut seeded(0));
    project_off(basis.view(), &mut next);
    orthonormalise(basis.view(), &mut next, 0)?;
    for round in 1..=MAX_ROUNDS {
        basis.append(&next);
        apply(&mut next);
        let (along, size) = (project_off(basis.view(), &mut next), basis.cols() - locked);
        for (i, j) in (0..size).flat_map(|i| (0..block).map(move |j| (i, j))) {
            (projected[(i, size - block + j)], projected[(size - block + j, i)]) =
                (along[(locked + i, j)], along[(locked + i, j)]);
        }
        let coupling = orthonormalise(basis.view(), &mut next, round as u64)?;
        let (values, vectors) = symmetric_eigen(projected.view().submatrix(0, 0, size, size))?;
        let residuals = Matrix::of_product(coupling.view(), vectors.view().subrows(size - block, block));
        let floor = 100.0 * f64::EPSILON * values[0].abs().max(values[size - 1].abs());
        let ritz = |basis: &Matrix<f64>, count| {
            super::times::<f64>(&basis.view().subcols(locked, size), 1.0, vectors.view().subcols(0, count))
        };
        if size >= count && (0..count).all(|j| norm(residuals.col(j)) <= floor.max(tolerance * values[j].abs())) {
            return Ok((values[..count].into(), ritz(&basis, count)));
        }
        if size + block > room {
            let keep = (room / 3).max(count + block / 2);
            let kept = ritz(&basis, keep);
            basis.resize(order, locked).append(&kept);
            projected.set_zero(room, room);
            (0..keep).for_each(|j| projected[(j, j)] = values[j]);
        }
    }
    Err(Error::Decomposition { what: "Lanczos iteration", rows: order, cols: order })
}
