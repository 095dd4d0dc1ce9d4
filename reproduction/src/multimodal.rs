//! The three stages of the multi-modal symplectic autoencoder on synthetic waves, and their controls.

use darboux::{
    Matrix, Real, Result,
    manifold::nudge,
    nn::{Loss, Params},
    optim::{Composite, FrameMethod, History, Rule, train},
    problems::{Pendulums, Waves},
    seeded,
    snapshots::{Factors, Fields, Samples},
    symplectic::*,
};

use crate::harness::{Bound::*, Claim};

darboux::modalities! {
    /// Three descriptions of one 1D1V state.
    pub struct Plasma {
        grid: Grid => GridFrontend,
        dlra: Dlra => LowRankFrontend,
        particles: Particles => ParticleFrontend,
    }
}

/// The size of the problem.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Size {
    /// 8 snapshots on 16 × 16 points, 400 steps.
    Smoke,
    /// 32 snapshots on 16 × 16 points, 1000 steps.
    Full,
    /// 256 snapshots on 128 × 128 points, 200 steps: for timing, without the controls.
    Large,
}

/// The end of the interval over which Stage III integrates.
pub const END_TIME: f64 = 2.0;
const PROJECTION_BOUND: f64 = 1e-2;
const LOSS_RATIO_BOUND: f64 = 0.5;
const DEFECT_BOUND: f64 = 50.0;
/// Claim 5 holds one snapshot after training against the worst before it. Where that is the same
/// snapshot, the jitter of Adam would decide.
const DECODED_SLACK: f64 = 1.01;

/// The data and the network, with its parameters before and after Stage I.
pub struct Experiment<T> {
    /// The network.
    pub model: MultiModal<T, Plasma>,
    /// Its parameters after Stage I.
    pub fitted: Params<T>,
    /// The steps of Stage II.
    pub steps: usize,
    random: Params<T>,
    waves: Waves<T>,
    factors: Factors<T>,
    particles: Matrix<T>,
}

impl<T: Real> Experiment<T> {
    /// Draws the data and the parameters, and runs Stage I.
    pub fn new(size: Size, seed: u64) -> Result<Self> {
        let (side, n, snapshots, count, steps) = match size {
            Size::Smoke => (16, 2, 8, 8, 400),
            Size::Full => (16, 2, 32, 8, 1000),
            Size::Large => (128, 8, 256, 256, 200),
        };
        let rng = &mut seeded(seed);
        let waves = Waves::new(snapshots, side, n, rng)?;
        let plasma = Plasma {
            grid: GridFrontend::new(side, side, n, n)?,
            dlra: LowRankFrontend::new(side, side, n, n)?,
            particles: ParticleFrontend::new(count, 1, n * n)?,
        };
        let core = WeightTied { blocks: 1, layers: 2, ambient_layers: 0, upscale: 4, ..WeightTied::default() };
        let model = MultiModal::new(plasma, Core::weight_tied(n * n, n, core)?)?;
        let random = model.init(rng)?;

        // The unit stays 1, since the study states its losses in absolute terms.
        let (mut fitted, fields) = (random.clone(), &waves.fluctuations);
        model.fit_frontend(Grid, &mut fitted, fields)?;
        model.fit_core(Grid, &mut fitted, fields)?;
        // Each nudge turns its frame by the same angle at every size.
        for name in ["x", "v"] {
            let nudged = nudge(&fitted[&format!("grid.{name}")], 0.1 * (16.0 / side as f64).sqrt(), rng);
            fitted.set(&format!("dlra.{name}"), nudged)?;
        }
        let mut hidden = fitted.clone();
        hidden
            .set("particles.relative", nudge(&fitted["particles.relative"], 0.1 * (8.0 / count as f64).sqrt(), rng))?;
        let particles = model.expand(Particles, &hidden, &model.coordinates(Grid, &fitted, fields)?)?;
        Ok(Self { factors: Factors::truncated(fields, 2 * n)?, model, fitted, steps, random, waves, particles })
    }

    fn grid(&self) -> Observed<'_, T, GridFrontend> {
        self.model.observe(Grid, &self.waves.fluctuations)
    }

    fn dlra(&self) -> Observed<'_, T, LowRankFrontend> {
        self.model.observe(Dlra, &self.factors)
    }

    /// The part of the loss that claim 2 is about.
    fn claimed_loss(&self) -> Loss<'_, T> {
        Charbonnier::default().on(self.grid()) + CrossModal::default().between(self.dlra(), self.grid())
    }

    /// The loss that Stage II trains on.
    pub fn loss(&self) -> Loss<'_, T> {
        self.claimed_loss() + relative_squared_error(self.grid(), self.model.observe(Particles, &self.particles))
    }

    /// Stage II, or a variant of it.
    pub fn trained(&self, loss: &Loss<T>, method: Composite) -> Result<(Params<T>, History)> {
        let mut params = self.fitted.clone();
        let history = train(&mut params, loss, method, self.steps)?;
        Ok((params, history))
    }

    /// `ε_I`: the largest error of a fluctuation, relative to its whole snapshot.
    fn projection_error(&self, params: &Params<T>) -> Result<f64> {
        let errors = self.model.errors(Grid, params, &self.waves.fluctuations)?;
        Ok(errors.iter().zip(self.waves.snapshots()?.norms()).map(|(error, norm)| error / norm).fold(0.0, f64::max))
    }

    fn loss_ratio(&self, loss: &Loss<T>, params: &Params<T>) -> Result<f64> {
        Ok(loss.value(params)? / loss.value(&self.fitted)?)
    }

    /// The first snapshot, `F₀`.
    pub fn first(&self) -> Result<Fields<T>> {
        self.waves.fluctuations.select(0..1)?.shifted(1.0, &self.waves.background)
    }

    /// The reduced pendulums around the background, and the full state that they start from.
    pub fn reduced<'a>(&'a self, params: &'a Params<T>) -> Result<(Reduced<'a, T, Pendulums>, Vec<T>)> {
        let reference = self.model.coordinates(Grid, params, &self.waves.background)?;
        let system = self.model.reduce(params, Pendulums(reference.cols() / 2))?.around(reference.as_slice())?;
        Ok((system, self.model.coordinates(Grid, params, &self.first()?)?.row(0)))
    }

    /// `H̃(ξ_k) − H̃(ξ_0)` over a run of `steps` steps.
    pub fn energy_errors(&self, params: &Params<T>, steps: usize) -> Result<Vec<f64>> {
        let (mut system, start) = self.reduced(params)?;
        system.integrate(&start, END_TIME / steps as f64, steps)?.energy_errors(&mut system)
    }

    /// `f₀ + D(lift(ξ₀) − z_ref)`: the first snapshot as the reduced system holds it.
    pub fn decoded(&self, params: &Params<T>) -> Result<Fields<T>> {
        let (system, start) = self.reduced(params)?;
        self.model
            .decode(Grid, params, &system.project(&Matrix::from_row(&start))?)?
            .shifted(1.0, &self.waves.background)
    }

    fn error_of_first(&self, decoded: &Fields<T>) -> Result<f64> {
        let first = self.first()?;
        Ok(first.distances(decoded)?[0] / first.norms()[0])
    }

    /// Claims 1 to 5, for the parameters after Stage II.
    pub fn claims(&self, params: &Params<T>) -> Result<[Claim; 5]> {
        let epsilon = self.projection_error(&self.fitted)?;
        let largest =
            |steps| self.energy_errors(params, steps).map(|errors| errors.iter().fold(0.0, |e, x| x.abs().max(e)));
        Ok([
            Claim::new("projection_error", epsilon, Below(PROJECTION_BOUND)),
            Claim::new("loss_ratio", self.loss_ratio(&self.claimed_loss(), params)?, AtMost(LOSS_RATIO_BOUND)),
            Claim::new("orthonormality", params.orthonormality(), AtMost(DEFECT_BOUND)),
            Claim::new("energy_ratio", largest(20)? / largest(40)?, Between(3.0, 5.0)),
            Claim::new("decoded_error", self.error_of_first(&self.decoded(params)?)?, AtMost(DECODED_SLACK * epsilon)),
        ])
    }

    /// Controls A to F. The first four take away what a claim rests on, and must break its bound.
    pub fn controls(&self, params: &Params<T>) -> Result<[Claim; 6]> {
        let plain = Composite::new(FrameMethod::Unconstrained(Rule::adam()), Rule::adam());
        let (unconstrained, _) = self.trained(&self.loss(), plain)?;
        let unshifted = self.error_of_first(&self.model.translate(Grid, Grid, params, &self.first()?)?)?;

        let (grid, dlra) = (self.grid(), self.dlra());
        let always_zero = Loss::new(move |graph| {
            let latent = dlra.latent(graph)?;
            let again = grid.round_trip(graph, latent)?;
            graph.squared_distance(again, latent)
        });
        let ratio = |loss: Loss<T>| self.loss_ratio(&loss, &self.trained(&loss, Composite::default())?.0);
        let idle = ratio(Charbonnier::default().on(grid) + 0.1 * always_zero)?;
        let crossed = ratio(CrossModal { align: 0.0, ..CrossModal::default() }.between(dlra, grid))?;

        let mut stretched = params.clone();
        let x = &mut stretched.values_mut()[params.position("grid.x")?];
        x.scale(T::of(1.001));
        let expected = (1.001f64.powi(2) - 1.0) * (x.cols() as f64).sqrt();
        Ok([
            Claim::new("control_a_without_stage_one", self.projection_error(&self.random)?, AtLeast(PROJECTION_BOUND)),
            Claim::new("control_b_plain_adam_on_frames", unconstrained.orthonormality(), Above(DEFECT_BOUND)),
            Claim::new(
                "control_c_without_reference",
                unshifted,
                Above(DECODED_SLACK * self.projection_error(&self.fitted)?),
            ),
            Claim::new("control_d_idle_loss", idle, Above(LOSS_RATIO_BOUND)),
            Claim::new("control_e_cross_term_alone", crossed, AtMost(LOSS_RATIO_BOUND)),
            Claim::new(
                "control_f_stretched_frame",
                stretched.orthonormality() * T::EPS,
                Between(0.999 * expected, 1.001 * expected),
            ),
        ])
    }
}
