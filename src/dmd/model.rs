//! A fitted decomposition.

use std::f64::consts::TAU;

use faer::c64;

use super::{
    Settings,
    amplitudes::{anchor, optimal, power, real_form},
    operator::groups,
};
use crate::{
    Real, Result,
    error::require,
    linalg::{Compressed, Matrix, Stack, Transposed, times},
    snapshots::Snapshots,
};

/// The most numbers in a reconstruction or a forecast.
const MAX_OUTPUT: usize = 1 << 31;

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Run {
    pub count: usize,
    /// Each amplitude at its [`anchor`].
    pub anchored: Vec<c64>,
}

/// All of a model but its large arrays.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Spectrum {
    pub settings: Settings,
    pub eigenvalues: Vec<c64>,
    pub residuals: Vec<f64>,
    pub runs: Vec<Run>,
    pub reconstruction_error: f64,
    pub start: f64,
    pub dt: f64,
    pub shape: Vec<usize>,
}

/// The decomposition `x(t) ≈ Σ_j b_j φ_j λ_j^((t − t₀) / Δt)` of real snapshots; see [`Dmd::fit`].
///
/// Modes are ordered by their energy over the record, largest first. Conjugate pairs are adjacent,
/// the positive frequency first. Each mode has norm 1, in the weights of the snapshots if they have any.
#[derive(Clone, Debug, PartialEq)]
pub struct Dmd<T> {
    pub(crate) spectrum: Spectrum,
    pub(crate) basis: Matrix<T>,
}

impl<T: Real> Dmd<T> {
    /// Whether a model that was read from a file is one that a fit could have made.
    #[cfg(feature = "io")]
    pub(crate) fn is_consistent(&self) -> bool {
        let Spectrum { settings, eigenvalues, residuals, runs, dt, shape, .. } = &self.spectrum;
        let [features, rank] = self.basis.shape();
        let paired = |group: &std::ops::Range<usize>| {
            group.len() == 1 || eigenvalues.get(group.start + 1) == Some(&eigenvalues[group.start].conj())
        };
        groups(eigenvalues).filter(paired).flatten().eq(0..rank)
            && [eigenvalues.len(), residuals.len()] == [rank; 2]
            && features * rank * runs.len() > 0
            && runs.iter().all(|run| run.count > settings.delays && run.anchored.len() == rank)
            && shape.iter().fold(1, |size, side| side.saturating_mul(size)) == features
            && *dt > 0.0
    }

    /// The settings of the fit.
    pub fn settings(&self) -> Settings {
        self.spectrum.settings
    }

    /// The number of modes.
    pub fn rank(&self) -> usize {
        self.basis.cols()
    }

    /// The `λ_j`: the factor of each mode in one step.
    pub fn eigenvalues(&self) -> &[c64] {
        &self.spectrum.eigenvalues
    }

    /// `arg λ / (2π Δt)`, in cycles per unit time.
    pub fn frequencies(&self) -> Vec<f64> {
        self.eigenvalues().iter().map(|lambda| lambda.arg() / (TAU * self.spectrum.dt)).collect()
    }

    /// `ln |λ| / Δt`; minus infinity for `λ = 0`.
    pub fn growth_rates(&self) -> Vec<f64> {
        self.eigenvalues().iter().map(|lambda| lambda.norm().ln() / self.spectrum.dt).collect()
    }

    /// For each run, the `b_j` that fit all its snapshots best.
    pub fn amplitudes(&self) -> Vec<Vec<c64>> {
        let at_start = |run: &Run| {
            Vec::from_iter(
                self.eigenvalues()
                    .iter()
                    .zip(&run.anchored)
                    .map(|(&lambda, b)| b * power(lambda, -anchor(lambda, run.count))),
            )
        };
        self.spectrum.runs.iter().map(at_start).collect()
    }

    /// `‖A u − λ u‖` for each projected mode `u`, where `A` is known from the data (Drmač, Mezić and Mohr,
    /// SIAM J. Sci. Comput. 40, 2018). It shows what truncation has lost, and so is 0 if the modes span all features.
    pub fn residuals(&self) -> &[f64] {
        &self.spectrum.residuals
    }

    /// `‖reconstruction − snapshots‖ / ‖snapshots‖` over all runs, after any weighting.
    pub fn reconstruction_error(&self) -> f64 {
        self.spectrum.reconstruction_error
    }

    /// The modes in real form, `features × rank`: the two columns of a conjugate pair hold the real and
    /// the imaginary part of its first mode.
    pub fn basis(&self) -> &Matrix<T> {
        &self.basis
    }

    /// Mode `j`, or None if `j` is not below the rank.
    pub fn mode(&self, j: usize) -> Option<Vec<c64>> {
        let imaginary = self.eigenvalues().get(j)?.im;
        let (first, sign) = (j - usize::from(imaginary < 0.0), if imaginary == 0.0 { 0.0 } else { imaginary.signum() });
        let parts = self.basis.col(first).iter().zip(self.basis.col(first + usize::from(imaginary != 0.0)));
        Some(parts.map(|(re, im)| c64::new(re.wide(), sign * im.wide())).collect())
    }

    /// The shape of one snapshot: a vector, unless [`with_shape`](Self::with_shape) has said otherwise.
    pub fn shape(&self) -> &[usize] {
        &self.spectrum.shape
    }

    /// Records the shape of a snapshot, which is saved with the model.
    pub fn with_shape(mut self, shape: &[usize]) -> Result<Self> {
        require::size(
            "the size of the shape",
            shape.iter().fold(1, |size, side| side.saturating_mul(size)),
            self.basis.rows(),
        )?;
        self.spectrum.shape = shape.into();
        Ok(self)
    }

    /// The states of one `run` at any `times`, as `features × times`.
    pub fn reconstruct(&self, run: usize, times: &[f64]) -> Result<Matrix<T>> {
        require::at_most("the index of the run", run, self.spectrum.runs.len() - 1, "the last one")?;
        require::finite("the times", times, &[times.len()])?;
        self.states(&self.spectrum.runs[run], times.len(), |i| {
            let steps = (times[i] - self.spectrum.start) / self.spectrum.dt;
            if (steps - steps.round()).abs() < 1e-9 { steps.round() } else { steps }
        })
    }

    /// The `steps` states that follow the last run, as `features × steps`.
    pub fn forecast(&self, steps: usize) -> Result<Matrix<T>> {
        let run = &self.spectrum.runs[self.spectrum.runs.len() - 1];
        self.states(run, steps, |i| run.count as f64 + i as f64)
    }

    /// The `steps` states `A x, A² x, …` that follow the last snapshot `x` of `recent`. A model with delays
    /// uses that many snapshots more.
    pub fn forecast_from(&self, recent: &Snapshots<T>, steps: usize) -> Result<Matrix<T>> {
        let (count, given) = (self.settings().delays + 1, recent.last_run());
        require::size("the number of features", given.nrows(), self.basis.rows())?;
        require::at_least("the number of snapshots to start from", given.ncols(), count)?;
        let mut states = Matrix::from(given.subcols(given.ncols() - count, count));
        states.require_finite("the last snapshots (feature, snapshot)")?;

        let size = T::largest(states.as_slice()).max(T::min_positive_value());
        states.scale(size.recip());
        let both = Compressed::of(&Transposed(&Stack::new(vec![self.basis.t(), states.t()])), false)?;
        let (modes, states) = both.coordinates.view().split_at_col(self.rank());
        let anchored =
            optimal(self.eigenvalues(), &modes.into(), states, count)?.0.iter().map(|b| b * size.wide()).collect();
        self.states(&Run { count, anchored }, steps, |i| (count + i) as f64)
    }

    /// `count` states, the `i`-th of them `step(i)` steps after the first snapshot of `run`.
    fn states(&self, run: &Run, count: usize, step: impl Fn(usize) -> f64) -> Result<Matrix<T>> {
        let most = MAX_OUTPUT / self.basis.rows().max(self.rank());
        require::at_most("the number of states", count, most, "for 2³¹ numbers in all")?;
        let mut weights = Matrix::zeros(self.rank(), count);
        for i in 0..count {
            for group in groups(self.eigenvalues()) {
                let (lambda, b) = (self.eigenvalues()[group.start], run.anchored[group.start]);
                real_form(b * power(lambda, step(i) - anchor(lambda, run.count)), &mut weights.col_mut(i)[group]);
            }
        }
        times(&self.basis.view(), 1.0, weights.view()).unless_overflowed("the state of a growing mode")
    }
}
