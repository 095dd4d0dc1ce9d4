//! Generalised moving least squares: local polynomial fits along a manifold (Mirzaei, Schaback and
//! Dehghan, IMA J. Numer. Anal. 32, 2012).

use crate::{
    Result,
    linalg::{DenseSvd, Matrix, add_product, least_squares, orthonormalize},
};

/// The number of monomials of total degree up to `degree` in `dimension` variables.
pub(super) fn terms(degree: usize, dimension: usize) -> usize {
    (1..=degree.min(dimension))
        .fold(1usize, |count, k| count.saturating_mul(degree.max(dimension).saturating_add(k)) / k)
}

/// All those monomials at each row of `xi`: the constant, the linear ones, and so on.
fn monomials(xi: &Matrix<f64>, degree: usize) -> Matrix<f64> {
    let mut basis = Matrix::from_fn(xi.rows(), 1, |_, _| 1.0);
    // The columns of the last degree, each with its highest variable.
    let mut last = vec![(0, 0)];
    for _ in 0..degree {
        let products = Vec::from_iter(
            last.iter().flat_map(|&(column, from)| (from..xi.cols()).map(move |variable| (column, variable))),
        );
        last = products.iter().enumerate().map(|(j, &(_, variable))| (basis.cols() + j, variable)).collect();
        basis.append(&Matrix::from_fn(xi.rows(), products.len(), |i, j| {
            basis[(i, products[j].0)] * xi[(i, products[j].1)]
        }));
    }
    basis
}

/// A fit at one query, as weights on the targets of its neighbours.
pub(super) struct LocalFit {
    /// Column 0 gives the value, and the others the slope along each tangent.
    weights: Matrix<f64>,
    /// The tangents as columns, divided by the length that the local coordinates are measured in.
    tangents: Matrix<f64>,
}

impl LocalFit {
    /// The fit on the columns `indices` of `sources`, around `query`. If `refine`, the tangents from the
    /// SVD are corrected once by the slope of the fitted manifold.
    pub fn new(
        sources: &Matrix<f64>,
        indices: &[u32],
        query: &[f64],
        dimension: usize,
        degree: usize,
        refine: bool,
    ) -> Result<Self> {
        let mut offsets =
            Matrix::from_fn(indices.len(), query.len(), |k, axis| sources[(axis, indices[k] as usize)] - query[axis]);
        let length = (offsets.norm() / (indices.len() as f64).sqrt()).max(f64::MIN_POSITIVE);
        offsets.scale(length.recip());
        let identity = Matrix::identity(indices.len(), indices.len());
        let mut tangents = Matrix::from(DenseSvd::of(offsets.view())?.v.view().subcols(0, dimension));
        let mut xi = Matrix::of_product(offsets.view(), tangents.view());
        if refine {
            let (mut rest, basis) = (offsets.clone(), monomials(&xi, degree));
            add_product(rest.view_mut(), -1.0, xi.view(), tangents.t());
            let fit = least_squares(basis.view().split_at_col(1).1, identity.view(), f64::EPSILON)?;
            add_product(tangents.view_mut(), 1.0, rest.t(), fit.t().subcols(0, dimension));
            tangents = orthonormalize(&tangents);
            xi.set_product(offsets.view(), tangents.view());
        }
        let fit = least_squares(monomials(&xi, degree).view(), identity.view(), f64::EPSILON)?;
        tangents.scale(length.recip());
        Ok(Self { weights: fit.t().subcols(0, 1 + dimension).into(), tangents })
    }

    /// Column `column` of the weights, applied to the columns `indices` of `targets`.
    fn combine(&self, column: usize, targets: &Matrix<f64>, indices: &[u32], out: &mut [f64]) {
        out.fill(0.0);
        for (&j, weight) in indices.iter().zip(self.weights.col(column)) {
            out.iter_mut().zip(targets.col(j as usize)).for_each(|(sum, x)| *sum += weight * x);
        }
    }

    pub fn value(&self, targets: &Matrix<f64>, indices: &[u32], out: &mut [f64]) {
        self.combine(0, targets, indices, out);
    }

    /// The derivative of the value by the query, targets by sources.
    pub fn jacobian(&self, targets: &Matrix<f64>, indices: &[u32]) -> Matrix<f64> {
        let mut slopes = Matrix::zeros(targets.rows(), self.tangents.cols());
        (0..slopes.cols()).for_each(|j| self.combine(1 + j, targets, indices, slopes.col_mut(j)));
        Matrix::of_product(slopes.view(), self.tangents.t())
    }
}
