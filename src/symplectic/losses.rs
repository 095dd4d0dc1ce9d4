//! The losses of the multi-modal autoencoder. Each norm runs over the whole batch, in the network's unit.

use super::{Frontend, Observed};
use crate::{
    Real, Result,
    error::require,
    nn::{Bound, Graph, Loss, Scalar, Var},
    snapshots::Samples,
};

/// The Charbonnier relative loss. With `ξ = encode(x)` and `x̂ = decode(ξ)`, it is
///
/// `(√(‖x̂ − x‖² + ε²) − ε) / √(‖x‖² + ε²) + λ ‖encode(x̂) − ξ‖² / (‖x‖² + ε²)`.
///
/// It is 0, with a finite gradient, at `x̂ = x`, even for `x = 0` (Charbonnier, Blanc-Féraud, Aubert
/// and Barlaud, ICIP 1994).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Charbonnier {
    /// `ε > 0`; 1e-3.
    pub epsilon: f64,
    /// `λ ≥ 0`; 1e-2.
    pub lambda: f64,
}

impl Default for Charbonnier {
    fn default() -> Self {
        Self { epsilon: 1e-3, lambda: 1e-2 }
    }
}

impl Charbonnier {
    /// The loss of the network's own reconstruction of `x`.
    pub fn on<'a, T: Real, F: Frontend>(self, x: Observed<'a, T, F>) -> Loss<'a, T> {
        Loss::new(move |graph| {
            let latent = x.latent(graph)?;
            let misfit = x.misfit(graph, latent)?;
            self.formula(graph, x, misfit, |graph| x.round_trip(graph, latent))
        })
    }

    /// The loss of a reconstruction `x̂` that you supply.
    pub fn against<'a, T: Real, F: Frontend>(self, x: Observed<'a, T, F>, x_hat: Observed<'a, T, F>) -> Loss<'a, T> {
        Loss::new(move |graph| {
            let misfit = x.sum_of_squares(graph, x.data.distances(x_hat.data)?)?;
            self.formula(graph, x, misfit, |graph| x_hat.latent(graph))
        })
    }

    fn formula<'a, T: Real, F: Frontend>(
        self,
        graph: &mut Graph<'a, T>,
        x: Observed<'a, T, F>,
        misfit: Scalar,
        latent_of_x_hat: impl FnOnce(&mut Graph<'a, T>) -> Result<Var>,
    ) -> Result<Scalar> {
        require::positive("the Charbonnier ε", self.epsilon)?;
        require::non_negative("the Charbonnier λ", self.lambda)?;
        let floor = self.epsilon * self.epsilon;
        let size = x.squared_norm(graph)? + floor;
        let relative = ((misfit + floor).sqrt() - self.epsilon) / size.clone().sqrt();
        if self.lambda == 0.0 {
            return Ok(relative);
        }
        let (latent, again) = (x.latent(graph)?, latent_of_x_hat(graph)?);
        Ok(relative + self.lambda * graph.squared_distance(again, latent)? / size)
    }
}

/// The cross-modal loss from `a` to `b`, for samples that are paired. With `ξ_m = encode(m, x_m)`, it is
///
/// `β_align ‖ξ_a − ξ_b‖² + β_cross ‖decode(b, ξ_a) − x_b‖²`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CrossModal {
    /// `β_align ≥ 0`; 1.
    pub align: f64,
    /// `β_cross ≥ 0`; 1.
    pub cross: f64,
}

impl Default for CrossModal {
    fn default() -> Self {
        Self { align: 1.0, cross: 1.0 }
    }
}

impl CrossModal {
    /// The loss from the modality of `a` to that of `b`.
    pub fn between<'a, T: Real, A: Frontend, B: Frontend>(
        self,
        a: Observed<'a, T, A>,
        b: Observed<'a, T, B>,
    ) -> Loss<'a, T> {
        Loss::new(move |graph| {
            require::non_negative("β_align", self.align)?;
            require::non_negative("β_cross", self.cross)?;
            let (from, to) = (a.latent(graph)?, b.latent(graph)?);
            Ok(self.align * graph.squared_distance(from, to)? + self.cross * b.misfit(graph, from)?)
        })
    }
}

/// `‖translate(a, b, x_a) − x_b‖² / ‖x_b‖²`. With `a = b` and `.map(Scalar::sqrt)`, it is the usual
/// loss of an untied autoencoder.
pub fn relative_squared_error<'a, T: Real, A: Frontend, B: Frontend>(
    a: Observed<'a, T, A>,
    b: Observed<'a, T, B>,
) -> Loss<'a, T> {
    Loss::new(move |graph| {
        require::positive("the norm of the target of a relative error", crate::linalg::norm(&b.data.norms()))?;
        let latent = a.latent(graph)?;
        Ok(b.misfit(graph, latent)? / b.squared_norm(graph)?)
    })
}

/// The isometric rollout loss of batches `x_0 … x_T` under a latent step map `S`. With
/// `η_0 = encode(x_0)` and `η_k = S(η_{k−1})`, it is the mean over `k = 1 … T` of
///
/// `α_lat ‖η_k − encode(x_k)‖² + α_rec ‖decode(η_k) − x_k‖² + α_H (H(η_k) − H(η_0))²`.
///
/// `S` and `H` see latent states in the network's unit, so that the loss does not depend on the data's.
/// [`MultiModal::advance`](super::MultiModal::advance) applies `S` to what `encode` returns.
#[derive(Clone)]
pub struct Rollout<T> {
    /// `S`, from `2n` numbers to `2n`.
    pub step: Bound<T>,
    /// `α_lat ≥ 0`; 1.
    pub latent: f64,
    /// `α_rec ≥ 0`; 1.
    pub reconstruction: f64,
    /// `α_H > 0`, and a layer whose outputs over the batch add up to `H`; none by default.
    pub energy: Option<(f64, Bound<T>)>,
}

impl<T: Real> Rollout<T> {
    /// The default weights, for a step map from [`Params::attach`](crate::nn::Params::attach).
    pub fn new(step: Bound<T>) -> Self {
        Self { step, latent: 1.0, reconstruction: 1.0, energy: None }
    }

    /// The loss along `states[k] = x_k`, where sample `b` of each batch belongs to trajectory `b`.
    pub fn along<'a, F: Frontend>(self, states: Vec<Observed<'a, T, F>>) -> Loss<'a, T> {
        Loss::new(move |graph| {
            require::at_least("the number of states of a rollout", states.len(), 2)?;
            require::non_negative("α_lat", self.latent)?;
            require::non_negative("α_rec", self.reconstruction)?;
            let start = states[0].latent(graph)?;
            let (mut current, mut total) = (start, Scalar::from(0.0));
            for state in &states[1..] {
                current = graph.layer(&self.step, current)?;
                let target = state.latent(graph)?;
                total = total + self.latent * graph.squared_distance(current, target)?;
                total = total + self.reconstruction * state.misfit(graph, current)?;
                if let Some((weight, energy)) = &self.energy {
                    require::positive("α_H", *weight)?;
                    let (now, first) = (graph.layer(energy, current)?, graph.layer(energy, start)?);
                    total = total + *weight * (graph.sum(now) - graph.sum(first)).squared();
                }
            }
            Ok(total / (states.len() - 1) as f64)
        })
    }
}
