//! The interface of a differentiable map between batches.

use std::{any::Any, ops::Range, sync::Arc};

use super::{Graph, Leaf, Params, by_column};
use crate::{Real, Result, linalg::Matrix};

/// Buffers that one use of a layer keeps from call to call, and from a forward pass to its pullback.
#[derive(Default)]
pub struct Workspace(Option<Box<dyn Any + Send>>);

impl Workspace {
    /// The stored value, which the first call makes with `Default`. Always ask for one type.
    #[inline]
    pub fn get<S: Default + Send + 'static>(&mut self) -> &mut S {
        let stored = self.0.get_or_insert_with(|| Box::new(S::default()));
        stored.downcast_mut().expect("a workspace holds one type")
    }
}

/// The point at which a layer is evaluated or differentiated.
#[derive(Clone, Copy)]
pub struct At<'a, T> {
    /// The layer's own parameters, in the order of [`Layer::leaves`].
    pub params: &'a [Matrix<T>],
    /// The input, one sample a row.
    pub x: &'a Matrix<T>,
}

/// A differentiable map that acts on each row of a batch alone.
///
/// Outputs arrive with their right shape and arbitrary entries. [`pullback`](Self::pullback) and
/// [`tangent`](Self::tangent) follow a [`forward`](Self::forward) call at the same point with the same
/// workspace. [`AutoLayer`](super::autodiff::AutoLayer) derives all of this from a formula.
pub trait Layer<T: Real>: Send + Sync {
    /// The numbers per sample that go in, and that come out.
    fn dims(&self) -> [usize; 2];

    /// The kind and every setting. It is saved with the parameters, and compared when they are used.
    fn describe(&self) -> String;

    /// The parameters.
    fn leaves(&self) -> Vec<Leaf<T>> {
        vec![]
    }

    /// `y ← f(x)`.
    fn forward(&self, at: At<T>, y: &mut Matrix<T>, work: &mut Workspace);

    /// Sets `x̄ ← ȳ ∂f/∂x`, and adds `ȳ ∂f/∂θ` to `grads` if they are wanted.
    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        grads: Option<&mut [Matrix<T>]>,
        work: &mut Workspace,
    );

    /// `dy ← (∂f/∂x) dx`. The default takes one pullback for each output.
    fn tangent(&self, at: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        let (mut y_bar, mut x_bar) = (Matrix::zeros(dy.rows(), dy.cols()), dx.clone());
        for j in 0..dy.cols() {
            y_bar.col_mut(j).fill(T::one());
            self.pullback(at, &y_bar, &mut x_bar, None, work);
            y_bar.col_mut(j).fill(T::zero());
            let sums = dy.col_mut(j);
            sums.fill(T::zero());
            by_column([&x_bar, dx], |[slope, dx]| (0..sums.len()).for_each(|b| sums[b] += slope[b] * dx[b]));
        }
    }

    /// The layer that undoes this one with the same parameters, if there is one.
    fn inverse(&self) -> Option<Arc<dyn Layer<T>>> {
        None
    }
}

/// A layer that knows where its parameters stand in a [`Params`]; see [`Params::attach`].
#[derive(Clone)]
pub struct Bound<T> {
    pub(crate) layer: Arc<dyn Layer<T>>,
    pub(crate) leaves: Range<usize>,
    /// The architecture of the network that it belongs to, and that network's first parameter.
    pub(crate) owner: (String, usize),
}

impl<T: Real> Bound<T> {
    /// The layer itself.
    pub fn layer(&self) -> &dyn Layer<T> {
        &*self.layer
    }

    /// Its own share of `params`.
    pub fn own<'a>(&self, params: &'a Params<T>) -> Result<&'a [Matrix<T>]> {
        params.require_part(&self.owner.0, self.owner.1)?;
        Ok(&params.values()[self.leaves.clone()])
    }

    /// The layer's output for each row of `x`.
    pub fn apply(&self, params: &Params<T>, x: &Matrix<T>) -> Result<Matrix<T>> {
        let mut graph = Graph::new(params);
        let x = graph.rows(x, 1.0)?;
        let y = graph.layer(self, x)?;
        graph.evaluate(y)
    }
}
