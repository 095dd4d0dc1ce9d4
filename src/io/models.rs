//! Saving and loading parameters, training runs and fitted models.

use std::path::Path;

use super::{
    Mask, Result,
    archive::{Archive, Draft},
};
use crate::{
    Error, Real,
    dmd::{Dmd, Spectrum},
    error::require,
    nn::Params,
    optim::{Trainer, Training},
    symplectic::FieldAutoencoder,
};

/// What a saved file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// Parameters alone, from [`save_params`].
    Parameters,
    /// Parameters and the state of their training, from [`save_training`].
    Training,
    /// A [`FieldAutoencoder`].
    Autoencoder,
    /// A [`Dmd`].
    Dmd,
    /// A pipeline of transforms.
    Pipeline,
}

impl ModelKind {
    /// The name in the file's metadata.
    pub fn name(self) -> &'static str {
        match self {
            Self::Parameters => "parameters",
            Self::Training => "training",
            Self::Autoencoder => "autoencoder",
            Self::Dmd => "dmd",
            Self::Pipeline => "pipeline",
        }
    }
}

/// What the file at `path` holds.
pub fn model_kind(path: impl AsRef<Path>) -> Result<ModelKind> {
    let archive = Archive::open(path.as_ref())?;
    let (name, kinds) = (
        archive.text("kind")?,
        [ModelKind::Parameters, ModelKind::Training, ModelKind::Autoencoder, ModelKind::Dmd, ModelKind::Pipeline],
    );
    kinds
        .into_iter()
        .find(|kind| kind.name() == name)
        .ok_or_else(|| archive.damaged(format!("its kind {name:?} is unknown")))
}

fn draft<T: Real>(kind: ModelKind, params: &Params<T>) -> Result<Draft> {
    let mut draft = Draft::new(kind.name(), &params.architecture());
    put(&mut draft, "", params).map(|()| draft)
}

fn put<T: Real>(draft: &mut Draft, prefix: &str, params: &Params<T>) -> Result<()> {
    for (leaf, value) in params.leaves().iter().zip(params.values()) {
        value.require_finite(&format!("the parameter `{}`", leaf.name))?;
        draft.matrix(format!("{prefix}{}", leaf.name), value);
    }
    Ok(())
}

/// The saved counterparts of the parameters `like`.
fn take<T: Real>(archive: &Archive, prefix: &str, like: &Params<T>) -> Result<Params<T>> {
    let (found, expected) = (archive.text("architecture")?, like.architecture());
    if found != expected {
        return Err(Error::Architecture { expected, found: found.into() }.into());
    }
    let mut params = like.clone();
    for (i, leaf) in like.leaves().iter().enumerate() {
        let (value, exact) = archive.matrix(&format!("{prefix}{}", leaf.name))?;
        require::shape(&format!("the saved `{}`", leaf.name), &value.shape(), &leaf.shape)?;
        if exact {
            params.values_mut()[i] = value;
        } else {
            params.set(&leaf.name, value)?;
        }
    }
    Ok(params)
}

/// Saves parameters as safetensors: each under its name, with the architecture in the metadata.
pub fn save_params<T: Real>(path: impl AsRef<Path>, params: &Params<T>) -> Result<()> {
    draft(ModelKind::Parameters, params)?.save(path.as_ref())
}

/// Replaces `params` by those in a file of the same architecture, saved in either precision.
/// After an error they are unchanged.
pub fn load_params<T: Real>(path: impl AsRef<Path>, params: &mut Params<T>) -> Result<()> {
    *params = take(&Archive::open(path.as_ref())?, "", params)?;
    Ok(())
}

/// Saves parameters together with all that their training needs to go on.
pub fn save_training<T: Real>(path: impl AsRef<Path>, params: &Params<T>, trainer: &Trainer<T>) -> Result<()> {
    params.require_like(&trainer.best)?;
    let mut draft = draft(ModelKind::Training, params)?;
    draft.setting("settings", &trainer.settings);
    draft.setting("steps", &trainer.steps());
    draft.setting("best_loss", &Some(trainer.best_loss).filter(|loss| loss.is_finite()));
    put(&mut draft, "best/", &trainer.best)?;
    for (leaf, state) in params.leaves().iter().zip(&trainer.optimizer.state) {
        state.iter().enumerate().for_each(|(i, matrix)| draft.matrix(format!("optimizer/{}/{i}", leaf.name), matrix));
    }
    draft.save(path.as_ref())
}

/// Replaces `params` by the saved ones, and returns their trainer. In the same precision, the run
/// goes on exactly as if it had never stopped.
pub fn load_training<T: Real>(path: impl AsRef<Path>, params: &mut Params<T>) -> Result<Trainer<T>> {
    let archive = Archive::open(path.as_ref())?;
    archive.require_kind(ModelKind::Training.name())?;
    let loaded = take(&archive, "", params)?;
    let mut trainer = Trainer::new(archive.setting::<Training>("settings")?, &loaded)?;
    trainer.optimizer.steps = archive.setting::<usize>("steps")?.min(usize::MAX / 2);
    trainer.best_loss = archive.setting::<Option<f64>>("best_loss")?.unwrap_or(f64::INFINITY);
    trainer.best = take(&archive, "best/", params)?;
    for (leaf, state) in params.leaves().iter().zip(&mut trainer.optimizer.state) {
        for (i, matrix) in state.iter_mut().enumerate() {
            let name = format!("optimizer/{}/{i}", leaf.name);
            let (saved, _) = archive.matrix(&name)?;
            require::shape(&format!("the saved `{name}`"), &saved.shape(), &matrix.shape())?;
            *matrix = saved;
        }
    }
    *params = loaded;
    Ok(trainer)
}

impl<T: Real> FieldAutoencoder<T> {
    /// Saves the model as safetensors.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut draft = draft(ModelKind::Autoencoder, &self.params)?;
        draft.setting("settings", &self.settings());
        draft.save(path.as_ref())
    }

    /// Loads a model that was saved in either precision.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let archive = Archive::open(path.as_ref())?;
        archive.require_kind(ModelKind::Autoencoder.name())?;
        let mut model =
            Self::new(archive.setting("settings")?, archive.matrix("background")?.0, 0, Some(archive.capacity()))?;
        model.params = take(&archive, "", &model.params)?;
        Ok(model)
    }
}

impl<T: Real> Dmd<T> {
    /// Saves the model as safetensors.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_masked(path, &Mask::whole(self.shape()))
    }

    /// The same for a model of the features that `mask` keeps, which is saved with it.
    pub fn save_masked(&self, path: impl AsRef<Path>, mask: &Mask) -> Result<()> {
        require::size("the number of features that the mask keeps", mask.kept(), self.basis.rows())?;
        let mut draft =
            Draft::new(ModelKind::Dmd.name(), &format!("{:?} DMD of rank {}", self.settings().method, self.rank()));
        draft.setting("spectrum", &self.spectrum);
        if *mask != Mask::whole(self.shape()) {
            draft.setting("mask", mask);
        }
        draft.matrix("basis".into(), &self.basis);
        draft.save(path.as_ref())
    }

    /// Loads a model that was saved in either precision. If it was saved with a mask, its modes and states
    /// hold the kept features only; see [`load_masked`](Self::load_masked).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::load_masked(path)?.0)
    }

    /// Loads a model, and the mask that turns its modes and states into whole snapshots.
    pub fn load_masked(path: impl AsRef<Path>) -> Result<(Self, Mask)> {
        let archive = Archive::open(path.as_ref())?;
        archive.require_kind(ModelKind::Dmd.name())?;
        let model = Self { spectrum: archive.setting::<Spectrum>("spectrum")?, basis: archive.matrix("basis")?.0 };
        let mask = if archive.text("mask").is_ok() { archive.setting("mask")? } else { Mask::whole(model.shape()) };
        let fits = model.is_consistent() && mask.is_consistent(model.basis.rows());
        if fits { Ok((model, mask)) } else { Err(archive.damaged("its parts do not fit together")) }
    }
}
