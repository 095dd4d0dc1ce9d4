//! A grid frontend on a weight-tied core, fitted to one array of fields.

use std::ops::ControlFlow;

use super::{Charbonnier, Core, GridFrontend, MultiModal, Only, Single, WeightTied};
use crate::{
    Error, Real, Result,
    error::require,
    linalg::{Matrix, norm},
    nn::{Params, Space},
    optim::{History, Progress, Trainer, Training},
    seeded,
    snapshots::{Fields, Samples},
};

/// How often in a run the errors are measured on all snapshots.
const CHECKPOINTS: usize = 25;

/// The field `f₀` that is taken off before encoding and added after decoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Background {
    /// The mean of the snapshots.
    #[default]
    Mean,
    /// Zero.
    None,
}

/// The architecture of a [`FieldAutoencoder`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub struct FieldSettings {
    /// `[mx, mv]`, at most `[Nx, Nv / 2]`.
    pub modes: [usize; 2],
    /// `2n`: even, and at most `2 mx mv`.
    pub latent: usize,
    /// The core's layers.
    pub core: WeightTied,
}

/// How far reconstructions `F̂_b` are from snapshots `F_b`. An error of zero over a norm of zero counts as 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FieldErrors {
    /// `max_b ‖F̂_b − F_b‖ / ‖F_b‖` over the snapshots that are not zero. A large background flatters it.
    pub projection: f64,
    /// `‖F̂ − F‖ / ‖F − f₀‖` over all snapshots.
    pub fluctuation: f64,
}

/// The record of [`FieldAutoencoder::train`].
#[derive(Clone, Debug)]
pub struct FieldFit {
    /// The errors before training.
    pub before: FieldErrors,
    /// The errors of the parameters that were kept. Neither is above its value before.
    pub after: FieldErrors,
    /// The step after which those parameters were reached; 0 if none was better than the start.
    pub kept_step: usize,
    /// The losses, and why the run ended.
    pub history: History,
}

/// A symplectic autoencoder for snapshots `F = f₀ + δF` on a grid, with its parameters.
///
/// ```
/// use darboux::{problems::Waves, symplectic::*};
///
/// let fields = Waves::<f32>::new(8, 16, 2, &mut darboux::seeded(1))?.snapshots()?;
/// let settings = FieldSettings { modes: [2, 2], latent: 4, core: WeightTied::default() };
/// let model = FieldAutoencoder::fit(&fields, settings, Background::Mean, 0)?;
/// assert!(model.errors(&fields)?.projection < 0.01);
/// assert_eq!(model.encode(&fields)?.shape(), [8, 4]);
/// # Ok::<(), darboux::Error>(())
/// ```
pub struct FieldAutoencoder<T> {
    settings: FieldSettings,
    network: MultiModal<T, Single<GridFrontend>>,
    /// The network's, and then `background`.
    pub(crate) params: Params<T>,
}

impl<T: Real> FieldAutoencoder<T> {
    /// Random parameters around the `Nx × Nv` field `background`. A file has room for only so many.
    pub(crate) fn new(settings: FieldSettings, background: Matrix<T>, seed: u64, room: Option<usize>) -> Result<Self> {
        let [mx, mv] = settings.modes;
        let frontend = GridFrontend::new(background.rows(), background.cols(), mx, mv)?;
        require::at_least("the latent dimension", settings.latent, 2)?;
        require::even("the latent dimension", settings.latent)?;
        require::at_most("the latent dimension", settings.latent, 2 * mx * mv, "twice the product of the modes")?;
        let network =
            MultiModal::new(Single(frontend), Core::weight_tied(mx * mv, settings.latent / 2, settings.core)?)?;
        let count = network.parameter_count();
        require::at_most("the number of parameters", count, room.unwrap_or(count), "what the file holds")?;
        let mut params = network.init(&mut seeded(seed))?;
        params.insert("background", Space::Fixed, background)?;
        Ok(Self { settings, network, params })
    }

    /// Stage I: the best linear model that singular value decompositions give, with no training.
    pub fn fit(fields: &Fields<T>, settings: FieldSettings, background: Background, seed: u64) -> Result<Self> {
        let background = match background {
            Background::Mean => fields.mean().field(0).into(),
            Background::None => Matrix::zeros(fields.shape()[1], fields.shape()[2]),
        };
        let mut model = Self::new(settings, background, seed, None)?;
        let fluctuations = model.shift(fields, -1.0)?;
        let (varying, whole) = (norm(&fluctuations.norms()), norm(&fields.norms()));
        if varying <= 100.0 * T::EPS * whole && whole.is_finite() {
            return Err(Error::Unresolved {
                ratio: if whole > 0.0 { varying / whole } else { 0.0 },
                precision: T::NAME,
            });
        }
        model.network.fit_subspaces(Only, &mut model.params, &fluctuations)?;
        // The inner layers cancel in the reconstruction, but would bend the latent states at random.
        let (leaves, values) = model.params.split_mut();
        leaves
            .iter()
            .zip(values)
            .filter(|(leaf, _)| leaf.name.ends_with(".a"))
            .for_each(|(_, a)| a.as_mut_slice().fill(T::zero()));
        Ok(model)
    }

    /// Stage II: trains on the Charbonnier loss. It measures both errors at 25 checkpoints, and keeps
    /// the one of lowest fluctuation error among those that are no worse than the start in either.
    pub fn train(
        &mut self,
        fields: &Fields<T>,
        training: impl Into<Training>,
        steps: usize,
        mut report: impl FnMut(Progress<T>) -> ControlFlow<()> + Send,
    ) -> Result<FieldFit> {
        let (fluctuations, norms) = (self.shift(fields, -1.0)?, fields.norms());
        let measure = |params: &Params<T>| self.measure(params, &fluctuations, &norms);
        let before = measure(&self.params)?;
        let (mut params, mut best) = (self.params.clone(), self.params.clone());
        let (mut after, mut kept_step) = (before, 0);
        let mut program = Charbonnier::default().on(self.network.observe(Only, &fluctuations)).compile(&params)?;
        let history = Trainer::new(training, &params)?.run(&mut params, &mut program, steps, |progress| {
            let (step, params) = (progress.step, progress.params);
            let flow = report(progress);
            if (step.is_multiple_of(steps.div_ceil(CHECKPOINTS)) || step == steps || flow.is_break())
                && let Ok(errors) = measure(params)
                && errors.projection <= before.projection
                && errors.fluctuation < after.fluctuation
            {
                best.assign(params);
                (after, kept_step) = (errors, step);
            }
            flow
        })?;
        drop(program);
        self.params = best;
        Ok(FieldFit { before, after, kept_step, history })
    }

    /// The errors of this model on `fields`.
    pub fn errors(&self, fields: &Fields<T>) -> Result<FieldErrors> {
        self.measure(&self.params, &self.shift(fields, -1.0)?, &fields.norms())
    }

    fn measure(&self, params: &Params<T>, fluctuations: &Fields<T>, norms: &[f64]) -> Result<FieldErrors> {
        let errors = self.network.errors(Only, params, fluctuations)?;
        let ratios = errors.iter().zip(norms).filter(|(_, norm)| **norm > 0.0).map(|(error, norm)| error / norm);
        let size = norm(&fluctuations.norms());
        let fluctuation = if size > 0.0 { norm(&errors) / size } else { 0.0 };
        Ok(FieldErrors { projection: ratios.fold(0.0, f64::max), fluctuation })
    }

    /// The latent state of each field, `B × 2n`.
    pub fn encode(&self, fields: &Fields<T>) -> Result<Matrix<T>> {
        self.network.encode(Only, &self.params, &self.shift(fields, -1.0)?)
    }

    /// The fields that the rows of `latent` stand for, background included.
    pub fn decode(&self, latent: &Matrix<T>) -> Result<Fields<T>> {
        self.shift(&self.network.decode(Only, &self.params, latent)?, 1.0)
    }

    /// The architecture.
    pub fn settings(&self) -> FieldSettings {
        self.settings
    }

    /// The network, which sees `F − f₀`.
    pub fn network(&self) -> &MultiModal<T, Single<GridFrontend>> {
        &self.network
    }

    /// The network's parameters, and `f₀` under the name `background`.
    pub fn params(&self) -> &Params<T> {
        &self.params
    }

    fn shift(&self, fields: &Fields<T>, factor: f64) -> Result<Fields<T>> {
        let background = &self.params["background"];
        fields.shifted(factor, &Fields::new([1, background.rows(), background.cols()], background.to_rows())?)
    }
}
