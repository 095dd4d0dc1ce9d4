//! Reproduces "The Challenge of Small Data: Dynamic Mode Decomposition, Redux".

use std::process::ExitCode;

use clap::Parser;
use darboux::{Real, dmd::GapMap, plot, seeded, snapshots::Snapshots};
use reproduction::{
    harness::{self, Flags, Report, Result, Study},
    small_data::{FITS, ROWS, claims, companion, control, sensitivity, strouhal},
    wake::Source,
};

/// Finds the window for DMD on a cylinder wake by the gap metric, and checks the paper's claims.
#[derive(Parser)]
struct SmallData {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    flags: Flags,
}

impl Study for SmallData {
    fn run<T: Real>(&self, report: &mut Report) -> Result {
        let (wake, rng) = (self.source.load::<T>()?, &mut seeded(self.flags.seed));
        let data = wake.view();
        let map = GapMap::of(&Snapshots::time_in_columns(data))?;
        report.claims(claims(data, &map)?);
        report.claims([strouhal(data, wake.dt)?, sensitivity::<T>(rng)?]);
        report.claims(control::<T>(rng)?);
        report.timing("gap_map", 1, || Ok(GapMap::of(&Snapshots::time_in_columns(data)).map(drop)?))?;

        let fields = [0, 4, 8].map(|t| wake.picture(&format!("Vorticity, snapshot {t}"), wake.snapshot(t), Some(4.0)));
        report.figure("dmd_vorticity", &fields, 3)?;
        report.figure("dmd_gaps", &[plot::gaps(&map)], 1)?;
        report.figure("dmd_gap_map", &[plot::gap_map(&map, ROWS)], 1)?;
        let spectra = FITS.iter().map(|&n| Ok(plot::eigenvalues(&format!("n = {n}"), &companion(data, n)?)));
        report.figure("dmd_eigenvalues", &spectra.collect::<Result<Vec<_>>>()?, 3)
    }
}

fn main() -> ExitCode {
    let study = SmallData::parse();
    harness::main(&study.flags, &study)
}
