//! What the grid and the low-rank frontend share: bases in `x` and `v`, and losses in their coordinates.
//!
//! The parity split and the metric are folded into dense bases. With `V = join(Φv ⊕ Φv)`, the
//! *analysis* bases `Rxᵀ Φx` and `Rvᵀ V` give the coordinates `C = Axᵀ F Av`, and the *synthesis* bases
//! `Rx⁻¹ Φx` and `Rv⁻¹ V` the field `Sx C Svᵀ`. So the data are read as they are, and never copied.

use std::{f64::consts::FRAC_1_SQRT_2, sync::Arc};

use faer::MatRef;

use super::{
    Slot,
    contractions::{Gram, Misfit, along},
};
use crate::{
    Error, Real, Result,
    error::require,
    linalg::{Inverter, Matrix, Stack, add_product, leading_right_vectors},
    manifold::nearest_frame,
    nn::{Adjoints, Graph, Inputs, Leaf, Operation, Params, Var, Workspace},
};

/// Which way a pair of bases maps.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Analysis,
    Synthesis,
}

/// For each role, the matrices that multiply `Φx` and `V`.
type Metric = [[Matrix<f64>; 2]; 2];

#[derive(Clone, Debug)]
pub(super) struct Bases {
    /// `[Nx, Nv]`.
    pub grid: [usize; 2],
    /// `[mx, 2 mv]`: the shape of `C = [Q P]`.
    pub modes: [usize; 2],
    metric: Option<Arc<Metric>>,
}

/// `V = join(Φ ⊕ Φ)`: the even modes, then the odd ones.
fn with_parity<T: Real>(half: &Matrix<T>, out: &mut Matrix<T>) {
    let [h, modes] = half.shape();
    out.resize(2 * h, 2 * modes);
    for j in 0..2 * modes {
        let (low, high) = out.col_mut(j).split_at_mut(h);
        let sign = if j < modes { T::one() } else { -T::one() };
        for ((low, high), &x) in low.iter_mut().zip(high.iter_mut().rev()).zip(half.col(j % modes)) {
            *low = x * T::of(FRAC_1_SQRT_2);
            *high = sign * *low;
        }
    }
}

impl Bases {
    pub fn new(nx: usize, nv: usize, mx: usize, mv: usize) -> Result<Self> {
        require::even("Nv, the number of velocity points,", nv)?;
        require::up_to("mx, the number of modes in x,", mx, nx, "Nx")?;
        require::up_to("mv, the number of modes in v,", mv, nv / 2, "Nv / 2")?;
        Ok(Self { grid: [nx, nv], modes: [mx, 2 * mv], metric: None })
    }

    pub fn set_metric<T: Real>(&mut self, rx: &Matrix<T>, rv: &Matrix<T>) -> Result<()> {
        let [nx, nv] = self.grid;
        let halved = rv.rows() == nv / 2;
        require::shape("Rx", &rx.shape(), &[nx, nx])?;
        require::shape("Rv (Nv × Nv, or half that)", &rv.shape(), &[if halved { nv / 2 } else { nv }; 2])?;
        rx.require_finite("Rx")?;
        rv.require_finite("Rv")?;
        let mut rv = rv.cast();
        if halved {
            // Splitting, weighting both parts and joining again is one full-size factor.
            let (mut weighted, mut join) = (Matrix::default(), Matrix::default());
            with_parity(&rv, &mut weighted);
            with_parity(&Matrix::identity(nv / 2, nv / 2), &mut join);
            rv = Matrix::of_product(weighted.view(), join.t());
        }
        let invert = |r: &Matrix<f64>, what| {
            let mut inverse = r.clone();
            let regular =
                Inverter::default().invert(&mut inverse) && r.norm() * inverse.norm() * T::EPS < r.rows() as f64;
            regular.then_some(inverse).ok_or(Error::Singular { what })
        };
        let rx = rx.cast();
        self.metric = Some(Arc::new([[rx.t().into(), rv.t().into()], [invert(&rx, "Rx")?, invert(&rv, "Rv")?]]));
        Ok(())
    }

    pub fn half_dim(&self) -> usize {
        self.modes[0] * self.modes[1] / 2
    }

    pub fn describe(&self) -> String {
        let ([nx, nv], [mx, columns]) = (self.grid, self.modes);
        // A few digits of a weighted sum tell metrics apart, yet survive rounding in their factors.
        let digest = |r: &Matrix<f64>| {
            r.as_slice().iter().enumerate().map(|(i, x)| x.abs() * (1 + i * i % 17) as f64).sum::<f64>()
        };
        let metric = self
            .metric
            .as_ref()
            .map(|metric| format!(", metric {:.3e} {:.3e}", digest(&metric[0][0]), digest(&metric[0][1])));
        format!("{nx}, {nv}, {mx}, {}{}", columns / 2, metric.unwrap_or_default())
    }

    pub fn leaves<T: Real>(&self) -> Vec<Leaf<T>> {
        vec![Leaf::frame("x", self.grid[0], self.modes[0]), Leaf::frame("v", self.grid[1] / 2, self.modes[1] / 2)]
    }

    /// An error unless data of shape `[B, Nx, Nv]` lie on this grid.
    pub fn require_grid(&self, shape: [usize; 3]) -> Result<()> {
        require::shape("the grid of the fields", &shape[1..], &self.grid)
    }

    /// The two factors of this role, if there is a metric.
    pub fn metric<T: Real>(&self, role: Role) -> Option<[Matrix<T>; 2]> {
        self.metric.as_ref().map(|metric| metric[role as usize].each_ref().map(Matrix::cast))
    }

    /// The bases in `x` and in `v`. Without a metric, both roles have the same.
    pub fn trace<T: Real>(&self, graph: &mut Graph<T>, slot: &Slot, role: Role) -> Result<[Var; 2]> {
        let (x, v) = (slot.leaf(graph, "x")?, slot.leaf(graph, "v")?);
        let plain = [x, graph.push(Parity, &[v], self.modes[1])];
        let Some(metric) = &self.metric else { return Ok(plain) };
        Ok([0, 1].map(|side| {
            let factor = &metric[role as usize][side];
            graph.push(Weighted(factor.cast(), Graph::<T>::address(factor)), &[plain[side]], self.modes[side])
        }))
    }

    /// The synthesis bases as matrices.
    pub fn synthesis<T: Real>(&self, params: &Params<T>, slot: &Slot) -> [Matrix<T>; 2] {
        let own = &params.values()[slot.leaves.clone()];
        let mut bases = [own[0].clone(), Matrix::default()];
        with_parity(&own[1], &mut bases[1]);
        match self.metric(Role::Synthesis) {
            Some(metric) => [0, 1].map(|side| Matrix::of_product(metric[side].view(), bases[side].view())),
            None => bases,
        }
    }

    /// Row `b` of `z` as the `mx × 2mv` matrix `C`, times `factor`.
    pub fn coefficients<T: Real>(&self, z: &Matrix<T>, b: usize, factor: f64) -> Matrix<T> {
        Matrix::from_fn(self.modes[0], self.modes[1], |i, j| T::of(z[(b, i + self.modes[0] * j)].wide() * factor))
    }

    /// The coordinates, in the bases of `role`, of the field that `z` stands for: `(Axᵀ Sx) C (Svᵀ Av)`.
    pub fn recoded<T: Real>(&self, graph: &mut Graph<T>, slot: &Slot, z: Var, role: Role) -> Result<Var> {
        let (from, to) = (self.trace(graph, slot, Role::Synthesis)?, self.trace(graph, slot, role)?);
        let [x, v] = [0, 1].map(|side| graph.push(Gram, &[from[side], to[side]], self.modes[side]));
        let z = along(graph, z, v, self.modes[1], 1);
        Ok(along(graph, z, x, self.modes[0], self.modes[1]))
    }

    /// `‖Sx C Svᵀ − F‖²` of each sample, without forming a field; see [`Misfit`].
    ///
    /// `projections` are the coordinates of `F` in the analysis and in the synthesis bases, and
    /// `residuals` the misfits of the first.
    pub fn misfits<T: Real>(
        &self,
        graph: &mut Graph<T>,
        slot: &Slot,
        z: Var,
        projections: [Var; 2],
        residuals: Var,
    ) -> Result<Var> {
        let [best, dual] = projections;
        let weighted = self.recoded(graph, slot, z, Role::Synthesis)?;
        let best_weighted = self.recoded(graph, slot, best, Role::Synthesis)?;
        Ok(graph.push(Misfit, &[z, weighted, dual, best, best_weighted, residuals], 1))
    }

    /// Sets `Φx` and `Φv` from matrices whose rows are weighted profiles in `x`, and in `v`.
    pub fn fit<T: Real>(&self, own: &mut [Matrix<T>], in_x: Vec<MatRef<T>>, in_v: Vec<MatRef<T>>) -> Result<()> {
        // The even and odd parts are an orthogonal mix of the two halves, so these serve in their place.
        let halves = in_v.into_iter().flat_map(|rows| {
            let (low, high) = rows.split_at_col(self.grid[1] / 2);
            [low, high.reverse_cols()]
        });
        let (in_x, in_v) = (Stack::new(in_x), Stack::new(halves.collect()));
        let (x, v) = rayon::join(
            || leading_right_vectors(&in_x, self.modes[0]),
            || leading_right_vectors(&in_v, self.modes[1] / 2),
        );
        (own[0], own[1]) = (nearest_frame(x?), nearest_frame(v?));
        Ok(())
    }
}

struct Parity;

impl<T: Real> Operation<T> for Parity {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        with_parity(&inputs[0], out);
    }
    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        let ([h, modes], half_bar) = (inputs[0].shape(), adjoints.of(0));
        for j in 0..modes {
            let (even, odd) = (out_bar.col(j), out_bar.col(modes + j));
            for (i, sum) in half_bar.col_mut(j).iter_mut().enumerate() {
                *sum += (even[i] + even[2 * h - 1 - i] + odd[i] - odd[2 * h - 1 - i]) * T::of(FRAC_1_SQRT_2);
            }
        }
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([0; 2])
    }
}

/// A fixed factor times a basis, and the identity of the factor.
struct Weighted<T>(Matrix<T>, u64);

impl<T: Real> Operation<T> for Weighted<T> {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        out.set_product(self.0.view(), inputs[0].view());
    }
    fn pullback(&self, _: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        add_product(adjoints.of(0).view_mut(), T::one(), self.0.t(), out_bar.view());
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([self.1, 0])
    }
}
