//! Leading singular vectors of a matrix with one long side.

use super::{Blocks, DenseSvd, Matrix, Triangular, orthonormalize, product, tall_qr::Transposed};
use crate::{Real, Result, error::require};

/// The `count` leading right singular vectors of the `m × n` matrix `a`, as an `n × count` frame.
///
/// Where `a` has too low a rank, other orthonormal columns complete the frame. The entry of
/// largest size in each column is positive.
pub fn leading_right_vectors<T: Real>(a: &dyn Blocks<T>, count: usize) -> Result<Matrix<T>> {
    let (m, n) = a.shape();
    require::at_most("the number of singular vectors", count, n, "the number of columns")?;
    let mut vectors = Matrix::<f64>::zeros(n, count);
    if m >= n {
        let svd = DenseSvd::of(Triangular::of(a)?.scaled().view())?;
        vectors.as_mut_slice().copy_from_slice(svd.v.columns(0..count));
    } else {
        // The small factor gives the left vectors U, and the columns of AᵀU point along the right ones.
        let factor = Triangular::of(&Transposed(a))?;
        let svd = DenseSvd::of(factor.scaled().view())?;
        let (known, mut slab) = (count.min(m), Matrix::default());
        for first in (0..n).step_by(256) {
            let rows = (n - first).min(256);
            Transposed(a).fill(first, 0, slab.resize(rows, m).view_mut());
            let wide = Matrix::from_fn(rows, m, |i, j| slab[(i, j)].wide() / factor.scale());
            product(
                vectors.view_mut().submatrix_mut(first, 0, rows, known),
                wide.view(),
                svd.v.view().subcols(0, known),
            );
        }
        vectors = orthonormalize(&vectors);
    }
    for j in 0..count {
        let column = vectors.col_mut(j);
        if column.iter().fold(0.0, |peak: f64, &x| if x.abs() > peak.abs() { x } else { peak }) < 0.0 {
            column.iter_mut().for_each(|x| *x = -*x);
        }
    }
    Ok(vectors.cast())
}
