//! The linear map between paired snapshots, and its eigenvectors.

use std::ops::Range;

use faer::{MatMut, c64};

use super::{Method, Settings};
use crate::{
    Error, Result,
    error::require,
    linalg::{
        Blocks, Compressed, Matrix, Stack, Transposed, Triangular, eigen, gathered, gram_resolves, least_squares, norm,
        truncate,
    },
};

/// The most entries of the delayed snapshots that are held at once.
const MAX_ENTRIES: usize = 1 << 28;
/// The largest matrix whose eigenvalues are sought.
const MAX_ORDER: usize = 5000;

/// The columns of one eigenvalue, or of a conjugate pair, in a matrix of eigenvectors in real form.
pub(super) fn groups(eigenvalues: &[c64]) -> impl Iterator<Item = Range<usize>> {
    let firsts = eigenvalues.iter().enumerate().filter(|(_, lambda)| lambda.im >= 0.0);
    firsts.map(|(j, lambda)| j..j + 1 + usize::from(lambda.im > 0.0))
}

/// Multiplies the vector in `group`, given in real form, by a number, which is real if the vector is.
pub(super) fn rotate(vectors: &mut Matrix<f64>, group: Range<usize>, factor: c64) {
    let rows = vectors.rows();
    match vectors.columns_mut(group).split_at_mut(rows) {
        (real, []) => real.iter_mut().for_each(|x| *x *= factor.re),
        (real, imaginary) => real.iter_mut().zip(imaginary).for_each(|(re, im)| {
            let product = c64::new(*re, *im) * factor;
            (*re, *im) = (product.re, product.im);
        }),
    }
}

/// One row for each pair: the snapshots `t, …, t + delays` side by side, then `t + 1, …, t + delays + 1`.
struct Pairs<'a>(Vec<Stack<'a, f64>>, usize);

impl Blocks for Pairs<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.0[0].shape().0, self.0.len() * self.1)
    }
    fn eps(&self) -> f64 {
        f64::EPSILON
    }
    fn fill(&self, row: usize, mut col: usize, mut out: MatMut<f64>) {
        while out.ncols() > 0 {
            let cols = out.ncols().min(self.1 - col % self.1);
            let (left, rest) = out.split_at_col_mut(cols);
            self.0[col / self.1].fill(row, col % self.1, left);
            (col, out) = (col + cols, rest);
        }
    }
}

/// Eigenvalues and independent eigenvectors. A linear trend gives a double eigenvalue with a single vector;
/// a change at rounding level splits it into two modes, whose difference is that trend.
fn diagonalise(mut operator: Matrix<f64>) -> Result<(Vec<c64>, Matrix<f64>)> {
    let (eigenvalues, vectors) = eigen(operator.view())?;
    let repeated = (0..eigenvalues.len())
        .any(|i| eigenvalues[..i].iter().any(|other| (other - eigenvalues[i]).norm() < 1e-10 * other.norm()));
    if !repeated {
        return Ok((eigenvalues, vectors));
    }
    operator.add_scaled(
        4.0 * f64::EPSILON * operator.view().norm_max(),
        &Matrix::gaussian(vectors.rows(), vectors.rows(), &mut crate::seeded(0)),
    );
    eigen(operator.view())
}

/// Eigenvalues, and their modes in real form.
pub(super) struct Modes {
    pub eigenvalues: Vec<c64>,
    pub residuals: Vec<f64>,
    /// In the compressed coordinates.
    pub coordinates: Matrix<f64>,
    /// As combinations of all snapshots; without rows where the coordinates are the features themselves.
    pub weights: Matrix<f64>,
}

/// The modes of data with this many `features`, or None if they were `hurried` through a Gram matrix
/// that does not resolve them.
pub(super) fn modes(
    data: &Compressed,
    runs: &[Range<usize>],
    features: usize,
    eps: f64,
    settings: Settings,
    hurried: bool,
) -> Result<Option<Modes>> {
    let (k, copies) = (&data.coordinates, settings.delays + 1);
    let firsts = Vec::from_iter(runs.iter().flat_map(|run| run.start..run.end - copies));
    let lagged =
        |lag: usize| Stack::new(runs.iter().map(|run| k.t().subrows(run.start + lag, run.len() - copies)).collect());
    let (pairs, height) = (Pairs((0..=copies).map(lagged).collect(), k.rows()), copies * k.rows());
    // A long record is compressed in time as well, which leaves the fit unchanged.
    let long = !data.rotated && settings.method != Method::Companion && firsts.len() > 2 * pairs.shape().1;
    let entries = pairs.shape().1.saturating_mul(if long { pairs.shape().1 } else { firsts.len() });
    require::at_most("the size of the delayed data", entries, MAX_ENTRIES, "the limit for DMD; use fewer delays")?;
    let (both, scale) = if long { Triangular::of(&pairs)?.into_parts() } else { (gathered(&Transposed(&pairs)), 1.0) };
    let both = if long { both.t() } else { both.view() };
    let (x, y) = (both.subrows(0, height), both.subrows(k.rows(), height));

    // The operator acts on the coefficients of `X · lift`.
    let (operator, lift) = if settings.method == Method::Companion {
        let n = firsts.len();
        require::size("the number of runs for companion DMD", runs.len(), 1)?;
        require::at_most("the number of snapshot pairs", n, MAX_ORDER, "the limit for companion DMD")?;
        let last = least_squares(x, y.subcols(n - 1, 1), eps)?;
        (
            Matrix::from_fn(n, n, |i, j| if j == n - 1 { last[(i, 0)] } else { f64::from(i == j + 1) }),
            Matrix::identity(n, n),
        )
    } else {
        let (svd, rank) = truncate(x, data.gain / scale, settings.rank, (copies * features, firsts.len()), eps)?;
        if hurried && !gram_resolves(&svd, x.norm_l2(), settings.rank, rank) {
            return Ok(None);
        }
        require::at_most("the rank", rank, MAX_ORDER, "the limit for DMD")?;
        let mut lift = Matrix::from(svd.v.view().subcols(0, rank));
        lift.combine_row(&svd.sigma[..rank], |v, sigma| v / sigma);
        (Matrix::of_product(svd.u.t().subrows(0, rank), Matrix::of_product(y, lift.view()).view()), lift)
    };
    if x.norm_max() == 0.0 {
        return Err(Error::Zero { what: "the snapshots before the last" });
    }

    let (eigenvalues, vectors) = diagonalise(operator)?;
    let mix = Matrix::of_product(lift.view(), vectors.view());
    let [projected, advanced] = [x, y].map(|side| Matrix::of_product(side, mix.view()));
    let (mut miss, mut coordinates) = (projected.clone(), Matrix::zeros(k.rows(), eigenvalues.len()));
    let (mut residuals, mut weights) =
        (vec![], Matrix::zeros(if data.rotated { k.cols() } else { 0 }, eigenvalues.len()));
    for group in groups(&eigenvalues) {
        let (lambda, size) = (eigenvalues[group.start], norm(projected.columns(group.clone())));
        rotate(&mut miss, group.clone(), lambda);
        let misses = miss.columns_mut(group.clone());
        misses.iter_mut().zip(advanced.columns(group.clone())).for_each(|(x, y)| *x -= y);
        residuals.resize(group.end, norm(misses) / size.max(f64::MIN_POSITIVE));
        // An exact mode vanishes with its eigenvalue, and the projected one then stands in.
        let exact = settings.method == Method::Exact && lambda.norm() > eps.sqrt();
        for j in group {
            coordinates.col_mut(j).copy_from_slice(&if exact { &advanced } else { &projected }.col(j)[..k.rows()]);
            if data.rotated {
                firsts.iter().zip(mix.col(j)).for_each(|(&t, &weight)| weights[(t + usize::from(exact), j)] = weight);
            }
        }
    }
    Ok(Some(Modes { eigenvalues, residuals, coordinates, weights }))
}
