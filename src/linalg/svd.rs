//! The truncated singular value decomposition of data.

use faer::MatRef;
use rayon::prelude::*;

use super::{
    Blocks, DenseSvd, Matrix, Rank, Triangular,
    blocks::{Transposed, gathered, not_finite},
    convert,
    krylov::leading_triplets,
    orthonormalize, singular_values, times,
};
use crate::{Error, Real, Result, error::require};

/// Up to this size, a whole SVD takes little time beside reading the data.
const SMALL: usize = 512;

/// A small matrix `K` with `A = scale · Q K` for some `Q` with orthonormal columns: the triangular
/// factor of a tall `A`, and otherwise `A` itself. Its entries are at most 1.
pub(crate) struct Compressed {
    pub coordinates: Matrix<f64>,
    pub scale: f64,
    /// What a change of 1 in the stored numbers is in the coordinates.
    pub gain: f64,
    /// False if `Q = I`.
    pub rotated: bool,
}

impl Compressed {
    /// If `quickly`, through the Gram matrix, whose result counts only if [`gram_resolves`] says so.
    pub fn of(a: &dyn Blocks, quickly: bool) -> Result<Self> {
        let rotated = Self::rotates(a);
        let (mut coordinates, scale) = match rotated {
            true => if quickly { Triangular::quickly(a) } else { Triangular::of(a) }?.into_parts(),
            false => (gathered(a).unless_overflowed("").map_err(|_| not_finite(a))?, 1.0),
        };
        let largest = <f64 as crate::simd::Kernels>::largest(coordinates.as_slice()).max(f64::MIN_POSITIVE);
        coordinates.as_mut_slice().iter_mut().for_each(|x| *x /= largest);
        // The coordinates have norms up to √rows, which must stay representable.
        let scale = scale * largest;
        (scale * coordinates.norm())
            .is_finite()
            .then_some(())
            .ok_or(Error::Overflow { what: "the norm of the data", precision: "f64" })?;
        Ok(Self { coordinates, scale, gain: a.gain() / scale, rotated })
    }

    fn rotates(a: &dyn Blocks) -> bool {
        2 * a.shape().0 > 3 * a.shape().1
    }

    /// Whether the Gram matrix is worth a try: the data are large, and in `f64`, where it is not the rule.
    pub fn may_hurry(a: &dyn Blocks) -> bool {
        let (m, n) = a.shape();
        a.eps() < f32::EPS && m >= 8 * n && m * n * n > 1 << 24
    }
}

/// Whether a Gram matrix in `f64` is accurate for an SVD truncated by `rule` to `rank`.
///
/// It errs in `σ_j²` by about `eps σ₁²`. That must be below `10⁻⁹` of each kept square, and below `10⁻⁴`
/// of the squares that were cut: of their sum, or of each if the rule looks at them all.
pub(crate) fn gram_resolves(svd: &DenseSvd, norm: f64, rule: Rank, rank: usize) -> bool {
    let error = f64::EPSILON * svd.sigma[0].powi(2);
    let cut = match rule {
        Rank::Count(_) | Rank::Energy(_) => norm * norm - svd.sigma[..rank].iter().map(|s| s * s).sum::<f64>(),
        _ => svd.sigma[svd.sigma.len() - 1].powi(2),
    };
    rank > 0 && error < 1e-9 * svd.sigma[rank - 1].powi(2) && error < 1e-4 * cut
}

/// The SVD of coordinates `k` that stand for data of `shape`, and the rank that `rule` chooses. The SVD
/// may hold no more vectors than those that are kept.
pub(crate) fn truncate(
    k: MatRef<f64>,
    gain: f64,
    rule: Rank,
    shape: (usize, usize),
    eps: f64,
) -> Result<(DenseSvd, usize)> {
    rule.validate(shape)?;
    let rule = if let Rank::Noise(deviation) = rule { Rank::Noise(deviation * gain) } else { rule };
    // Features that are always zero, such as masked cells, have no noise and must not count as clean directions.
    let live = |side: usize, lines: MatRef<f64>| {
        side - if side == lines.ncols() {
            lines.col_iter().filter(|line| line.iter().all(|x| *x == 0.0)).count()
        } else {
            0
        }
    };
    let counted =
        if let Rank::Count(_) = rule { shape } else { (live(shape.0, k.transpose()).max(1), live(shape.1, k).max(1)) };
    let choose = |sigma: &[f64]| rule.choose(&sigma[..sigma.len().min(counted.0).min(counted.1)], counted, eps);
    let partial = match rule {
        Rank::Count(count) => leading_triplets(k, count)?,
        // The values alone cost a third of the whole, and then few vectors are needed.
        _ if k.nrows().min(k.ncols()) > SMALL => {
            let sigma = singular_values(k)?;
            leading_triplets(k, choose(&sigma)?.max(1))?.map(|mut svd| {
                svd.sigma = sigma;
                svd
            })
        }
        _ => None,
    };
    let svd = partial.map_or_else(|| DenseSvd::of(k), Ok)?;
    let rank = choose(&svd.sigma)?;
    Ok((svd, rank))
}

/// The truncated SVD `A ≈ U diag(σ) Vᵀ` of an `m × n` matrix, in two passes over it and with no copy.
///
/// Every singular value is within a few `eps σ₁` of the truth, however many rows there are. In each
/// vector of the shorter side, the entry of largest size is positive.
#[derive(Clone, Debug)]
pub struct TruncatedSvd<T> {
    /// `m × r`, orthonormal.
    pub u: Matrix<T>,
    /// The `r` kept singular values, largest first.
    pub sigma: Vec<f64>,
    /// `n × r`, orthonormal.
    pub v: Matrix<T>,
    /// `‖A − U Σ Vᵀ‖ / ‖A‖`.
    pub error: f64,
    /// The singular values that were cut. A [`Rank::Count`] may leave them uncomputed.
    pub rest: Vec<f64>,
}

impl<T: Real> TruncatedSvd<T> {
    /// Decomposes `a`, such as a faer view or [`Snapshots`](crate::snapshots::Snapshots).
    pub fn of(a: &dyn Blocks, rank: Rank) -> Result<Self> {
        Self::with(a, rank, false)
    }

    /// If `quickly`, by the Gram matrix wherever that gives the kept values to nine digits.
    pub(crate) fn with(a: &dyn Blocks, rule: Rank, quickly: bool) -> Result<Self> {
        let (m, n) = a.shape();
        require::at_least("the shorter side of the data", m.min(n), 1)?;
        if m < n {
            let svd = Self::with(&Transposed(a), rule, quickly)
                .map_err(|error| if let Error::NonFinite { .. } = error { not_finite(a) } else { error })?;
            return Ok(Self { u: svd.v, v: svd.u, ..svd });
        }
        rule.validate((m, n))?;
        let quickly = quickly && Compressed::may_hurry(a);
        let Compressed { coordinates: k, scale, gain, .. } = Compressed::of(a, quickly)?;
        // The whole spectrum of a small factor is cheap, and worth seeing.
        let (svd, rank) = match rule {
            Rank::Count(_) if n <= SMALL && !quickly => {
                let svd = DenseSvd::of(k.view())?;
                rule.choose(&svd.sigma, (m, n), a.eps()).map(|rank| (svd, rank))?
            }
            _ => truncate(k.view(), gain, rule, (m, n), a.eps())?,
        };
        if quickly && !gram_resolves(&svd, k.norm(), rule, rank) {
            return Self::with(a, rule, false);
        }
        let mut v = with_signs(svd.v.view().subcols(0, rank).into());
        let kept = Matrix::of_product(Matrix::of_product(k.view(), v.view()).view(), v.t());
        let (error, right) = (if rank == 0 { 0.0 } else { kept.distance(&k) / k.norm() }, v.cast());
        v.combine_row(&svd.sigma[..rank], |v, sigma| v / sigma);
        let mut u = times(a, scale, v.view());
        // A V Σ⁻¹ is orthonormal only to eps σ₁ / σ_r, or its square after a Gram matrix.
        let amplified =
            (svd.sigma[0] / svd.sigma[rank.max(1) - 1]).powi(if quickly || a.eps() > f64::EPS { 2 } else { 1 });
        if rank > 0 && amplified * f64::EPS > 16.0 * T::EPS {
            let (r, _) = Triangular::quickly(&u.view())?.into_parts();
            divide_by_triangle(&mut u, &r);
        }
        let mut sigma = Vec::from_iter(svd.sigma.iter().map(|s| s * scale));
        Ok(Self { rest: sigma.split_off(rank), u, sigma, v: right, error })
    }
}

/// `U ← U R⁻¹` for a triangular `R`, in place and on all threads.
pub(super) fn divide_by_triangle<T: Real>(u: &mut Matrix<T>, r: &Matrix<f64>) {
    let mut inverse = Matrix::identity(r.rows(), r.rows());
    faer::linalg::triangular_solve::solve_upper_triangular_in_place(r.view(), inverse.view_mut(), faer::Par::Seq);
    u.view_mut().par_row_chunks_mut(256).for_each_init(<[Matrix<f64>; 2]>::default, |[slab, result], rows| {
        convert(rows.as_ref(), slab.resize(rows.nrows(), rows.ncols()).view_mut());
        convert(result.set_product(slab.view(), inverse.view()).view(), rows);
    });
}

/// Makes the entry of largest size in each column positive.
pub(crate) fn with_signs<T: Real>(mut vectors: Matrix<T>) -> Matrix<T> {
    let peak = |j| vectors.col(j).iter().fold(T::zero(), |peak, &x| if x.abs() > peak.abs() { x } else { peak });
    let signs = Vec::from_iter((0..vectors.cols()).map(|j| peak(j).signum()));
    vectors.combine_row(&signs, |x, sign| x * sign);
    vectors
}

/// The `count` leading right singular vectors of the `m × n` matrix `a`, as an `n × count` frame.
///
/// Where `a` has too low a rank, other orthonormal columns complete the frame. The entry of
/// largest size in each column is positive.
pub fn leading_right_vectors<T: Real>(a: &dyn Blocks, count: usize) -> Result<Matrix<T>> {
    let (m, n) = a.shape();
    require::up_to("the number of singular vectors", count, n, "the number of columns")?;
    let rule = Rank::Count(count.min(m));
    let known = if m < n {
        TruncatedSvd::<f64>::of(a, rule)?.v
    } else {
        // The left vectors are the long ones, and not needed.
        truncate(Compressed::of(a, false)?.coordinates.view(), 1.0, rule, (m, n), a.eps())?.0.v
    };
    let padded = Matrix::from_fn(n, count, |i, j| if j < known.cols() { known[(i, j)] } else { 0.0 });
    Ok(with_signs(orthonormalize(&padded)).cast())
}
