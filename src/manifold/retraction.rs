//! Moving a frame along a tangent vector.

use super::{Restorer, Tangent};
use crate::{
    Real,
    linalg::{Inverter, Matrix, add_product},
};

/// A rotation `f(W)` that carries `Y` along `Y A + C`, with `W = Y A Yᵀ + C Yᵀ − Y Cᵀ`.
///
/// `W` is `m × m` and never formed: both retractions cost `O(m k²)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub enum Retraction {
    /// `(I − W/2)⁻¹ (I + W/2)` (Wen and Yin, Math. Program. 142, 2013).
    #[default]
    Cayley,
    /// `exp(W)`, the geodesic of the canonical metric.
    Geodesic,
}

impl Retraction {
    /// The frame reached from `y` along `step`.
    pub fn apply<T: Real>(self, y: &Matrix<T>, step: &Tangent<T>) -> Matrix<T> {
        let (mut rotation, mut moved) = (Rotation::default(), y.clone());
        rotation.prepare(self, step);
        rotation.rotate(&mut moved, step);
        moved
    }
}

/// The `k × k` matrices that describe `f(W)`, in reusable buffers.
///
/// With `Γ = CᵀC`, `W [Y C] = [Y C] K` for `K = [A −Γ; I 0]`. Write `f(x) = 1 + x φ(x)`, and let
/// `[P₁; P₂]` be the first block column of `φ(K)`. Then `φ(W) Y = Y P₁ + C P₂`, and
/// `f(W) Y = Y + Y (A P₁ − Γ P₂) + C P₁`.
#[derive(Default)]
pub struct Rotation<T> {
    gram: Matrix<T>,
    p1: Matrix<T>,
    p2: Matrix<T>,
    work: [Matrix<T>; 4],
    inverter: Inverter<T>,
    restorer: Restorer<T>,
}

impl<T: Real> Rotation<T> {
    pub fn prepare(&mut self, retraction: Retraction, step: &Tangent<T>) {
        self.gram.set_product(step.horizontal.t(), step.horizontal.view());
        match retraction {
            Retraction::Cayley => {
                // P₁ = (I − A/2 + Γ/4)⁻¹. Its symmetric part is at least I, so it exists.
                self.p1.assign(&self.gram).combine(&step.vertical, |gram, a| gram * T::of(0.25) - a * T::of(0.5));
                self.p1.add_diagonal(T::one());
                self.inverter.invert(&mut self.p1);
                self.p2.assign(&self.p1).scale(T::of(0.5));
            }
            Retraction::Geodesic => self.exponential(&step.vertical),
        }
    }

    /// `φ(K) = (exp K − I) / K`, by a Taylor series of `K / 2ˢ` and `s` doublings.
    fn exponential(&mut self, a: &Matrix<T>) {
        let k = a.rows();
        // K is similar to [A −Γ/γ; γI 0] for γ² = ‖Γ‖, and it is that norm which counts.
        let size = a.norm() + self.gram.norm().sqrt();
        let doublings = (2.0 * size).log2().ceil().clamp(0.0, 100.0);
        let shrink = T::of((-doublings).exp2());
        let [generator, phi, power, next] = &mut self.work;
        generator.set_zero(2 * k, 2 * k);
        for j in 0..k {
            generator[(k + j, j)] = shrink;
            for i in 0..k {
                generator[(i, j)] = shrink * a[(i, j)];
                generator[(i, k + j)] = -shrink * self.gram[(i, j)];
            }
        }
        phi.set_zero(2 * k, 2 * k).add_diagonal(T::one());
        for degree in (2..=if size_of::<T>() == 4 { 10 } else { 17 }).rev() {
            next.set_product(generator.view(), phi.view()).scale(T::of(1.0 / f64::from(degree)));
            phi.assign(next).add_diagonal(T::one());
        }
        for _ in 0..doublings as usize {
            // φ(2K) = φ(K) (I + K φ(K) / 2).
            power.set_product(generator.view(), phi.view());
            next.set_product(phi.view(), power.view());
            phi.add_scaled(T::of(0.5), next);
            generator.scale(T::of(2.0));
        }
        self.p1.resize(k, k).view_mut().copy_from(phi.view().submatrix(0, 0, k, k));
        self.p2.resize(k, k).view_mut().copy_from(phi.view().submatrix(k, 0, k, k));
    }

    /// `Y ← f(W) Y`, with the rounding of the step taken out again, so that it cannot accumulate.
    pub fn rotate(&mut self, y: &mut Matrix<T>, step: &Tangent<T>) {
        let [within, change, ..] = &mut self.work;
        within.set_product(step.vertical.view(), self.p1.view());
        add_product(within.view_mut(), -T::one(), self.gram.view(), self.p2.view());
        change.set_product(y.view(), within.view());
        add_product(change.view_mut(), T::one(), step.horizontal.view(), self.p1.view());
        y.add_scaled(T::one(), change);
        self.restorer.restore(y);
    }

    /// `Y⊥ ← f(W) Y⊥ = Y⊥ − φ(W) Y Ĉᵀ`, where `C = Y⊥ Ĉ`. Call it before `y` is rotated.
    pub fn rotate_complement(
        &mut self,
        y: &Matrix<T>,
        step: &Tangent<T>,
        complement: &mut Matrix<T>,
        c_hat: &Matrix<T>,
    ) {
        let mean = self.work[0].set_product(y.view(), self.p1.view());
        add_product(mean.view_mut(), T::one(), step.horizontal.view(), self.p2.view());
        add_product(complement.view_mut(), -T::one(), mean.view(), c_hat.t());
    }
}
