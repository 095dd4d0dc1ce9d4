//! What the tests share.

use std::path::PathBuf;

use darboux::{
    Generator, Matrix, Real,
    nn::{Params, Space},
    seeded,
    snapshots::{Factors, Fields},
    symplectic::*,
};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Makes tests in `f32` and in `f64` of each generic function.
macro_rules! in_both_precisions {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn f32() -> crate::support::Result {
                super::$name::<f32>()
            }
            #[test]
            fn f64() -> crate::support::Result {
                super::$name::<f64>()
            }
        }
    )+};
}

/// Asserts `value ≤ count · eps` in the precision `T` of the caller. NaN fails.
macro_rules! assert_eps {
    ($value:expr, $count:expr) => {{
        let eps = $value / T::EPS;
        assert!(eps <= f64::from($count), "{} is {eps:.1} eps, above {}", stringify!($value), $count);
    }};
}

/// Asserts that a call fails with a message that holds each of these parts.
macro_rules! assert_refused {
    ($result:expr, $($part:expr),+) => {{
        let Err(error) = $result else { panic!("{} was accepted", stringify!($result)) };
        $(assert!(error.to_string().contains($part), "`{error}` does not say `{}`", $part);)+
    }};
}

/// Checks a property on `cases` seeded draws, each with a generator of its own.
pub fn property<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value, &mut Generator) -> Result) -> Result {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(strategy, any::<u64>().no_shrink()), |(value, seed)| {
        check(value, &mut seeded(seed)).map_err(|error| TestCaseError::fail(error.to_string()))
    });
    Ok(outcome.map_err(|failure| failure.to_string())?)
}

/// A file of other people's, if `DARBOUX_TEST_DATA` names their folder.
pub fn external(name: &str) -> Option<PathBuf> {
    std::env::var_os("DARBOUX_TEST_DATA").map(|folder| PathBuf::from(folder).join(name))
}

/// The small wake, simulated once for all tests.
pub fn wake() -> &'static Matrix<f64> {
    static WAKE: std::sync::OnceLock<Matrix<f64>> = std::sync::OnceLock::new();
    WAKE.get_or_init(|| darboux::problems::Wake::Smoke.simulate(|_| ()))
}

/// `‖a − b‖ / ‖b‖`, or 0 if both are zero.
pub fn relative<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> f64 {
    if a == b { 0.0 } else { a.distance(b) / b.norm() }
}

pub fn flat<T: Real>(fields: &Fields<T>) -> Matrix<T> {
    Matrix::from_row(fields.as_slice())
}

pub fn random_fields<T: Real>(shape: [usize; 3], rng: &mut Generator) -> Result<Fields<T>> {
    Ok(Fields::new(shape, Matrix::gaussian(1, shape.iter().product(), rng).to_rows())?)
}

pub fn random_factors<T: Real>([count, nx, nv]: [usize; 3], rank: usize, rng: &mut Generator) -> Result<Factors<T>> {
    Ok(Factors::new(&Vec::from_iter((0..count).map(|_| [nx, rank, nv].map(|rows| Matrix::gaussian(rows, rank, rng)))))?)
}

/// A full matrix that is safely invertible.
pub fn factor(size: usize, rng: &mut Generator) -> Matrix<f64> {
    let mut r = Matrix::gaussian(size, size, rng);
    r.scale(0.4 / r.norm());
    r.add_diagonal(1.2);
    r
}

/// Moves every plain parameter, so that no bias is zero.
pub fn shaken<T: Real>(mut params: Params<T>, rng: &mut Generator) -> Params<T> {
    for i in 0..params.leaves().len() {
        if let (Space::Array, [rows, cols]) = (&params.leaves()[i].space, params.leaves()[i].shape) {
            params.values_mut()[i].add_scaled(T::of(0.1), &Matrix::gaussian(rows, cols, rng));
        }
    }
    params
}

darboux::modalities! {
    pub struct Plasma {
        grid: Grid => GridFrontend,
        dlra: Dlra => LowRankFrontend,
        particles: Particles => ParticleFrontend,
    }
}

/// The sizes of a random network and its data.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub batch: usize,
    pub grid: [usize; 2],
    pub modes: [usize; 2],
    pub latent: usize,
    pub particles: usize,
    pub rank: usize,
    /// The size of `Rv` in halves of `Nv`; 0 for no metric.
    pub metric: usize,
    pub core: WeightTied,
}

pub fn cores() -> impl Strategy<Value = WeightTied> {
    (1..4usize, 0..3usize, 0..3usize, 1..4usize, any::<[bool; 2]>()).prop_map(
        |(blocks, layers, ambient_layers, upscale, flags)| {
            let first = if flags[0] { Half::Q } else { Half::P };
            let activation = if flags[1] { Activation::Tanh } else { Activation::Sigmoid };
            WeightTied { blocks, layers, ambient_layers, upscale, first, activation }
        },
    )
}

pub fn sizes() -> impl Strategy<Value = Sizes> {
    (1..20usize, [1..4usize, 1..4], [0..6usize, 0..6, 0..9, 0..5], 1..4usize, 0..3usize, cores()).prop_map(
        |(batch, modes @ [mx, mv], spare, rank, metric, core)| Sizes {
            batch,
            grid: [mx + spare[0], 2 * (mv + spare[1])],
            modes,
            latent: 1 + spare[2] % (mx * mv),
            particles: (mx * mv + spare[3]).max(2),
            rank,
            metric,
            core,
        },
    )
}

/// A random network with data for each modality.
pub struct Setup<T> {
    pub model: MultiModal<T, Plasma>,
    pub params: Params<T>,
    pub metric: Option<[Matrix<f64>; 2]>,
    pub fields: Fields<T>,
    pub factors: Factors<T>,
    pub particles: Matrix<T>,
}

impl<T: Real> Setup<T> {
    pub fn new(sizes: Sizes, output_rank: usize, rng: &mut Generator) -> Result<Self> {
        let Sizes { batch, grid: [nx, nv], modes: [mx, mv], .. } = sizes;
        let metric = (sizes.metric > 0).then(|| [nx, sizes.metric * nv / 2].map(|size| factor(size, rng)));
        let mut grid = GridFrontend::new(nx, nv, mx, mv)?;
        let mut dlra = LowRankFrontend::new(nx, nv, mx, mv)?.with_output_rank(output_rank)?;
        if let Some([rx, rv]) = &metric {
            (grid, dlra) = (grid.with_metric(rx, rv)?, dlra.with_metric(rx, rv)?);
        }
        let plasma = Plasma { grid, dlra, particles: ParticleFrontend::new(sizes.particles, 1, mx * mv)? };
        let model = MultiModal::new(plasma, Core::weight_tied(mx * mv, sizes.latent, sizes.core)?)?;
        Ok(Self {
            params: shaken(model.init(rng)?, rng),
            model,
            metric,
            fields: random_fields([batch, nx, nv], rng)?,
            factors: random_factors([batch, nx, nv], sizes.rank, rng)?,
            particles: Matrix::gaussian(batch, 2 * sizes.particles, rng),
        })
    }

    /// One of each built-in loss, through every frontend in both directions.
    pub fn loss(&self) -> darboux::nn::Loss<'_, T> {
        let (grid, dlra) = (self.model.observe(Grid, &self.fields), self.model.observe(Dlra, &self.factors));
        Charbonnier::default().on(grid)
            + Charbonnier::default().on(dlra)
            + CrossModal::default().between(dlra, grid) * 0.01
            + relative_squared_error(grid, self.model.observe(Particles, &self.particles))
    }
}

/// A deep network of fixed size.
pub const DEEP: Sizes = Sizes {
    batch: 21,
    grid: [7, 10],
    modes: [3, 2],
    latent: 2,
    particles: 8,
    rank: 2,
    metric: 2,
    core: WeightTied {
        blocks: 3,
        layers: 2,
        ambient_layers: 2,
        upscale: 2,
        first: Half::Q,
        activation: Activation::Tanh,
    },
};
