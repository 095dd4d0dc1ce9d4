//! The best approximation of lower rank, as a differentiable layer.

use crate::{
    Real,
    linalg::{DenseSvd, Matrix, add_product},
    nn::{At, Layer, Workspace},
};

/// Reads each row as a matrix of `shape`, column by column, and truncates its SVD to `rank`.
pub(super) struct Truncation {
    pub shape: [usize; 2],
    pub rank: usize,
}

#[derive(Default)]
struct Buffers {
    svds: Vec<DenseSvd>,
    /// One sample on its way in, and out.
    sample: [Matrix<f64>; 2],
    /// `Uᵀ D`, `D V`, `Uᵀ D V`, and the weights of the result in the singular bases.
    products: [Matrix<f64>; 4],
}

impl Truncation {
    /// Calls `f(buffers, row)` with each row of `from` in `sample[0]`, and copies `sample[1]` to `to`.
    fn each_sample<T: Real>(
        &self,
        from: &Matrix<T>,
        to: &mut Matrix<T>,
        work: &mut Workspace,
        f: impl Fn(&mut Buffers, usize),
    ) {
        let buffers = work.get::<Buffers>();
        buffers.svds.resize_with(buffers.svds.len().max(from.rows()), DenseSvd::default);
        for row in 0..from.rows() {
            let sample = buffers.sample[0].resize(self.shape[0], self.shape[1]).as_mut_slice();
            sample.iter_mut().enumerate().for_each(|(j, x)| *x = from[(row, j)].wide());
            f(buffers, row);
            buffers.sample[1].as_slice().iter().enumerate().for_each(|(j, &x)| to[(row, j)] = T::of(x));
        }
    }
}

impl<T: Real> Layer<T> for Truncation {
    fn dims(&self) -> [usize; 2] {
        [self.shape[0] * self.shape[1]; 2]
    }

    fn describe(&self) -> String {
        format!("Truncation({}, {}, {})", self.shape[0], self.shape[1], self.rank)
    }

    fn forward(&self, at: At<T>, y: &mut Matrix<T>, work: &mut Workspace) {
        self.each_sample(at.x, y, work, |Buffers { svds, sample: [x, y], products: [scores, ..] }, row| {
            if svds[row].compute(x.view()).is_err() {
                return y.assign(x).scale(f64::NAN);
            }
            let kept = svds[row].v.view().subcols(0, self.rank);
            y.set_product(scores.set_product(x.view(), kept).view(), kept.transpose());
        });
    }

    /// The derivative is self-adjoint.
    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        _: Option<&mut [Matrix<T>]>,
        work: &mut Workspace,
    ) {
        self.tangent(at, y_bar, x_bar, work);
    }

    /// With `U₁`, `V₁` the kept vectors and `A = Uᵀ D V`, a change `D` becomes `U₁U₁ᵀD + D V₁V₁ᵀ + U E Vᵀ`.
    /// `E` is `−A` among the kept. Between a kept `σ` and a dropped `τ` it is
    /// `(τ² A_ij + σ τ A_ji) / (σ² − τ²)`, which counts as 0 where the two are equal.
    fn tangent(&self, _: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        self.each_sample(dx, dy, work, |Buffers { svds, sample: [d, out], products: [left, right, a, e] }, row| {
            let (DenseSvd { u, sigma, v, .. }, rank) = (&svds[row], self.rank);
            if sigma.is_empty() {
                return out.assign(d).scale(f64::NAN);
            }
            a.set_product(left.set_product(u.t(), d.view()).view(), v.view());
            e.set_zero(sigma.len(), sigma.len());
            for j in 0..sigma.len() {
                for i in 0..sigma.len() {
                    let ratio = sigma[i.max(j)] / sigma[i.min(j)];
                    if i.max(j) < rank {
                        e[(i, j)] = -a[(i, j)];
                    } else if i.min(j) < rank && ratio < 1.0 {
                        e[(i, j)] = ratio * (ratio * a[(i, j)] + a[(j, i)]) / (1.0 - ratio * ratio);
                    }
                }
            }
            right.set_product(u.view(), e.view());
            add_product(right.view_mut().subcols_mut(0, rank), 1.0, d.view(), v.view().subcols(0, rank));
            out.set_product(right.view(), v.t());
            add_product(out.view_mut(), 1.0, u.view().subcols(0, rank), left.view().subrows(0, rank));
        });
    }
}
