//! `darboux generate`.

use std::path::PathBuf;

use darboux::{Real, problems::Wake};

use crate::output::{Failure, Report, note, progress_bar, written};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Problem {
    /// The vorticity behind a cylinder at Re = 100, time × y × x, from our own simulation
    Wake,
}

#[derive(clap::Args)]
pub struct Generate {
    /// The data set
    problem: Problem,
    /// Its size
    #[arg(long, value_enum, default_value = "full")]
    size: Wake,
    /// Where to write it
    #[arg(long, value_name = "FILE.npy")]
    out: PathBuf,
}

impl Generate {
    pub fn run<T: Real>(self) -> Result<Report, Failure> {
        match self.problem {
            Problem::Wake => {
                let bar = progress_bar(100);
                let record = self.size.cached::<T>(|done| bar.set_position((100.0 * done) as u64));
                drop(bar);
                note(format!("time is axis 0, and its step is {}", self.size.dt()));
                written(&self.out, &self.size.shape(), record.as_slice())
            }
        }
    }
}
