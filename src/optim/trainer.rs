//! The training loop.

use std::ops::ControlFlow;

use rand::seq::SliceRandom;

use super::{Composite, Optimizer, Rule};
use crate::{
    Error, Real, Result,
    error::require,
    linalg::Matrix,
    manifold::Frames,
    nn::{Loss, Objective, Params, Space},
    seeded,
};

/// The settings of a training run. A [`Composite`] or a [`Rule`] converts to full-batch training.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub struct Training {
    /// The optimizer.
    pub method: Composite,
    /// The samples in each step; all by default. Each epoch shuffles anew, and its last batch may be short.
    pub batch_size: Option<usize>,
    /// Seeds the shuffles and the global sections.
    pub seed: u64,
    /// Stop once the loss of a full batch is at most this.
    pub target: Option<f64>,
}

impl From<Composite> for Training {
    fn from(method: Composite) -> Self {
        Self { method, ..Self::default() }
    }
}

impl From<Rule> for Training {
    fn from(rule: Rule) -> Self {
        Composite::from(rule).into()
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// All steps were taken.
    Steps,
    /// The loss reached [`Training::target`].
    Target,
    /// The callback asked for it.
    Interrupted,
    /// The loss or its gradient was not finite after this many steps. The parameters are the best before that.
    NonFinite(usize),
}

/// What the callback sees after each step.
pub struct Progress<'a, T> {
    /// The steps taken, those of earlier runs included.
    pub step: usize,
    /// The loss of the batch, before the step.
    pub loss: f64,
    /// The norm of its Riemannian gradient.
    pub gradient_norm: f64,
    /// The parameters after the step.
    pub params: &'a Params<T>,
}

/// The record of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    /// The loss of each step's batch, before the step.
    pub losses: Vec<f64>,
    /// Why the run ended.
    pub stop: Stop,
}

/// Training that can go on where it stopped: several runs equal one long run, bit for bit.
pub struct Trainer<T> {
    pub(crate) settings: Training,
    pub(crate) optimizer: Optimizer<T>,
    pub(crate) best: Params<T>,
    pub(crate) best_loss: f64,
    gradient: Params<T>,
    order: Vec<usize>,
}

impl<T: Real> Trainer<T> {
    /// Prepares to train `params`.
    pub fn new(settings: impl Into<Training>, params: &Params<T>) -> Result<Self> {
        let settings = settings.into();
        require::at_least("the batch size", settings.batch_size.unwrap_or(1), 1)?;
        let optimizer = Optimizer::new(settings.method, params, &mut seeded(settings.seed))?;
        let (best, gradient) = (params.clone(), params.zeros_like());
        Ok(Self { settings, optimizer, best, best_loss: f64::INFINITY, gradient, order: vec![] })
    }

    /// The number of steps taken.
    pub fn steps(&self) -> usize {
        self.optimizer.steps()
    }

    /// The lowest loss of a full batch so far, and the parameters that had it.
    pub fn best(&self) -> (f64, &Params<T>) {
        (self.best_loss, &self.best)
    }

    /// Takes up to `steps` more steps, calling `report` after each.
    ///
    /// # Errors
    /// [`Error::Overflow`] if the loss is not finite from the start. Later, that is a [`Stop`].
    pub fn run(
        &mut self,
        params: &mut Params<T>,
        objective: &mut dyn Objective<T>,
        steps: usize,
        mut report: impl FnMut(Progress<T>) -> ControlFlow<()> + Send,
    ) -> Result<History> {
        objective.accepts(params)?;
        params.require_like(&self.best)?;
        require::at_least("the number of samples", objective.samples(), 1)?;
        let mut losses = Vec::with_capacity(steps.min(1 << 24));
        // From inside the thread pool, handing out work needs no allocation and no wake-up.
        let stop = rayon::scope(|_| self.descend(params, objective, steps, &mut losses, &mut report))?;
        if let Stop::NonFinite(step) = stop {
            params.assign(&self.best);
            if step == 0 {
                return Err(Error::Overflow { what: "the first loss or its gradient", precision: T::NAME });
            }
        }
        Ok(History { losses, stop })
    }

    fn descend(
        &mut self,
        params: &mut Params<T>,
        objective: &mut dyn Objective<T>,
        steps: usize,
        losses: &mut Vec<f64>,
        report: &mut dyn FnMut(Progress<T>) -> ControlFlow<()>,
    ) -> Result<Stop> {
        let samples = objective.samples();
        let size = self.settings.batch_size.map_or(samples, |size| size.min(samples));
        let per_epoch = samples.div_ceil(size);
        for taken in 0..steps {
            let step = self.steps();
            let first = step % per_epoch * size;
            if taken == 0 || (first == 0 && per_epoch > 1) {
                self.order.clear();
                self.order.extend(0..samples);
                if per_epoch > 1 {
                    // The order follows from the seed and the epoch alone, so a resumed run finds it again.
                    let epoch = ((step / per_epoch) as u64).wrapping_mul(0xD1B5_4A32_D192_ED03);
                    self.order.shuffle(&mut seeded(!self.settings.seed ^ epoch));
                }
            }
            let loss =
                objective.evaluate(params, &self.order[first..samples.min(first + size)], Some(&mut self.gradient));
            if !loss.is_finite() {
                return Ok(Stop::NonFinite(step));
            }
            // A loss that sums over samples is lower on a short batch, without being better.
            let comparable = first + size <= samples;
            if comparable && loss < self.best_loss {
                self.best_loss = loss;
                self.best.assign(params);
            }
            if comparable && self.settings.target.is_some_and(|target| loss <= target) {
                return Ok(Stop::Target);
            }
            let gradient_norm = match self.optimizer.step(params, &self.gradient) {
                Err(Error::Overflow { .. }) => return Ok(Stop::NonFinite(step)),
                other => other?,
            };
            losses.push(loss);
            if report(Progress { step: step + 1, loss, gradient_norm, params }).is_break() {
                return Ok(self.unless_overflowed(params, Stop::Interrupted));
            }
        }
        Ok(self.unless_overflowed(params, Stop::Steps))
    }

    /// No later loss will show that the last step has overflowed.
    fn unless_overflowed(&self, params: &Params<T>, stop: Stop) -> Stop {
        let finite = params.values().iter().all(|x| T::largest(x.as_slice()).is_finite());
        if finite { stop } else { Stop::NonFinite(self.steps()) }
    }
}

/// Takes `steps` steps on `loss`.
pub fn train<T: Real>(
    params: &mut Params<T>,
    loss: &Loss<T>,
    settings: impl Into<Training>,
    steps: usize,
) -> Result<History> {
    let mut program = loss.compile(params)?;
    Trainer::new(settings, params)?.run(params, &mut program, steps, |_| ControlFlow::Continue(()))
}

/// The result of [`minimize`].
#[derive(Clone, Debug)]
pub struct Minimum<T> {
    /// The last frame.
    pub frame: Matrix<T>,
    /// The values on the way, and why the run ended.
    pub history: History,
}

/// Minimises a function of one frame from `start`. `f(y, g)` returns the value at `y`, and writes its
/// Euclidean gradient to `g`.
pub fn minimize<T: Real>(
    frames: Frames,
    start: Matrix<T>,
    settings: impl Into<Training>,
    steps: usize,
    mut f: impl FnMut(&Matrix<T>, &mut Matrix<T>) -> f64 + Send,
) -> Result<Minimum<T>> {
    let mut params = Params::default();
    params.insert("frame", Space::Frame(frames), start)?;
    let mut objective = |y: &Params<T>, g: &mut Params<T>| f(&y.values()[0], &mut g.values_mut()[0]);
    let history =
        Trainer::new(settings, &params)?.run(&mut params, &mut objective, steps, |_| ControlFlow::Continue(()))?;
    Ok(Minimum { frame: params.values()[0].clone(), history })
}
