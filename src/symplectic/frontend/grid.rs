//! The frontend of fields on a grid.

use std::marker::PhantomData;

use faer::{MatMut, MatRef};

use super::{
    Frontend, Slot,
    bases::{Bases, Role},
};
use crate::{
    Real, Result,
    linalg::{Matrix, add_product, product},
    nn::{Adjoints, Graph, Inputs, Leaf, Operation, Params, Var, Workspace},
    size::{self, Size},
    snapshots::Fields,
};

/// Entries of a reconstruction that are formed at a time, so that they stay in the first cache.
const TILE: usize = 1536;

/// The bilinear frontend of [`Fields`]: `q = vec(Φxᵀ F⁺ Φv)` and `p = vec(Φxᵀ F⁻ Φv)`, so `N = mx · mv`.
///
/// `F±[:, j] = (F[:, j] ± F[:, Nv−1−j]) / √2` are the parts that are even and odd in `v`, for
/// `j < Nv/2`. The parameters are the frames `x` (`Nx × mx`) and `v` (`Nv/2 × mv`), and `vec` stacks
/// columns. The inverse is the transpose. The map is linear, so `(q, p)` are canonical by declaration
/// and not for the Vlasov bracket.
///
/// Its fit takes the leading singular vectors of all `F⁺` and `F⁻` in each direction, not centred.
#[derive(Clone, Debug)]
pub struct GridFrontend<MX = usize, MV = usize> {
    bases: Bases,
    modes: PhantomData<(MX, MV)>,
}

impl<MX: Size, MV: Size> GridFrontend<MX, MV> {
    /// For an even `nv`, `1 ≤ mx ≤ nx` and `1 ≤ mv ≤ nv / 2`.
    pub fn new(nx: usize, nv: usize, mx: MX, mv: MV) -> Result<Self> {
        Ok(Self { bases: Bases::new(nx, nv, mx.get(), mv.get())?, modes: PhantomData })
    }

    /// The frontend of spline coefficients, whose mass matrices are `RxᵀRx` and `RvᵀRv`.
    ///
    /// It projects `Rx F Rvᵀ`, and its inverse undoes that. An `Nv × Nv` factor `Rv` weights before the
    /// parity split, and one of half that size weights each part. Losses stay unweighted.
    pub fn with_metric<T: Real>(mut self, rx: &Matrix<T>, rv: &Matrix<T>) -> Result<Self> {
        self.bases.set_metric(rx, rv).map(|()| self)
    }

    fn project<'a, T: Real>(
        &self,
        graph: &mut Graph<'a, T>,
        slot: &Slot,
        fields: &'a Fields<T>,
        role: Role,
    ) -> Result<Var> {
        self.bases.require_grid(fields.shape())?;
        graph.declare_samples(fields.shape()[0])?;
        let bases = self.bases.trace(graph, slot, role)?;
        Ok(graph.push(Project(self.source(slot, fields)), &bases, 2 * self.bases.half_dim()))
    }

    fn source<'a, T: Real>(&self, slot: &Slot, fields: &'a Fields<T>) -> Source<'a, T> {
        Source { fields, scale: T::of(slot.unit.recip()), mx: self.bases.modes[0] }
    }
}

impl<MX: Size, MV: Size> Frontend for GridFrontend<MX, MV> {
    type Data<T: Real> = Fields<T>;
    const HALF_DIM: Option<usize> = size::product(MX::STATIC, MV::STATIC);

    fn half_dim(&self) -> usize {
        self.bases.half_dim()
    }

    fn describe(&self) -> String {
        format!("Grid({})", self.bases.describe())
    }

    fn leaves<T: Real>(&self) -> Vec<Leaf<T>> {
        self.bases.leaves()
    }

    fn encode<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, fields: &'a Fields<T>) -> Result<Var> {
        self.project(graph, slot, fields, Role::Analysis)
    }

    fn decode<T: Real>(&self, params: &Params<T>, slot: &Slot, z: &Matrix<T>) -> Result<Fields<T>> {
        let [x, v] = self.bases.synthesis(params, slot);
        Fields::computed([z.rows(), x.rows(), v.rows()], |b, out| {
            let profiles = Matrix::of_product(v.view(), self.bases.coefficients(z, b, slot.unit).t());
            product(out.transpose_mut(), profiles.view(), x.t());
        })
    }

    fn misfits<'a, T: Real>(
        &'a self,
        graph: &mut Graph<'a, T>,
        slot: &Slot,
        z: Var,
        fields: &'a Fields<T>,
    ) -> Result<Var> {
        let best = self.project(graph, slot, fields, Role::Analysis)?;
        let dual = self.project(graph, slot, fields, Role::Synthesis)?;
        let [x, v] = self.bases.trace(graph, slot, Role::Synthesis)?;
        let residuals = graph.push(Residuals(self.source(slot, fields)), &[x, v, best], 1);
        self.bases.misfits(graph, slot, z, [best, dual], residuals)
    }

    fn round_trip<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, z: Var) -> Result<Var> {
        self.bases.recoded(graph, slot, z, Role::Analysis)
    }

    fn fit<T: Real>(&self, own: &mut [Matrix<T>], fields: &Fields<T>) -> Result<()> {
        self.bases.require_grid(fields.shape())?;
        let weighted = self.bases.metric(Role::Analysis).map(|[x, v]| {
            Fields::computed(fields.shape(), |b, out| {
                product(out, x.t(), Matrix::of_product(fields.field(b), v.view()).view())
            })
        });
        let weighted = weighted.transpose()?;
        let fields = weighted.as_ref().unwrap_or(fields);
        let in_v = Vec::from_iter((0..fields.shape()[0]).map(|b| fields.field(b)));
        self.bases.fit(own, in_v.iter().map(|field| field.transpose()).collect(), in_v)
    }
}

/// Fields as an operation reads them: `F · scale`.
///
/// Between the two products of a projection, each sample has `mx` *profiles* in `v`. They are kept in
/// one `Nv × (B · mx)` matrix, the sample index fastest, so that the product in `v` is a single one.
struct Source<'a, T> {
    fields: &'a Fields<T>,
    scale: T,
    mx: usize,
}

impl<T: Real> Source<'_, T> {
    fn identity(&self) -> Option<[u64; 2]> {
        Some([Graph::<T>::address(self.fields), self.scale.wide().to_bits()])
    }

    fn cost(&self) -> usize {
        self.fields.values(0).len() * self.mx
    }

    /// The profiles of the sample in `row`.
    #[inline]
    fn profiles<'a>(&self, all: &'a Matrix<T>, row: usize) -> MatRef<'a, T> {
        all.reshaped(self.mx).subrows(row * all.rows(), all.rows())
    }

    #[inline]
    fn profiles_mut<'a>(&self, all: &'a mut Matrix<T>, row: usize) -> MatMut<'a, T> {
        let nv = all.rows();
        all.reshaped_mut(self.mx).subrows_mut(row * nv, nv)
    }
}

/// `vec(Xᵀ F V)` from `[X, V]`.
struct Project<'a, T>(Source<'a, T>);

impl<T: Real> Operation<T> for Project<'_, T> {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace) {
        let (source, x, v, rows) = (&self.0, inputs[0].view(), &inputs[1], inputs.samples.len());
        let [profiles, ..] = work.get::<[Matrix<T>; 4]>();
        profiles.resize(v.rows(), rows * source.mx);
        for (row, &b) in inputs.samples.iter().enumerate() {
            T::multiply(source.profiles_mut(profiles, row), false, source.scale, source.fields.field(b).transpose(), x);
        }
        product(out.resize(rows, source.mx * v.cols()).reshaped_mut(v.cols()), profiles.t(), v.view());
    }

    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, work: &mut Workspace) {
        let (source, v, [profiles, by_mode, profiles_bar, x_bar]) = (&self.0, &inputs[1], work.get::<[Matrix<T>; 4]>());
        let (mx, rows) = (source.mx, inputs.samples.len());
        add_product(adjoints.of(1).view_mut(), T::one(), profiles.view(), out_bar.reshaped(v.cols()));
        // With the modes adjacent, the product with a field needs no sums across a vector register.
        by_mode.resize(mx * rows, v.cols());
        for j in 0..v.cols() {
            let (from, to) = (out_bar.columns(j * mx..(j + 1) * mx), by_mode.col_mut(j));
            for (i, column) in from.chunks_exact(rows).enumerate() {
                to[i..].iter_mut().step_by(mx).zip(column).for_each(|(to, &from)| *to = from);
            }
        }
        profiles_bar.set_product(by_mode.view(), v.t());
        x_bar.set_zero(mx, inputs[0].rows());
        for (row, &b) in inputs.samples.iter().enumerate() {
            let own = profiles_bar.view().subrows(row * mx, mx);
            add_product(x_bar.view_mut(), source.scale, own, source.fields.field(b).transpose());
        }
        faer::zip!(adjoints.of(0).view_mut(), x_bar.t()).for_each(|faer::unzip!(sum, x)| *sum += *x);
    }

    fn identity(&self) -> Option<[u64; 2]> {
        self.0.identity()
    }

    fn cost(&self) -> usize {
        2 * self.0.cost()
    }
}

/// `‖X C Vᵀ − F‖²` of each sample from `[X, V, vec C]`. It only anchors a misfit, so it has no pullback.
struct Residuals<'a, T>(Source<'a, T>);

impl<T: Real> Operation<T> for Residuals<'_, T> {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace) {
        let (source, x, v, [profiles, tile]) = (&self.0, &inputs[0], &inputs[1], work.get::<[Matrix<T>; 2]>());
        profiles.set_product(v.view(), inputs[2].reshaped(v.cols()).transpose());
        let width = (TILE / v.rows()).max(1).next_multiple_of(4);
        out.resize(inputs.samples.len(), 1);
        for (row, &b) in inputs.samples.iter().enumerate() {
            let (mut sum, mut rest) = (0.0, source.fields.values(b));
            for first in (0..x.rows()).step_by(width) {
                tile.set_product(source.profiles(profiles, row), x.t().subcols(first, width.min(x.rows() - first)));
                let given;
                (given, rest) = rest.split_at(tile.as_slice().len());
                sum += T::squared_distance(tile.as_slice(), source.scale, given);
            }
            out[(row, 0)] = T::of(sum);
        }
    }

    fn identity(&self) -> Option<[u64; 2]> {
        self.0.identity()
    }

    fn cost(&self) -> usize {
        self.0.cost()
    }
}
