//! The amplitudes that fit modes to a whole record (Jovanović, Schmid and Nichols, Phys. Fluids 26, 2014).

use faer::{MatRef, Side, c64, linalg::solvers::Solve};

use super::operator::groups;
use crate::{
    Error, Result,
    linalg::{Matrix, add_product, least_squares, norm},
};

/// Snapshots whose powers of the eigenvalues are held at a time.
const CHUNK: usize = 256;

/// The step at which a mode is largest in a record of `count` snapshots. Amplitudes are kept for that
/// step, so that no power of an eigenvalue overflows.
pub(super) fn anchor(lambda: c64, count: usize) -> f64 {
    if lambda.norm() > 1.0 { (count - 1) as f64 } else { 0.0 }
}

/// `λˢ` by the principal logarithm, with `0⁰ = 1`.
pub(super) fn power(lambda: c64, steps: f64) -> c64 {
    c64::from_polar(lambda.norm().powf(steps), lambda.arg() * steps)
}

/// Weights in real form: a conjugate pair `b φ λᵗ + conj` is `Re(φ) · 2 Re(w) − Im(φ) · 2 Im(w)` for `w = b λᵗ`.
pub(super) fn real_form(w: c64, out: &mut [f64]) {
    match out {
        [re, im] => (*re, *im) = (2.0 * w.re, -2.0 * w.im),
        _ => out[0] = w.re,
    }
}

/// The real unknowns are `Re b` and `Im b`. Unknown `j` weights mode `j` by `own[j]`, and its partner
/// in a pair by `cross[j]`; both have one column for each snapshot.
struct Design<'a> {
    eigenvalues: &'a [c64],
    count: usize,
    partners: Vec<usize>,
}

impl Design<'_> {
    fn columns(&self, first: usize, length: usize) -> [Matrix<f64>; 2] {
        let [mut own, mut cross] = [(); 2].map(|()| Matrix::zeros(self.eigenvalues.len(), length));
        for group in groups(self.eigenvalues) {
            let (j, lambda) = (group.start, self.eigenvalues[group.start]);
            // Powers are built from the large end, where rounding matters and nothing underflows.
            let grows = anchor(lambda, self.count) > 0.0;
            let (from, factor) = if grows { (length - 1, lambda.inv()) } else { (0, lambda) };
            let mut w = power(lambda, (first + from) as f64 - anchor(lambda, self.count));
            for t in (0..length).map(|step| from.abs_diff(step)) {
                if w.l1_norm() < 1e-100 {
                    break;
                } else if group.len() == 2 {
                    (own[(j, t)], cross[(j, t)], own[(j + 1, t)], cross[(j + 1, t)]) =
                        (2.0 * w.re, -2.0 * w.im, -2.0 * w.re, -2.0 * w.im);
                } else {
                    own[(j, t)] = w.re;
                }
                w *= factor;
            }
        }
        [own, cross]
    }

    /// The norm of the misfit of `unknowns`, and the right-hand side of the normal equations for it.
    fn misfit(&self, modes: [MatRef<f64>; 2], data: MatRef<f64>, unknowns: &[f64]) -> (f64, Matrix<f64>) {
        let (mut square, mut slope) = (0.0, Matrix::zeros(unknowns.len(), 1));
        let weighted = modes.map(|modes| {
            let mut modes = Matrix::from(modes);
            modes.combine_row(unknowns, |x, unknown| x * unknown);
            modes
        });
        for first in (0..self.count).step_by(CHUNK) {
            let length = CHUNK.min(self.count - first);
            let (parts, mut rest) = (self.columns(first, length), Matrix::from(data.subcols(first, length)));
            weighted
                .iter()
                .zip(&parts)
                .for_each(|(modes, part)| add_product(rest.view_mut(), -1.0, modes.view(), part.view()));
            square += rest.norm().powi(2);
            for (modes, mut part) in modes.into_iter().zip(parts) {
                part.combine(&Matrix::of_product(modes.transpose(), rest.view()), |x, y| x * y);
                add_product(
                    slope.view_mut(),
                    1.0,
                    part.view(),
                    MatRef::from_column_major_slice(&[1.0; CHUNK][..length], length, 1),
                );
            }
        }
        (square.sqrt(), slope)
    }

    /// The matrix of the normal equations.
    fn normal_matrix(&self, modes: &Matrix<f64>) -> Matrix<f64> {
        let r = self.eigenvalues.len();
        let mut sums = [(); 3].map(|()| Matrix::zeros(r, r));
        for first in (0..self.count).step_by(CHUNK) {
            let parts = self.columns(first, CHUNK.min(self.count - first));
            for (sum, (a, b)) in sums.iter_mut().zip([(0, 0), (0, 1), (1, 1)]) {
                add_product(sum.view_mut(), 1.0, parts[a].view(), parts[b].t());
            }
        }
        let (gram, p) = (Matrix::of_product(modes.t(), modes.view()), &self.partners);
        Matrix::from_fn(r, r, |i, j| {
            gram[(i, j)] * sums[0][(i, j)]
                + gram[(i, p[j])] * sums[1][(i, j)]
                + gram[(p[i], j)] * sums[1][(j, i)]
                + gram[(p[i], p[j])] * sums[2][(i, j)]
        })
    }
}

/// The anchored amplitudes that minimise the misfit of `modes` on all columns of `data`, and that misfit.
///
/// The normal equations are cheap but square the condition number. So they only correct, against the
/// true misfit, a start that fits the first `lead` snapshots by an SVD and is exact for clean data.
pub(super) fn optimal(
    eigenvalues: &[c64],
    modes: &Matrix<f64>,
    data: MatRef<f64>,
    lead: usize,
) -> Result<(Vec<c64>, f64)> {
    let (r, k) = (eigenvalues.len(), modes.rows());
    let design =
        Design { eigenvalues, count: data.ncols(), partners: groups(eigenvalues).flat_map(Iterator::rev).collect() };
    let swapped = Matrix::from_fn(k, r, |i, j| modes[(i, design.partners[j])]);
    let misfit = |unknowns: &Matrix<f64>| design.misfit([modes.view(), swapped.view()], data, unknowns.as_slice());

    let [own, cross] = design.columns(0, lead);
    let system = Matrix::from_fn(k * lead, r, |i, j| {
        modes[(i % k, j)] * own[(j, i / k)] + swapped[(i % k, j)] * cross[(j, i / k)]
    });
    let mut unknowns = least_squares(system.view(), Matrix::from(data.subcols(0, lead)).reshaped(1), f64::EPSILON)?;
    let mut best = misfit(&unknowns);
    if best.0.is_nan() || best.0 > data.norm_l2() {
        best = misfit(unknowns.set_zero(r, 1));
    }

    let normal = design.normal_matrix(modes);
    let scales = Vec::from_iter((0..r).map(|j| if normal[(j, j)] > 0.0 { normal[(j, j)].sqrt().recip() } else { 0.0 }));
    let ridge = 8.0 * r as f64 * f64::EPSILON;
    let scaled =
        Matrix::from_fn(r, r, |i, j| if i == j { 1.0 + ridge } else { normal[(i, j)] * scales[i] * scales[j] });
    let factor =
        scaled.view().llt(Side::Lower).map_err(|_| Error::Decomposition { what: "amplitude fit", rows: r, cols: r })?;
    for _ in 0..8 {
        best.1.scale_rows(&scales);
        let mut trial = Matrix::from(factor.solve(best.1.view()).as_ref());
        trial.scale_rows(&scales);
        let change = norm(trial.as_slice()) / unknowns.norm();
        trial.add_scaled(1.0, &unknowns);
        let next = misfit(&trial);
        if next.0 > best.0 {
            break;
        }
        (unknowns, best) = (trial, next);
        if change < 1e-10 {
            break;
        }
    }
    let amplitudes = groups(eigenvalues).flat_map(|group| {
        let b =
            c64::new(unknowns[(group.start, 0)], if group.len() == 2 { unknowns[(group.start + 1, 0)] } else { 0.0 });
        [b, b.conj()].into_iter().take(group.len())
    });
    Ok((amplitudes.collect(), best.0))
}
