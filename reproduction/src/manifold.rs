//! The claims of DyMAD's cylinder-flow tutorial (Huang), as numbers.

use std::f64::consts::TAU;

use darboux::{
    Generator, Matrix, Real, Result,
    faer::{MatRef, linalg::solvers::SolveLstsq},
    linalg::{DenseSvd, norm},
    transform::*,
};

use crate::harness::{Bound::*, Claim};

/// The snapshots that train; the others test.
pub const TRAIN: usize = 140;
/// The snapshot at which the modes are taken: the sixth of the test.
pub const AT: usize = TRAIN + 5;
const ENERGY: f64 = 0.9999;

/// The tutorial's pipeline: a centred SVD, then a diffusion map with a cubic inverse along a curve.
pub fn steps() -> [Step; 2] {
    let inverse = Inverse::Gmls { degree: Some(3), manifold_dimension: Some(1) };
    let map = DiffusionMap { kernel: Some(Kernel::Full), neighbours: Some(15), inverse, ..DiffusionMap::new(3) };
    [Svd { center: true, energy: Some(ENERGY), rank: None, optimal: false }.into(), map.into()]
}

/// All that the tutorial computes.
pub struct Tutorial<'a, T> {
    data: MatRef<'a, T>,
    /// The fitted stages.
    pub pipeline: Pipeline<T>,
    /// The coordinates of all snapshots.
    pub z: Matrix<f64>,
    /// The test snapshots, decoded from those.
    pub decoded: Matrix<T>,
    /// The forward modes by GMLS at [`AT`].
    pub forward: Matrix<f64>,
    /// The backward modes there.
    pub backward: Matrix<f64>,
    /// The kernel estimate with 10 neighbours.
    pub dimension: Dimension,
    /// The local PCA of the training snapshots.
    pub pca: LocalPca,
}

/// The rate of change at [`AT`] as a row, by central differences with these weights.
fn rate<T: Real>(rows: MatRef<T>, weights: &[f64]) -> Matrix<f64> {
    let difference = |j: usize, k: usize| rows[(AT + k, j)].wide() - rows[(AT - k, j)].wide();
    Matrix::from_fn(1, rows.ncols(), |_, j| weights.iter().zip(1..).map(|(weight, k)| weight * difference(j, k)).sum())
}

fn error<T: Real>(estimate: &Matrix<T>, truth: &Matrix<T>) -> f64 {
    estimate.distance(truth) / truth.norm()
}

impl<'a, T: Real> Tutorial<'a, T> {
    /// Runs it on 151 snapshots, one a row.
    pub fn new(data: MatRef<'a, T>) -> Result<Self> {
        let train = data.subrows(0, TRAIN);
        let pipeline = Pipeline::fit(&steps(), &[train])?.0;
        let z = pipeline.encode(data, ..)?;
        Ok(Self {
            decoded: pipeline.decode(z.view().split_at_row(TRAIN).1, ..)?,
            forward: pipeline.forward_modes(&Self::snapshot(data), .., Derivative::Gmls)?.cast(),
            backward: pipeline.backward_modes(&z.row(AT), ..)?.cast(),
            dimension: dimension(train, Estimator::Kernel, Some(10))?,
            pca: local_pca(train, None)?,
            z: z.cast(),
            pipeline,
            data,
        })
    }

    /// The snapshot at [`AT`].
    pub fn snapshot(data: MatRef<T>) -> Vec<T> {
        data.row(AT).iter().copied().collect()
    }

    /// `ẋ` and `ż` by central differences, and then as the modes give each from the other.
    pub fn rates(&self) -> [Matrix<f64>; 4] {
        let (x, z) = (rate(self.data, &[0.5]), rate(self.z.view(), &[0.5]));
        let (by_backward, by_forward) =
            (Matrix::of_product(z.view(), self.backward.view()), Matrix::of_product(x.view(), self.forward.t()));
        [x, z, by_backward, by_forward]
    }

    /// The period from the mean advance of the phase, and the errors of one sinusoid with an offset, fitted
    /// to the training coordinates, on those and on the test.
    fn harmonic(&self) -> [f64; 3] {
        let (z, count) = (self.z.view().subcols(1, 2), self.z.rows());
        let turn = |t: usize| {
            (z[(t - 1, 0)] * z[(t, 1)] - z[(t - 1, 1)] * z[(t, 0)]).atan2(z.row(t - 1) * z.row(t).transpose())
        };
        let phases = Vec::from_iter((1..TRAIN).scan(0.0, |phase, t| {
            *phase += turn(t);
            Some(*phase)
        }));
        let line = Matrix::from_fn(TRAIN - 1, 2, |t, power| (t as f64).powi(power as i32));
        let omega = line.view().qr().solve_lstsq(Matrix::from_row(&phases).t())[(1, 0)];
        let waves = Matrix::from_fn(count, 3, |t, k| [1.0, (omega * t as f64).cos(), (omega * t as f64).sin()][k]);
        let fitted = waves.view() * waves.view().subrows(0, TRAIN).qr().solve_lstsq(z.subrows(0, TRAIN));
        let miss = |first, rows| error(&fitted.subrows(first, rows).into(), &z.subrows(first, rows).into());
        [TAU / omega.abs(), miss(0, TRAIN), miss(TRAIN, count - TRAIN)]
    }

    /// Every claim of the tutorial.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        let (pipeline, z, test, rounding) = (&self.pipeline, &self.z, self.data.split_at_row(TRAIN).1, 100.0 * T::EPS);
        let kept =
            pipeline.find::<Projection<T>>().map_or(0.0, |svd| norm(svd.singular_values()) / norm(&self.pca.global));
        let radii = Vec::from_iter((0..TRAIN).map(|t| z[(t, 1)].hypot(z[(t, 2)])));
        let radius = radii.iter().sum::<f64>() / TRAIN as f64;
        let spread = norm(&Vec::from_iter(radii.iter().map(|r| r / radius - 1.0))) / (TRAIN as f64).sqrt();
        let [period, harmonic_train, harmonic_test] = self.harmonic();
        let errors =
            (0..test.nrows()).map(|t| error(&self.decoded.view().subrows(t, 1).into(), &test.subrows(t, 1).into()));
        let scores = pipeline.encode(test, 0..1)?;
        let staged = pipeline.encode(scores.view(), 1..2)?;

        let (f, b, [x_rate, z_rate, by_backward, by_forward]) = (&self.forward, &self.backward, self.rates());
        let first_share = |modes: &Matrix<f64>| norm(&modes.row(0)) / modes.norm();
        let skew = |modes: &Matrix<f64>| {
            let gram = Matrix::of_product(modes.view(), modes.t());
            1.0 - gram[(1, 2)].abs() / (gram[(1, 1)] * gram[(2, 2)]).sqrt()
        };
        let sixth = [3.0 / 4.0, -3.0 / 20.0, 1.0 / 60.0];
        let exact = pipeline.forward_modes(&Self::snapshot(self.data), .., Derivative::Exact)?.cast();
        let by_exact = Matrix::of_product(rate(self.data, &sixth).view(), exact.t());
        let (product, largest) = (Matrix::of_product(f.view(), b.t()), |modes: &Matrix<f64>| modes.view().norm_max());
        let (sigma, local, global) = (DenseSvd::of(product.view())?.sigma, &self.pca.mean, &self.pca.global);
        Ok(vec![
            Claim::new("energy_kept", kept * kept, AtLeast(ENERGY)),
            Claim::new(
                "first_coordinate_flat",
                z.col(0).iter().map(|z| (z - 1.0).abs()).fold(0.0, f64::max),
                AtMost(rounding),
            ),
            Claim::new("circle_radius", radius, Between(1.35, 1.45)),
            Claim::new("circle_spread", spread, Below(0.05)),
            Claim::new("harmonic_period", period, Between(29.5, 30.5)),
            Claim::new("harmonic_error_training", harmonic_train, Below(0.05)),
            Claim::new("harmonic_error_test", harmonic_test, Below(0.05)),
            Claim::new("reconstruction_error", errors.fold(0.0, f64::max), Below(0.01)),
            Claim::new("staged_minus_direct", staged.distance(&pipeline.encode(test, ..)?), AtMost(0.0)),
            Claim::new("staged_round_trip", error(&pipeline.decode(staged.view(), 1..2)?, &scores), Below(0.01)),
            Claim::new("dimension", self.dimension.dimension as f64, Between(1.0, 1.0)),
            Claim::new("dimension_raw", self.dimension.raw, Between(0.8, 1.2)),
            Claim::new("local_pca_second", local[1] / local[0], Below(0.3)),
            Claim::new("local_pca_third", local[2] / local[0], Below(0.05)),
            Claim::new("global_pca_second", global[1] / global[0], Above(0.9)),
            Claim::new("global_pca_third", global[2] / global[0], Above(0.3)),
            Claim::new("first_mode_vanishes", first_share(f).max(first_share(b)), AtMost(rounding)),
            Claim::new("modes_collinear", skew(f).max(skew(b)), AtMost(rounding)),
            Claim::new("rate_by_backward_modes", error(&by_backward, &x_rate), Below(0.1)),
            Claim::new("rate_by_forward_modes", error(&by_forward, &z_rate), Below(0.1)),
            Claim::new("rate_by_exact_jacobian", error(&by_exact, &rate(z.view(), &sixth)), Below(1e-3)),
            Claim::new("forward_over_backward_times_n", largest(f) / largest(b) * f.cols() as f64, Between(0.1, 10.0)),
            Claim::new("product_trace", (0..3).map(|k| product[(k, k)]).sum(), Between(0.95, 1.05)),
            Claim::new("product_rank_one", sigma[1] / sigma[0], AtMost(rounding)),
            Claim::new("metric_ratio", (by_backward.norm() / x_rate.norm()).powi(2), Between(0.85, 1.15)),
            // Which coordinate moves x depends on the phase; that it is the one along the circle does not.
            Claim::new("metric_along_motion", (by_backward.norm() / z_rate.norm() / b.norm()).powi(2), Above(0.98)),
        ])
    }
}

/// The control: independent samples of a six-dimensional cloud, on which the claims about the flow must fail.
pub fn control<T: Real>(rng: &mut Generator) -> Result<Vec<Claim>> {
    let mut latent = Matrix::<T>::gaussian(151, 6, rng);
    let sizes = Vec::from_iter((0..151).map(|t| T::of(norm(&latent.row(t)).recip())));
    latent.scale_rows(&sizes);
    let data = Matrix::of_product(latent.view(), Matrix::gaussian(6, 500, rng).view());
    let claims = Tutorial::new(data.view())?.claims()?;
    let groups = [
        ("circle", "control_circle_fails"),
        ("harmonic", "control_harmonic_fails"),
        ("reconstruction", "control_reconstruction_fails"),
        ("dimension", "control_dimension_fails"),
        ("local_pca", "control_local_pca_fails"),
        ("rate", "control_rates_fail"),
        ("metric", "control_metric_fails"),
    ];
    Ok(Claim::failures(&claims, &groups))
}
