//! Layers applied one after another.

use std::{ops::Range, sync::Arc};

use super::{At, Layer, Leaf, Workspace};
use crate::{Real, Result, error::require, linalg::Matrix};

/// Layers applied one after another. The parameters of the `i`-th are named `i.…`.
#[derive(Clone)]
pub struct Chain<T> {
    /// Each layer, and its share of the chain's parameters.
    links: Vec<(Arc<dyn Layer<T>>, Range<usize>)>,
    dims: Vec<usize>,
    leaves: Vec<Leaf<T>>,
}

#[derive(Default)]
struct Buffers<T> {
    /// The output of each layer but the last.
    values: Vec<Matrix<T>>,
    work: Vec<Workspace>,
    /// A derivative on its way into a layer, and out of it.
    passing: [Matrix<T>; 2],
}

impl<T: Real> Chain<T> {
    /// Each layer must take what the one before it gives.
    pub fn new(layers: Vec<Arc<dyn Layer<T>>>) -> Result<Self> {
        require::at_least("the number of layers", layers.len(), 1)?;
        let mut chain = Self { links: vec![], dims: vec![layers[0].dims()[0]], leaves: vec![] };
        for (i, layer) in layers.into_iter().enumerate() {
            require::size("the input size of a layer", layer.dims()[0], chain.dims[i])?;
            let first = chain.leaves.len();
            chain.leaves.extend(layer.leaves().into_iter().map(|leaf| leaf.under(i)));
            chain.dims.push(layer.dims()[1]);
            chain.links.push((layer, first..chain.leaves.len()));
        }
        Ok(chain)
    }

    /// Where the parameters of the `i`-th layer stand among the chain's.
    pub(crate) fn share(&self, i: usize) -> Range<usize> {
        self.links[i].1.clone()
    }

    fn point<'a>(&self, i: usize, at: At<'a, T>, values: &'a [Matrix<T>]) -> At<'a, T> {
        At { params: &at.params[self.share(i)], x: if i == 0 { at.x } else { &values[i - 1] } }
    }
}

impl<T: Real> Layer<T> for Chain<T> {
    fn dims(&self) -> [usize; 2] {
        [self.dims[0], self.dims[self.links.len()]]
    }

    fn describe(&self) -> String {
        self.links.iter().map(|(layer, _)| layer.describe()).collect::<Vec<_>>().join(" > ")
    }

    fn leaves(&self) -> Vec<Leaf<T>> {
        self.leaves.clone()
    }

    fn forward(&self, at: At<T>, y: &mut Matrix<T>, work: &mut Workspace) {
        let Buffers { values, work, .. } = work.get::<Buffers<T>>();
        if work.is_empty() {
            values.resize_with(self.links.len() - 1, Matrix::default);
            work.resize_with(self.links.len(), Workspace::default);
        }
        for (i, ((layer, _), work)) in self.links.iter().zip(work).enumerate() {
            let (before, after) = values.split_at_mut(i);
            let out = after.first_mut().map_or(&mut *y, |out| out.resize(at.x.rows(), self.dims[i + 1]));
            layer.forward(self.point(i, at, before), out, work);
        }
    }

    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        mut grads: Option<&mut [Matrix<T>]>,
        work: &mut Workspace,
    ) {
        let Buffers { values, work, passing: [first, second] } = work.get::<Buffers<T>>();
        let (mut incoming, mut outgoing) = (first, second);
        for (i, (layer, share)) in self.links.iter().enumerate().rev() {
            let from = if i + 1 == self.links.len() { y_bar } else { &*incoming };
            let to = if i == 0 { &mut *x_bar } else { outgoing.resize(at.x.rows(), self.dims[i]) };
            let grads = grads.as_deref_mut().map(|grads| &mut grads[share.clone()]);
            layer.pullback(self.point(i, at, values), from, to, grads, &mut work[i]);
            (incoming, outgoing) = (outgoing, incoming);
        }
    }

    fn tangent(&self, at: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        let Buffers { values, work, passing: [first, second] } = work.get::<Buffers<T>>();
        let (mut incoming, mut outgoing) = (first, second);
        for (i, (layer, _)) in self.links.iter().enumerate() {
            let from = if i == 0 { dx } else { &*incoming };
            let to = if i + 1 == self.links.len() { &mut *dy } else { outgoing.resize(dx.rows(), self.dims[i + 1]) };
            layer.tangent(self.point(i, at, values), from, to, &mut work[i]);
            (incoming, outgoing) = (outgoing, incoming);
        }
    }

    fn inverse(&self) -> Option<Arc<dyn Layer<T>>> {
        let links = self.links.iter().rev().map(|(layer, share)| Some((layer.inverse()?, share.clone())));
        let dims = self.dims.iter().rev().copied().collect();
        Some(Arc::new(Self { links: links.collect::<Option<_>>()?, dims, leaves: self.leaves.clone() }))
    }
}
