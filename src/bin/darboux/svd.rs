//! `darboux svd`.

use std::{path::PathBuf, time::Instant};

use darboux::{
    Real, io,
    linalg::TruncatedSvd,
    plot::{self, Chart},
    transform::Pipeline,
};
use serde_json::json;

use crate::{
    data::{Data, Truncation},
    output::{Failure, Report, draw, planned},
};

#[derive(clap::Args)]
pub struct Svd {
    #[command(flatten)]
    truncation: Truncation,
    /// Take off the mean snapshot first
    #[arg(long)]
    center: bool,
    /// A folder for model.safetensors, the singular values, the modes, their coefficients, and figures
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    data: Data,
}

impl Svd {
    pub fn run<T: Real>(self) -> Result<Report, Failure> {
        let names =
            ["model.safetensors", "singular_values.npy", "modes.npy", "coefficients.npy", "spectrum.png", "modes.png"];
        let files = planned(self.out.as_deref(), names, &self.data.paths())?;
        let data = self.data.read::<T>()?;
        let start = Instant::now();
        let snapshots = if self.center { data.samples()?.centred() } else { data.samples()? };
        let svd = TruncatedSvd::<T>::of(&snapshots, self.truncation.rule())?;
        let TruncatedSvd { u, sigma, v, error, rest } = &svd;
        let (seconds, rank) = (start.elapsed().as_secs_f64(), sigma.len());
        self.truncation.explain(rank, snapshots.count().min(snapshots.features()));

        if let Some([model_file, values_file, modes_file, coefficients_file, spectrum, pictures]) = files {
            Pipeline::of_svd(svd.clone(), &snapshots)?.save_masked(model_file, data.mask())?;
            let (modes, mut coefficients) = (snapshots.unweighted(u.clone()), v.cast::<f64>());
            coefficients.combine_row(sigma, |v, sigma| v * sigma);
            io::write_npy(values_file, &[rank], sigma)?;
            io::write_npy(
                modes_file,
                &[&[rank], data.shape()].concat(),
                &data.mask().restore(modes.as_slice(), T::nan()),
            )?;
            io::write_npy(coefficients_file, &coefficients.shape(), &coefficients.to_rows())?;
            let points =
                |first: usize, values: &[f64]| Vec::from_iter((first..).map(|j| j as f64).zip(values.iter().copied()));
            let chart = Chart::new("Singular values", "index", "σ").logarithmic().points("kept", points(0, sigma));
            draw(&spectrum, &[chart.points("cut", points(rank, rest)).into()], 1)?;
            let picture =
                |j| plot::field(&format!("Mode {j}"), &data.mask().restore(modes.col(j), T::nan()), data.shape());
            draw(&pictures, &Vec::from_iter((0..rank.min(6)).map(picture)), 3)?;
        }
        let rows = sigma.iter().enumerate().map(|(j, sigma)| [json!(j), json!(sigma)]);
        let object = json!({
            "snapshots": snapshots.count(),
            "features": snapshots.features(),
            "rank": rank,
            "singular_values": sigma,
            "reconstruction_error": error,
            "seconds": seconds,
        });
        Ok(Report::new(object).with_table(["index", "singular value"], rows))
    }
}
