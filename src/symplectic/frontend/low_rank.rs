//! The frontend of fields in low-rank form.

use std::marker::PhantomData;

use rayon::prelude::*;

use super::{
    Frontend, Slot,
    bases::{Bases, Role},
    contractions::{Pairing, along},
    truncation::Truncation,
};
use crate::{
    Real, Result,
    error::require,
    linalg::{DenseSvd, Matrix, add_product, orthonormalize},
    nn::{Graph, Inputs, Leaf, Operation, Params, Var, Workspace},
    size::{self, Size},
    snapshots::Factors,
};

/// The frontend of [`Factors`]. It gives what a [`GridFrontend`](super::GridFrontend) with the same
/// bases gives for `F = X S Vᵀ`, in any gauge, and never assembles `F`.
///
/// Its inverse truncates the SVD of `[Q P]` to the output rank, and returns orthonormal `X` and `V`.
#[derive(Clone, Debug)]
pub struct LowRankFrontend<MX = usize, MV = usize> {
    bases: Bases,
    output_rank: usize,
    modes: PhantomData<(MX, MV)>,
}

impl<MX: Size, MV: Size> LowRankFrontend<MX, MV> {
    /// For an even `nv`, `1 ≤ mx ≤ nx` and `1 ≤ mv ≤ nv / 2`. The output rank is `min(mx, 2 mv, mx mv)`.
    pub fn new(nx: usize, nv: usize, mx: MX, mv: MV) -> Result<Self> {
        let bases = Bases::new(nx, nv, mx.get(), mv.get())?;
        Self { bases, output_rank: 0, modes: PhantomData }.with_output_rank(mx.get() * mv.get())
    }

    /// Decodes to at most this rank.
    pub fn with_output_rank(self, rank: usize) -> Result<Self> {
        require::at_least("the output rank", rank, 1)?;
        Ok(Self { output_rank: rank.min(self.full_rank()), ..self })
    }

    /// As [`GridFrontend::with_metric`](super::GridFrontend::with_metric).
    pub fn with_metric<T: Real>(mut self, rx: &Matrix<T>, rv: &Matrix<T>) -> Result<Self> {
        self.bases.set_metric(rx, rv).map(|()| self)
    }

    fn full_rank(&self) -> usize {
        self.bases.modes[0].min(self.bases.modes[1])
    }

    fn project<'a, T: Real>(
        &self,
        graph: &mut Graph<'a, T>,
        slot: &Slot,
        factors: &'a Factors<T>,
        role: Role,
    ) -> Result<Var> {
        self.bases.require_grid(factors.shape())?;
        let ([x, v], [left, right]) = (self.bases.trace(graph, slot, role)?, factors.sides());
        let (left, right) = (graph.rows(left, slot.unit.recip())?, graph.rows(right, 1.0)?);
        let sides = [along(graph, left, x, self.bases.grid[0], 1), along(graph, right, v, self.bases.grid[1], 1)];
        Ok(graph.push(Pairing { rank: factors.rank(), modes: self.bases.modes }, &sides, 2 * self.bases.half_dim()))
    }

    /// The coordinates of `D z`, which are those of `z` unless the output rank cuts them.
    fn truncated<T: Real>(&self, graph: &mut Graph<T>, slot: &Slot, z: Var) -> Result<Var> {
        if self.output_rank == self.full_rank() {
            return Ok(z);
        }
        slot.apply(graph, 0, Truncation { shape: self.bases.modes, rank: self.output_rank }, z)
    }
}

/// `Q` and `T` with `A = Q T`, `Q` orthonormal and `T` triangular with no negative diagonal entry.
fn thin_qr<T: Real>(a: &Matrix<T>) -> [Matrix<T>; 2] {
    let q = orthonormalize(a);
    let t = Matrix::of_product(q.t(), a.view());
    [q, t]
}

impl<MX: Size, MV: Size> Frontend for LowRankFrontend<MX, MV> {
    type Data<T: Real> = Factors<T>;
    const HALF_DIM: Option<usize> = size::product(MX::STATIC, MV::STATIC);

    fn half_dim(&self) -> usize {
        self.bases.half_dim()
    }

    fn describe(&self) -> String {
        format!("LowRank({}, rank {})", self.bases.describe(), self.output_rank)
    }

    fn leaves<T: Real>(&self) -> Vec<Leaf<T>> {
        self.bases.leaves()
    }

    fn encode<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, factors: &'a Factors<T>) -> Result<Var> {
        self.project(graph, slot, factors, Role::Analysis)
    }

    fn decode<T: Real>(&self, params: &Params<T>, slot: &Slot, z: &Matrix<T>) -> Result<Factors<T>> {
        let bases = self.bases.synthesis(params, slot).map(|basis| basis.cast::<f64>());
        let samples = (0..z.rows()).into_par_iter().map(|b| {
            let svd = DenseSvd::of(self.bases.coefficients(z, b, 1.0).view())?;
            let side = |basis: &Matrix<f64>, vectors: &Matrix<f64>| {
                thin_qr(&Matrix::of_product(basis.view(), vectors.view().subcols(0, self.output_rank)))
            };
            let ([x, mut t_x], [v, t_v]) = (side(&bases[0], &svd.u), side(&bases[1], &svd.v));
            t_x.combine_row(&svd.sigma[..self.output_rank], |t, sigma| t * sigma * slot.unit);
            Ok([x.cast(), Matrix::of_product(t_x.view(), t_v.t()).cast().unless_overflowed("a field")?, v.cast()])
        });
        Factors::new(&samples.collect::<Result<Vec<_>>>()?)
    }

    fn misfits<'a, T: Real>(
        &'a self,
        graph: &mut Graph<'a, T>,
        slot: &Slot,
        z: Var,
        factors: &'a Factors<T>,
    ) -> Result<Var> {
        let best = self.project(graph, slot, factors, Role::Analysis)?;
        let dual = self.project(graph, slot, factors, Role::Synthesis)?;
        let bases = [self.bases.trace(graph, slot, Role::Analysis)?, self.bases.trace(graph, slot, Role::Synthesis)?];
        let residuals = graph.push(Residuals { factors, scale: slot.unit.recip() }, bases.as_flattened(), 1);
        let z = self.truncated(graph, slot, z)?;
        self.bases.misfits(graph, slot, z, [best, dual], residuals)
    }

    fn round_trip<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, z: Var) -> Result<Var> {
        let z = self.truncated(graph, slot, z)?;
        self.bases.recoded(graph, slot, z, Role::Analysis)
    }

    fn fit<T: Real>(&self, own: &mut [Matrix<T>], factors: &Factors<T>) -> Result<()> {
        self.bases.require_grid(factors.shape())?;
        let metric = self.bases.metric(Role::Analysis);
        // With one side's orthonormal factor dropped, few rows have the singular vectors of the field.
        let profiles = |b| {
            let sides = factors.pair(b);
            let weighted = |side: usize| match &metric {
                Some(metric) => Matrix::of_product(metric[side].t(), sides[side]),
                None => sides[side].into(),
            };
            let sides = [weighted(0), weighted(1)];
            [0, 1].map(|side| Matrix::of_product(thin_qr(&sides[1 - side])[1].view(), sides[side].t()))
        };
        let profiles: Vec<_> = (0..factors.shape()[0]).into_par_iter().map(profiles).collect();
        let [in_x, in_v] = [0, 1].map(|side| profiles.iter().map(|pair| pair[side].view()).collect());
        self.bases.fit(own, in_x, in_v)
    }
}

/// The squared distance of `F = U Vᵀ` from its projection, from the analysis and the synthesis bases.
///
/// With each factor split into its projection and a rest, `F − U∥ V∥ᵀ = [U⊥ U∥] [V V⊥]ᵀ`. Every term of
/// that product's norm holds two rests, so nothing large cancels.
struct Residuals<'a, T> {
    factors: &'a Factors<T>,
    scale: f64,
}

impl<T: Real> Operation<T> for Residuals<'_, T> {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace) {
        let ([both, inner], grams) = work.get::<([Matrix<T>; 2], [Matrix<T>; 2])>();
        let rank = self.factors.rank();
        out.resize(inputs.samples.len(), 1);
        for (row, &b) in inputs.samples.iter().enumerate() {
            let mut size = self.scale;
            for (side, factor) in self.factors.pair(b).into_iter().enumerate() {
                let (mut first, mut second) = both.resize(factor.nrows(), 2 * rank).view_mut().split_at_col_mut(rank);
                first.copy_from(factor);
                second.copy_from(first.as_ref());
                let largest = T::largest(both.as_slice()).max(T::min_positive_value());
                both.scale(largest.recip());
                size *= largest.wide();
                let (mut first, mut second) = both.view_mut().split_at_col_mut(rank);
                inner.set_product(inputs[side].t(), first.as_ref());
                let synthesis = inputs[2 + side].view();
                if side == 0 {
                    add_product(first.as_mut(), -T::one(), synthesis, inner.view());
                    crate::linalg::product(second, synthesis, inner.view());
                } else {
                    add_product(second.as_mut(), -T::one(), synthesis, inner.view());
                }
                grams[side].set_product(both.t(), both.view());
            }
            out[(row, 0)] = T::of(T::dot(grams[0].as_slice(), grams[1].as_slice()) * size * size);
        }
    }

    fn identity(&self) -> Option<[u64; 2]> {
        Some([Graph::<T>::address(self.factors), self.scale.to_bits()])
    }

    fn cost(&self) -> usize {
        self.factors.sides().iter().map(|side| 6 * side.cols() * self.factors.rank()).sum()
    }
}
