//! Small standing waves on a Maxwellian background.

use std::f64::consts::TAU;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::{
    Real, Result,
    error::require,
    linalg::{Matrix, orthonormalize},
    snapshots::Fields,
};

/// Synthetic snapshots `F_b = f₀ + δF_b` of a 1D1V distribution function, over one period.
///
/// On `x ∈ [0, 2π)` and `v ∈ [−4, 4]`, `f₀ = (1 + sin(x)/2) exp(−v²/2)`. Mode `k` of `δF` has the
/// shape `X_k ψ_kᵀ` and the amplitudes `0.6ᵏ cos θ` in its even and `−0.6ᵏ sin θ` in its odd part, with
/// `θ = (k + 1) t + 0.3 k`. The `X_k` are `cos x, sin x, cos 2x, …` and the `ψ_k` come from
/// `v²ᵏ exp(−v²/4)`, both orthonormal. Each entry also has normal noise of size `1e-3`.
#[derive(Clone, Debug)]
pub struct Waves<T> {
    /// `f₀`, as a batch of one.
    pub background: Fields<T>,
    /// The `δF_b`.
    pub fluctuations: Fields<T>,
}

impl<T: Real> Waves<T> {
    /// `count` snapshots of `modes` modes, on a grid of `side × side` points.
    pub fn new(count: usize, side: usize, modes: usize, rng: &mut impl Rng) -> Result<Self> {
        require::even("the side of the grid", side)?;
        require::up_to("the number of modes", modes, side / 2, "half the side of the grid")?;
        require::at_least("the number of snapshots", count, 2)?;
        let x = |i: usize| TAU * i as f64 / side as f64;
        let v = |j: usize| 8.0 * j as f64 / (side - 1) as f64 - 4.0;
        let waves = Matrix::from_fn(side, modes, |i, k| {
            ((k / 2 + 1) as f64 * x(i) - TAU / 4.0 * (k % 2) as f64).cos() * (2.0 / side as f64).sqrt()
        });
        let profile = |j: usize, k: usize| (v(j) / 4.0).powi(2 * k as i32) * (-v(j) * v(j) / 4.0).exp();
        let profiles = orthonormalize(&Matrix::from_fn(side / 2, modes, profile));
        let [even, odd] = [0.0, TAU / 4.0].map(|lead| {
            Fields::computed([count, side, side / 2], |b, out| {
                let phase = |k: usize| (k + 1) as f64 * TAU * b as f64 / (count - 1) as f64 + 0.3 * k as f64;
                let amplitudes = Vec::from_iter((0..modes).map(|k| 0.6f64.powi(k as i32) * (phase(k) + lead).cos()));
                let mut weighted = waves.clone();
                weighted.combine_row(&amplitudes, |wave, amplitude| wave * amplitude);
                crate::linalg::product(out, weighted.view(), profiles.t());
            })
        });
        let clean = Fields::from_parity(&even?, &odd?)?;
        let noisy = clean.as_slice().iter().map(|x| T::of(x + 1e-3 * rng.sample::<f64, _>(StandardNormal)));
        let background = |_, i, j| T::of((1.0 + x(i).sin() / 2.0) * (-v(j) * v(j) / 2.0).exp());
        Ok(Self {
            background: Fields::from_fn([1, side, side], background)?,
            fluctuations: Fields::new(clean.shape(), noisy.collect())?,
        })
    }

    /// The `F_b`.
    pub fn snapshots(&self) -> Result<Fields<T>> {
        self.fluctuations.shifted(1.0, &self.background)
    }
}
