//! `darboux encode` and `darboux decode`.

use std::path::PathBuf;

use darboux::{
    Real,
    io::{self, Input, Series},
    symplectic::FieldAutoencoder,
};
use serde_json::json;

use crate::output::{Failure, Report, note};

#[derive(clap::Args)]
pub struct Apply {
    /// A model.safetensors that a fit has written
    model: PathBuf,
    /// The data file, with the samples along axis 0
    file: PathBuf,
    /// Where to write the result, one sample a row
    #[arg(long, value_name = "FILE.npy")]
    out: PathBuf,
    #[command(flatten)]
    input: Input,
}

impl Apply {
    fn read<T: Real>(&self) -> Result<(FieldAutoencoder<T>, Series<T>), Failure> {
        io::refuse_overwrite(&self.out, [&self.model, &self.file])?;
        let model = FieldAutoencoder::load(&self.model)?;
        let series = Input { usual_axis: Some(0), ..self.input.clone() }.read(&self.file)?;
        note(format!("read {series}"));
        Ok((model, series))
    }

    fn write<T: Real>(&self, shape: &[usize], values: &[T]) -> Result<Report, Failure> {
        io::write_npy(&self.out, shape, values)?;
        let features: usize = shape[1..].iter().product();
        Ok(Report::new(
            json!({"out": self.out.to_string_lossy(), "snapshots": shape[0], "features": features, "shape": shape}),
        ))
    }

    pub fn encode<T: Real>(self) -> Result<Report, Failure> {
        let (model, series) = self.read::<T>()?;
        let latent = model.encode(&series.into_fields()?)?;
        self.write(&latent.shape(), &latent.to_rows())
    }

    pub fn decode<T: Real>(self) -> Result<Report, Failure> {
        let (model, series) = self.read::<T>()?;
        let fields = model.decode(&series.to_rows()?)?;
        self.write(&fields.shape(), fields.as_slice())
    }
}
