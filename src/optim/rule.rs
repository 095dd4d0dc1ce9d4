//! Update rules that act entry by entry.

use crate::{Real, Result, error::require, linalg::Matrix, simd::dispatch};

/// The settings of Adam (Kingma and Ba, ICLR 2015), with moments that are kept bias-corrected.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub struct Adam {
    /// The decay of the first moment; 0.9.
    pub beta1: f64,
    /// The decay of the second moment; 0.99.
    pub beta2: f64,
    /// Added to the root of the second moment; 1e-8.
    pub delta: f64,
}

impl Default for Adam {
    fn default() -> Self {
        Self { beta1: 0.9, beta2: 0.99, delta: 1e-8 }
    }
}

impl Adam {
    pub(super) fn validate(&self) -> Result<()> {
        require::fraction("Adam's β₁", self.beta1)?;
        require::fraction("Adam's β₂", self.beta2)?;
        require::positive("Adam's δ", self.delta)
    }
}

/// What all parameters of one rule share in a step.
#[derive(Clone, Copy)]
pub(super) struct Step<T> {
    /// The number of the step, from 1.
    pub t: usize,
    pub rate: f64,
    /// Adam's `(1 − β) / (1 − βᵗ)`: the weight of this gradient in each moment.
    pub weights: [T; 2],
}

/// Moves a moment towards `new`. One that has decayed to almost nothing becomes zero, since
/// arithmetic on subnormal numbers is slow.
#[inline(always)]
pub(super) fn average<T: Real>(moment: T, new: T, weight: T) -> T {
    let mean = moment + (new - moment) * weight;
    if mean.abs() < T::min_positive_value() { T::zero() } else { mean }
}

/// How a gradient `G` becomes a direction, which is then multiplied by `−η`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub enum Rule {
    /// `G` itself. `η` is 0.01 by default.
    Gradient,
    /// `m ← α m + G` for this `α`. `η` is 0.01 by default.
    Momentum(f64),
    /// `m / (√v + δ)` for running means `m` of `G` and `v` of `G²`. `η` is 0.001 by default.
    Adam(Adam),
}

impl Rule {
    /// Adam with its default settings.
    pub fn adam() -> Self {
        Self::Adam(Adam::default())
    }

    /// Momentum with `α = 0.01`, the default of GeometricOptimizers.jl.
    pub fn momentum() -> Self {
        Self::Momentum(0.01)
    }

    pub(super) fn validate(&self) -> Result<()> {
        match self {
            Self::Gradient => Ok(()),
            Self::Momentum(alpha) => require::fraction("the momentum α", *alpha),
            Self::Adam(adam) => adam.validate(),
        }
    }

    pub(super) fn default_rate(&self) -> f64 {
        if let Self::Adam(_) = self { 1e-3 } else { 1e-2 }
    }

    pub(super) fn step<T: Real>(&self, t: usize, rate: f64) -> Step<T> {
        let betas = if let Self::Adam(adam) = self { [adam.beta1, adam.beta2] } else { [0.0; 2] };
        // Powers by squaring are the same on every platform.
        Step { t, rate, weights: betas.map(|beta| T::of((1.0 - beta) / (1.0 - num_traits::pow(beta, t)))) }
    }

    /// The moments of a `rows × cols` parameter before the first step.
    pub(super) fn moments<T: Real>(&self, rows: usize, cols: usize) -> Vec<Matrix<T>> {
        let count = match self {
            Self::Gradient => 0,
            Self::Momentum(_) => 1,
            Self::Adam(_) => 2,
        };
        vec![Matrix::zeros(rows, cols); count]
    }

    /// Replaces the gradient `g` by the increment, and updates the `moments`.
    pub(super) fn increment<T: Real>(&self, step: Step<T>, g: &mut Matrix<T>, moments: &mut [Matrix<T>]) {
        let rate = T::of(-step.rate);
        match (self, moments) {
            (Self::Momentum(alpha), [m]) => {
                let alpha = T::of(*alpha);
                m.combine(g, move |m, g| alpha * m + g);
                g.combine(m, move |_, m| rate * m);
            }
            (Self::Adam(adam), [m, v]) => {
                let ([first, second], delta) = (step.weights, T::of(adam.delta));
                let entries = g.as_mut_slice().iter_mut().zip(m.as_mut_slice().iter_mut().zip(v.as_mut_slice()));
                dispatch(
                    #[inline(always)]
                    move || {
                        for (g, (m, v)) in entries {
                            (*m, *v) = (average(*m, *g, first), average(*v, *g * *g, second));
                            *g = rate * *m / (v.sqrt() + delta);
                        }
                    },
                );
            }
            _ => g.scale(rate),
        }
    }
}
