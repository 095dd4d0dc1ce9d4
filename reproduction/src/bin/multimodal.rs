//! Reproduces the three stages of the multi-modal symplectic autoencoder.

use std::process::ExitCode;

use clap::Parser;
use darboux::{
    Real,
    optim::Composite,
    plot::{Chart, Heatmap, Panel},
};
use reproduction::{
    harness::{self, Flags, Report, Result, Study},
    multimodal::{END_TIME, Experiment, Size},
};

/// Fits, trains and integrates a multi-modal symplectic autoencoder, and checks each stage's claims.
#[derive(Parser)]
struct Multimodal {
    /// The size of the problem
    #[arg(long, value_enum, default_value = "full")]
    size: Size,
    #[command(flatten)]
    flags: Flags,
}

/// Enough steps of Stage III to hide the cost of starting.
const TIMED_STEPS: usize = 2000;

impl Study for Multimodal {
    fn run<T: Real>(&self, report: &mut Report) -> Result {
        let experiment = Experiment::<T>::new(self.size, self.flags.seed)?;
        let loss = experiment.loss();
        let (params, history) = experiment.trained(&loss, Composite::default())?;
        report.claims(experiment.claims(&params)?);
        if self.size != Size::Large {
            report.claims(experiment.controls(&params)?);
        }

        report.timing("stage2_step", experiment.steps, || {
            Ok(experiment.trained(&loss, Composite::default()).map(drop)?)
        })?;
        let (mut system, start) = experiment.reduced(&params)?;
        report.timing("stage3_step", TIMED_STEPS, || {
            Ok(system.integrate(&start, END_TIME / 20.0, TIMED_STEPS).map(drop)?)
        })?;

        let losses = history.losses.iter().enumerate().map(|(step, &loss)| (step as f64, loss));
        let chart = Chart::new("Stage II: loss of all three modalities", "step", "loss").logarithmic().line("", losses);
        report.figure("multimodal_loss", &[chart.into()], 1)?;
        let mut chart = Chart::new("Stage III: error of the reduced energy", "t", "H(t) − H(0)");
        for steps in [20, 40] {
            let errors = experiment.energy_errors(&params, steps)?.into_iter().enumerate();
            chart = chart
                .line(&format!("{steps} steps"), errors.map(|(k, error)| (END_TIME * k as f64 / steps as f64, error)));
        }
        report.figure("multimodal_energy", &[chart.into()], 1)?;
        let (field, decoded) = (experiment.first()?, experiment.decoded(&params)?);
        let maps = Heatmap::comparison("First snapshot", "x", "v", field.field(0), decoded.field(0));
        let maps = maps.map(|map| Panel::from(map.extent([0.0, std::f64::consts::TAU], [-4.0, 4.0])));
        report.figure("multimodal_field", &maps, 3)
    }
}

fn main() -> ExitCode {
    let study = Multimodal::parse();
    harness::main(&study.flags, &study)
}
