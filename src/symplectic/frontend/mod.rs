//! Maps between the data of a modality and canonical coordinates.

mod bases;
mod contractions;
mod grid;
mod low_rank;
mod particles;
mod truncation;

use std::{ops::Range, sync::Arc};

pub use grid::GridFrontend;
pub use low_rank::LowRankFrontend;
pub use particles::ParticleFrontend;

use super::model::times;
use crate::{
    Real, Result,
    error::require,
    linalg::Matrix,
    nn::{At, Graph, Layer, Leaf, Params, Var, Workspace},
    size::Size,
    snapshots::Samples,
};

/// A frontend's place in a network.
#[derive(Clone, Debug)]
pub struct Slot {
    pub(super) name: &'static str,
    pub(super) index: usize,
    /// Where its parameters stand among the network's.
    pub leaves: Range<usize>,
    /// Data are divided by this on their way in, and multiplied by it on their way out.
    pub unit: f64,
}

impl Slot {
    /// The frontend's parameter of this name, as a value of the graph.
    pub fn leaf<T: Real>(&self, graph: &mut Graph<T>, name: &str) -> Result<Var> {
        graph.leaf(&format!("{}.{name}", self.name))
    }

    /// Applies one of the frontend's layers; `role` tells them apart.
    fn apply<T: Real>(&self, graph: &mut Graph<T>, role: u64, layer: impl Layer<T> + 'static, x: Var) -> Result<Var> {
        graph.apply(Arc::new(layer), self.leaves.clone(), 2 * self.index as u64 + role, x)
    }
}

/// A map `E` from data to `2N` canonical coordinates, and a map `D` back, with shared parameters.
///
/// If your samples are plain vectors, implement the much smaller [`LayerFrontend`] instead. All
/// coordinates here are in the network's unit, and all data in their own.
pub trait Frontend: Send + Sync {
    /// A batch of samples.
    type Data<T: Real>: Samples;

    /// `N`, if the compiler knows it.
    const HALF_DIM: Option<usize> = None;

    /// `N`.
    fn half_dim(&self) -> usize;

    /// The kind and every setting. It is saved with the parameters, and compared when they are used.
    fn describe(&self) -> String;

    /// The parameters.
    fn leaves<T: Real>(&self) -> Vec<Leaf<T>>;

    /// `E x`, one sample a row.
    fn encode<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, x: &'a Self::Data<T>) -> Result<Var>;

    /// `D z` for each row of `z`.
    fn decode<T: Real>(&self, params: &Params<T>, slot: &Slot, z: &Matrix<T>) -> Result<Self::Data<T>>;

    /// `‖D z − x‖²` of each sample in the network's unit, as one column.
    fn misfits<'a, T: Real>(
        &'a self,
        graph: &mut Graph<'a, T>,
        slot: &Slot,
        z: Var,
        x: &'a Self::Data<T>,
    ) -> Result<Var>;

    /// `E (D z)`.
    fn round_trip<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, z: Var) -> Result<Var>;

    /// Sets the frontend's `own` parameters from data, without training. The default leaves them.
    fn fit<T: Real>(&self, _own: &mut [Matrix<T>], _x: &Self::Data<T>) -> Result<()> {
        Ok(())
    }
}

/// A [`Frontend`] for samples that are the rows of a [`Matrix`], given by two layers with the same
/// parameters. `examples/custom_frontend.rs` writes one in dfdx.
pub trait LayerFrontend: Send + Sync {
    /// `N`, if the compiler knows it.
    const STATIC_HALF_DIM: Option<usize> = None;

    /// `E`, from a sample to `(q, p)`.
    fn encoder<T: Real>(&self) -> impl Layer<T> + 'static;

    /// `D`, from `(q, p)` to a sample.
    fn decoder<T: Real>(&self) -> impl Layer<T> + 'static;

    /// Sets the layers' `own` parameters from data, without training. The default leaves them.
    fn fit_layers<T: Real>(&self, _own: &mut [Matrix<T>], _x: &Matrix<T>) -> Result<()> {
        Ok(())
    }
}

impl<F: LayerFrontend> Frontend for F {
    type Data<T: Real> = Matrix<T>;
    const HALF_DIM: Option<usize> = F::STATIC_HALF_DIM;

    fn half_dim(&self) -> usize {
        self.encoder::<f64>().dims()[1] / 2
    }

    fn describe(&self) -> String {
        self.encoder::<f64>().describe()
    }

    fn leaves<T: Real>(&self) -> Vec<Leaf<T>> {
        self.encoder().leaves()
    }

    fn encode<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, x: &'a Matrix<T>) -> Result<Var> {
        let x = graph.rows(x, slot.unit.recip())?;
        slot.apply(graph, 0, self.encoder(), x)
    }

    fn decode<T: Real>(&self, params: &Params<T>, slot: &Slot, z: &Matrix<T>) -> Result<Matrix<T>> {
        let mut graph = Graph::new(params);
        let z = graph.rows(z, 1.0)?;
        let x = slot.apply(&mut graph, 1, self.decoder(), z)?;
        times(graph.evaluate(x)?, slot.unit)
    }

    fn misfits<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, z: Var, x: &'a Matrix<T>) -> Result<Var> {
        let (decoded, x) = (slot.apply(graph, 1, self.decoder(), z)?, graph.rows(x, slot.unit.recip())?);
        graph.row_distances(decoded, x)
    }

    fn round_trip<'a, T: Real>(&'a self, graph: &mut Graph<'a, T>, slot: &Slot, z: Var) -> Result<Var> {
        let decoded = slot.apply(graph, 1, self.decoder(), z)?;
        slot.apply(graph, 0, self.encoder(), decoded)
    }

    fn fit<T: Real>(&self, own: &mut [Matrix<T>], x: &Matrix<T>) -> Result<()> {
        require::size("the number of values per sample", x.cols(), self.encoder::<T>().dims()[0])?;
        x.require_finite("the data")?;
        self.fit_layers(own, x)
    }
}

/// The frontend of states that are canonical already: rows `(q, p)` of this half dimension, unchanged.
#[derive(Clone, Copy, Debug)]
pub struct Canonical<N = usize>(pub N);

impl<N: Size> LayerFrontend for Canonical<N> {
    const STATIC_HALF_DIM: Option<usize> = N::STATIC;
    fn encoder<T: Real>(&self) -> impl Layer<T> + 'static {
        Identity(2 * self.0.get())
    }
    fn decoder<T: Real>(&self) -> impl Layer<T> + 'static {
        self.encoder()
    }
}

struct Identity(usize);

impl<T: Real> Layer<T> for Identity {
    fn dims(&self) -> [usize; 2] {
        [self.0; 2]
    }
    fn describe(&self) -> String {
        format!("Canonical({})", self.0 / 2)
    }
    fn forward(&self, at: At<T>, y: &mut Matrix<T>, _: &mut Workspace) {
        y.assign(at.x);
    }
    fn pullback(
        &self,
        _: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        _: Option<&mut [Matrix<T>]>,
        _: &mut Workspace,
    ) {
        x_bar.assign(y_bar);
    }
}
