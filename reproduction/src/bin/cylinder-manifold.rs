//! Reproduces DyMAD's tutorial on the manifold of the cylinder wake.

use std::process::ExitCode;

use clap::Parser;
use darboux::{
    Matrix, Real,
    plot::{self, Chart, Heatmap, Panel},
    seeded,
    transform::{Estimator, Pipeline, dimension, local_pca},
};
use reproduction::{
    harness::{self, Flags, Report, Result, Study},
    manifold::{AT, TRAIN, Tutorial, control, steps},
    wake::{Source, Vorticity},
};

/// Embeds a cylinder wake by an SVD and a diffusion map, and checks the tutorial's claims.
#[derive(Parser)]
struct CylinderManifold {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    flags: Flags,
}

impl Study for CylinderManifold {
    fn run<T: Real>(&self, report: &mut Report) -> Result {
        let wake = self.source.load::<T>()?;
        let (tutorial, train) = (Tutorial::new(wake.view().transpose())?, wake.view().transpose().subrows(0, TRAIN));
        report.claims(tutorial.claims()?);
        report.claims(control::<T>(&mut seeded(self.flags.seed))?);
        report.timing("svd_diffusion_map", 1, || Ok(Pipeline::fit(&steps(), &[train]).map(drop)?))?;
        report.timing("kernel_dimension", 1, || Ok(dimension(train, Estimator::Kernel, Some(10)).map(drop)?))?;
        report.timing("local_pca", 1, || Ok(local_pca(train, None).map(drop)?))?;
        figures(report, &wake, &tutorial)
    }
}

fn figures<T: Real>(report: &Report, wake: &Vorticity<T>, tutorial: &Tutorial<T>) -> Result {
    let z = &tutorial.z;
    let course = |k: usize, times: std::ops::Range<usize>| times.map(move |t| (t as f64, z[(t, k)]));
    let chart = (0..3).fold(Chart::new("Diffusion coordinates", "snapshot", "z"), |chart, k| {
        chart.line(&format!("z{k}"), course(k, 0..TRAIN))
    });
    let chart = chart.points("test", (0..3).flat_map(|k| course(k, TRAIN..z.rows())));
    let plane = |times: std::ops::Range<usize>| times.map(|t| (z[(t, 1)], z[(t, 2)]));
    let circle = Chart::new("The circle", "z1", "z2")
        .square()
        .points("", plane(0..TRAIN))
        .points("test", plane(TRAIN..z.rows()));
    report.figure("manifold_coordinates", &[chart.into(), circle.into()], 2)?;
    report.figure(
        "manifold_dimension",
        &[plot::kernel_slope(&tutorial.dimension.curve), plot::local_pca(&tutorial.pca)],
        2,
    )?;

    let field =
        |title: &str, values: &[f64], limit| wake.picture(title, Matrix::from_row(values).cast().as_slice(), limit);
    let compare = |title: &str, truth: Vec<f64>, other: &str, estimate: Vec<f64>, limit| {
        let difference = Vec::from_iter(estimate.iter().zip(&truth).map(|(a, b)| a - b));
        [
            field(title, &truth, Some(limit)),
            field(other, &estimate, Some(limit)),
            field("Difference", &difference, None),
        ]
    };
    let wide = |values: &[T]| Vec::from_iter(values.iter().map(|x| x.wide()));
    let snapshot = wide(wake.snapshot(AT));
    report.figure(
        "manifold_reconstruction",
        &compare("Test snapshot", snapshot, "Decoded", wide(&tutorial.decoded.row(AT - TRAIN)), 4.0),
        3,
    )?;

    let scores = tutorial.pipeline.encode(wake.view().transpose().subrows(AT, 1), 0..1)?;
    let linear = tutorial.pipeline.backward_modes(scores.as_slice(), 0..1)?;
    let pictures =
        Vec::from_iter((0..linear.rows().min(6)).map(|k| wake.picture(&format!("SVD mode {k}"), &linear.row(k), None)));
    report.figure("manifold_svd_modes", &pictures, 3)?;
    let (forward, backward) = (&tutorial.forward, &tutorial.backward);
    let modes = [("Backward", backward), ("Forward", forward)].into_iter().flat_map(|(kind, modes)| {
        (0..3).map(move |k| field(&format!("{kind} mode {k}"), &modes.row(k), Some(modes.view().norm_max())))
    });
    report.figure("manifold_modes", &Vec::from_iter(modes), 3)?;

    let [x_rate, z_rate, by_backward, by_forward] = tutorial.rates();
    let entries = |rate: &Matrix<f64>| Vec::from_iter((0..3).map(|k| (k as f64, rate[(0, k)])));
    let chart = Chart::new("Rate of z", "coordinate", "rate").points("central difference", entries(&z_rate));
    let mut panels = Vec::from(compare(
        "Rate of x",
        x_rate.row(0),
        "By the backward modes",
        by_backward.row(0),
        x_rate.view().norm_max(),
    ));
    panels.push(chart.points("by the forward modes", entries(&by_forward)).into());
    report.figure("manifold_rates", &panels, 2)?;
    let products = [("F Bᵀ", forward, backward), ("F Fᵀ", forward, forward), ("B Bᵀ, the metric", backward, backward)];
    let products = products.map(|(title, a, b)| {
        Panel::from(Heatmap::new(title, "row", "column", Matrix::of_product(a.view(), b.t()).view()))
    });
    report.figure("manifold_products", &products, 3)
}

fn main() -> ExitCode {
    let study = CylinderManifold::parse();
    harness::main(&study.flags, &study)
}
