//! From snapshots to a model.

use std::ops::Range;

use faer::c64;

use super::{
    Dmd,
    amplitudes::optimal,
    model::{Run, Spectrum},
    operator::{Modes, groups, modes, rotate},
};
use crate::{
    Error, Real, Result,
    error::require,
    linalg::{Blocks, Compressed, Matrix, Rank, TruncatedSvd, norm, times},
    snapshots::Snapshots,
};

/// How the operator and its modes are formed, from `X = [x_0 … x_{L−2}]` and `Y = [x_1 … x_{L−1}]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Method {
    /// With X ≈ UΣVᵀ, the eigenvectors w of Uᵀ Y V Σ⁻¹ give the modes Y V Σ⁻¹ w (Tu and others, 2014)
    #[default]
    Exact,
    /// The same eigenvalues, with the modes U w (Schmid, 2010)
    Projected,
    /// Fits the last snapshot by the others; gives L − 1 eigenvalues and takes no rank (Rowley and others, 2009)
    Companion,
}

/// The settings of [`Dmd::fit`]. A [`Rank`] converts to exact DMD of that rank.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub struct Settings {
    /// Exact DMD by default.
    pub method: Method,
    /// Chosen from the spectrum by default.
    pub rank: Rank,
    /// Later snapshots that are stacked under each one; 0. Standing waves need them, as do more
    /// frequencies than features (Arbabi and Mezić, SIAM J. Appl. Dyn. Syst. 16, 2017).
    pub delays: usize,
}

impl From<Rank> for Settings {
    fn from(rank: Rank) -> Self {
        Self { rank, ..Self::default() }
    }
}

impl<T: Real> Dmd<T> {
    /// Fits one operator to the pairs of all runs, and amplitudes to each run.
    ///
    /// Large data in `f64` go through their Gram matrix where its rounding is shown to be below `10⁻⁹`
    /// of every kept `σ²`. All others take the factorisation of [`Triangular`](crate::linalg::Triangular).
    pub fn fit(snapshots: &Snapshots<T>, settings: impl Into<Settings>) -> Result<Self> {
        let (settings, runs, features) = (settings.into(), snapshots.runs(), snapshots.features());
        if snapshots.mean().is_some() {
            return Err(Error::Centred);
        }
        require::at_least("the number of features", features, 1)?;
        let shortest = runs.iter().map(Range::len).min().unwrap_or(0);
        require::at_least("the number of snapshots in a run", shortest, 2)?;
        require::at_most(
            "the number of delays",
            settings.delays,
            shortest - 2,
            "two less than the snapshots in a run",
        )?;
        let copies = settings.delays + 1;
        settings.rank.validate((copies * features, snapshots.count() - copies * runs.len()))?;

        let mut hurried = settings.method != Method::Companion && Compressed::may_hurry(snapshots);
        let (data, mut modes) = loop {
            let data = Compressed::of(snapshots, hurried)?;
            match modes(&data, &runs, features, T::EPS, settings, hurried)? {
                Some(modes) => break (data, modes),
                None => hurried = false,
            }
        };
        modes.normalise(&data.coordinates);
        let fit = |run: &Range<usize>| {
            optimal(
                &modes.eigenvalues,
                &modes.coordinates,
                data.coordinates.view().subcols(run.start, run.len()),
                copies,
            )
        };
        let (amplitudes, misfits): (Vec<_>, Vec<_>) = runs.iter().map(fit).collect::<Result<_>>()?;

        let order = by_energy(&modes.eigenvalues, &amplitudes, &runs);
        let columns = |matrix: &Matrix<f64>| Matrix::from_fn(matrix.rows(), order.len(), |i, j| matrix[(i, order[j])]);
        let basis = if data.rotated {
            times(snapshots, data.scale, columns(&modes.weights).view())
        } else {
            columns(&modes.coordinates).cast()
        };
        let (start, dt) = snapshots.times();
        let run = |(run, b): (&Range<usize>, &Vec<c64>)| Run {
            count: run.len(),
            anchored: order.iter().map(|&j| b[j] * data.scale).collect(),
        };
        let spectrum = Spectrum {
            settings,
            eigenvalues: order.iter().map(|&j| modes.eigenvalues[j]).collect(),
            residuals: order.iter().map(|&j| modes.residuals[j]).collect(),
            runs: runs.iter().zip(&amplitudes).map(run).collect(),
            reconstruction_error: norm(&misfits) / data.coordinates.norm(),
            start,
            dt,
            shape: vec![features],
        };
        let basis = snapshots.unweighted(basis).unless_overflowed("a mode")?;
        Ok(Self { spectrum, basis })
    }
}

impl Modes {
    /// Gives each mode the norm 1, and the phase at which its inner product with the first snapshot is positive.
    fn normalise(&mut self, snapshots: &Matrix<f64>) {
        let along = Matrix::of_product(self.coordinates.t(), snapshots.view().subcols(0, 1));
        for group in groups(&self.eigenvalues) {
            let size = norm(self.coordinates.columns(group.clone()));
            let phase =
                c64::new(along[(group.start, 0)], if group.len() == 2 { -along[(group.start + 1, 0)] } else { 0.0 });
            let factor = c64::from_polar(if size.is_normal() { size.recip() } else { 0.0 }, phase.arg());
            rotate(&mut self.coordinates, group.clone(), factor);
            rotate(&mut self.weights, group, factor);
        }
    }
}

/// The modes by falling `Σ_t |b λᵗ|²` over all runs, with pairs kept together.
fn by_energy(eigenvalues: &[c64], amplitudes: &[Vec<c64>], runs: &[Range<usize>]) -> Vec<usize> {
    let energy = |j: usize| -> f64 {
        let decay = -eigenvalues[j].norm_sqr().ln().abs().max(1e-300);
        let duration = |run: &Range<usize>| (decay * run.len() as f64).exp_m1() / decay.exp_m1();
        amplitudes.iter().zip(runs).map(|(b, run)| b[j].norm_sqr() * duration(run)).sum()
    };
    let mut groups = Vec::from_iter(groups(eigenvalues).map(|group| (group.len() as f64 * energy(group.start), group)));
    groups.sort_by(|a, b| b.0.total_cmp(&a.0));
    groups.into_iter().flat_map(|(_, group)| group).collect()
}

/// For a `model` that explains its snapshots badly: a number of delays with which DMD has less than a
/// quarter of its error, and that error. It tries up to 32 delays on up to 16 leading directions.
pub fn suggest_delays<T: Real>(snapshots: &Snapshots<T>, model: &Dmd<T>) -> Result<Option<(usize, f64)>> {
    let (goal, runs) = (model.reconstruction_error() / 4.0, snapshots.runs());
    let svd = TruncatedSvd::<T>::of(snapshots, Rank::Count(16.min(snapshots.shape().0).min(snapshots.count())))?;
    if svd.error >= goal {
        return Ok(None);
    }
    let mut scores = svd.v;
    scores
        .combine_row(&Vec::from_iter(svd.sigma.iter().map(|sigma| T::of(sigma / svd.sigma[0]))), |v, sigma| v * sigma);
    let reduced = Snapshots::from_runs(runs.iter().map(|run| scores.t().subcols(run.start, run.len())).collect())?;
    // With more delays than this, any short record can be fitted.
    let most = runs.iter().map(Range::len).min().unwrap_or(0) / 4;
    for delays in [1, 2, 4, 8, 16, 32].into_iter().filter(|&delays| delays > model.settings().delays && delays <= most)
    {
        let fit = Dmd::fit(&reduced, Settings { delays, ..Settings::default() })?;
        let error = fit.reconstruction_error().hypot(svd.error);
        if error < goal && 2 * fit.rank() < snapshots.count() {
            return Ok(Some((delays, error)));
        }
    }
    Ok(None)
}
