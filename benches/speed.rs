//! Criterion benchmarks: `cargo bench`. `benches/peers/compare.py` times the Python peers beside us.

use std::{hint::black_box, ops::ControlFlow, time::Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use darboux::{
    Matrix, Real,
    dmd::{Dmd, GapMap},
    integrate::ImplicitMidpoint,
    linalg::{Rank, Triangular},
    optim::{Composite, Trainer},
    problems::Wake,
    seeded,
    snapshots::Snapshots,
};
use reproduction::multimodal::{END_TIME, Experiment, Size};

/// The polynomials fall far behind if the compiler stops inlining them.
fn kernels<T: Real>(criterion: &mut Criterion) {
    let (x, mut y) = (Matrix::<T>::gaussian(32, 32, &mut seeded(0)), Matrix::default());
    let mut group = criterion.benchmark_group(format!("1024 entries/{}", T::NAME));
    group.bench_function("tanh", |b| b.iter(|| T::tanh_in_place(y.assign(black_box(&x)).as_mut_slice())));
    group.bench_function("sin", |b| b.iter(|| T::sin_in_place(y.assign(black_box(&x)).as_mut_slice())));
    group.bench_function("product", |b| b.iter(|| _ = y.set_product(black_box(x.view()), x.view())));
}

fn multimodal<T: Real>(criterion: &mut Criterion) {
    for size in [Size::Smoke, Size::Full, Size::Large] {
        let experiment = Experiment::<T>::new(size, 42).unwrap();
        let mut params = experiment.fitted.clone();
        let mut program = experiment.loss().compile(&params).unwrap();
        let mut trainer = Trainer::new(Composite::default(), &params).unwrap();
        let mut group = criterion.benchmark_group(format!("multimodal/{size:?}/{}", T::NAME));
        group.sample_size(20).bench_function("training step", |b| {
            b.iter_custom(|steps| {
                let start = Instant::now();
                trainer.run(&mut params, &mut program, steps as usize, |_| ControlFlow::Continue(())).unwrap();
                start.elapsed()
            })
        });
        let (mut system, start) = experiment.reduced(&experiment.fitted).unwrap();
        let latent = system.project(&Matrix::from_row(&start)).unwrap();
        let mut solver = ImplicitMidpoint::new(&mut system, 0.0, latent.as_slice(), END_TIME / 20.0).unwrap();
        group.bench_function("integration step", |b| b.iter(|| solver.step().unwrap()[0]));
    }
}

fn dmd<T: Real>(criterion: &mut Criterion) {
    let data = Wake::Full.cached::<T>(|_| ());
    let snapshots = Snapshots::time_in_rows(darboux::faer::MatRef::from_row_major_slice(&data, 151, data.len() / 151));
    let mut group = criterion.benchmark_group(format!("wake/{}", T::NAME));
    group.sample_size(20).bench_function("tall factor", |b| b.iter(|| Triangular::of(&snapshots).unwrap()));
    group.bench_function("DMD of rank 21", |b| b.iter(|| Dmd::fit(&snapshots, Rank::Count(21)).unwrap()));
    group.bench_function("gap map", |b| b.iter(|| GapMap::of(&snapshots).unwrap()));
}

criterion_group!(benches, dmd<f32>, dmd<f64>, kernels<f32>, kernels<f64>, multimodal<f32>, multimodal<f64>);
criterion_main!(benches);
