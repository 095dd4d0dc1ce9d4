//! `darboux forecast`.

use std::path::PathBuf;

use darboux::{
    Real,
    dmd::Dmd,
    io::{self, Input},
    snapshots::Snapshots,
};

use crate::output::{Failure, Report, note, written};

#[derive(clap::Args)]
pub struct Forecast {
    /// A model.safetensors that a fit has written
    model: PathBuf,
    /// Snapshots to go on from; by default, those that the model was fitted to
    file: Option<PathBuf>,
    /// The number of states
    #[arg(long, value_name = "N")]
    steps: usize,
    /// Where to write them, time first
    #[arg(long, value_name = "FILE.npy")]
    out: PathBuf,
    #[command(flatten)]
    input: Input,
}

impl Forecast {
    pub fn run<T: Real>(self) -> Result<Report, Failure> {
        io::refuse_overwrite(&self.out, self.file.iter().chain([&self.model]))?;
        let (model, mask) = Dmd::<T>::load_masked(&self.model)?;
        let states = match &self.file {
            None => model.forecast(self.steps)?,
            Some(file) => {
                let series = Input { sample_shape: Some(mask.shape().into()), ..self.input }.read::<T>(file)?;
                note(format!("read {series}"));
                series.require_mask(&mask, "the model")?;
                model.forecast_from(&Snapshots::time_in_columns(series.view()), self.steps)?
            }
        };
        written(&self.out, &[&[self.steps], mask.shape()].concat(), &mask.restore(states.as_slice(), T::nan()))
    }
}
