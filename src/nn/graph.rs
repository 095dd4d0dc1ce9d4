//! The description of a computation on a batch, built once and run many times.

use std::{collections::HashMap, ops::Index};

use super::{Params, Workspace};
use crate::{Real, Result, error::require, linalg::Matrix};

/// A value in a [`Graph`]: a matrix with one sample a row, or one that all samples share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    pub(super) index: usize,
    cols: usize,
    /// False for a value that all samples share.
    pub(super) per_sample: bool,
}

impl Var {
    /// The number of columns.
    pub fn cols(self) -> usize {
        self.cols
    }
}

/// What an [`Operation`] reads. `inputs[i]` is the value of its `i`-th argument.
pub struct Inputs<'a, T> {
    /// All parameters.
    pub params: &'a [Matrix<T>],
    /// The samples of the data that the rows stand for.
    pub samples: &'a [usize],
    pub(super) values: &'a [Matrix<T>],
    pub(super) arguments: &'a [Var],
}

impl<T> Index<usize> for Inputs<'_, T> {
    type Output = Matrix<T>;
    #[inline]
    fn index(&self, i: usize) -> &Matrix<T> {
        &self.values[self.arguments[i].index]
    }
}

/// What the pullback of an [`Operation`] adds to.
pub struct Adjoints<'a, T> {
    /// The gradient of all parameters.
    pub grads: &'a mut [Matrix<T>],
    pub(super) inputs: &'a Inputs<'a, T>,
    pub(super) adjoints: &'a mut [Matrix<T>],
    pub(super) touched: &'a mut [bool],
}

impl<T: Real> Adjoints<'_, T> {
    /// The derivative of the loss by the `i`-th argument, as summed so far.
    #[inline]
    pub fn of(&mut self, i: usize) -> &mut Matrix<T> {
        let (index, value) = (self.inputs.arguments[i].index, &self.inputs[i]);
        if !std::mem::replace(&mut self.touched[index], true) {
            self.adjoints[index].set_zero(value.rows(), value.cols());
        }
        &mut self.adjoints[index]
    }
}

/// A step of a [`Graph`] that is more than a [`Layer`](super::Layer): it has several arguments, or
/// reads the data in a form of its own.
pub trait Operation<T: Real>: Send + Sync {
    /// Sets the shape and the entries of `out`.
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace);

    /// Adds `out_bar` times the derivative to the adjoints. The default adds nothing.
    fn pullback(&self, _inputs: &Inputs<T>, _out_bar: &Matrix<T>, _adjoints: &mut Adjoints<T>, _work: &mut Workspace) {}

    /// Operations of one type with equal identities and arguments are computed once. The default shares nothing.
    fn identity(&self) -> Option<[u64; 2]> {
        None
    }

    /// False if the step depends on the batch through its arguments alone.
    fn reads_samples(&self) -> bool {
        true
    }

    /// Roughly the multiplications per sample, from which the batch is divided among threads.
    fn cost(&self) -> usize {
        0
    }
}

pub(super) struct Node<'a, T> {
    pub operation: Box<dyn Operation<T> + 'a>,
    pub arguments: Vec<Var>,
}

/// A computation on data borrowed for `'a`. Equal steps are merged, so the terms of a loss can be
/// written apart and still share their work.
pub struct Graph<'a, T> {
    pub(super) nodes: Vec<Node<'a, T>>,
    pub(super) params: Params<T>,
    pub(super) samples: Option<usize>,
    /// False if some step must see the whole batch at once.
    pub(super) divisible: bool,
    known: HashMap<(&'static str, [u64; 2], Vec<Var>), Var>,
}

impl<'a, T: Real> Graph<'a, T> {
    /// An empty graph for parameters like these.
    pub fn new(params: &Params<T>) -> Self {
        Self { nodes: vec![], params: params.clone(), samples: None, divisible: true, known: HashMap::new() }
    }

    /// The parameters as they were when the graph was made.
    pub fn params(&self) -> &Params<T> {
        &self.params
    }

    /// Declares data of `count` samples. All data of a graph are paired, sample by sample.
    pub fn declare_samples(&mut self, count: usize) -> Result<()> {
        require::at_least("the number of samples", count, 1)?;
        require::size("the number of samples in paired data", count, *self.samples.get_or_insert(count))
    }

    /// Adds a step whose result has `cols` columns.
    pub fn push<O: Operation<T> + 'a>(&mut self, operation: O, arguments: &[Var], cols: usize) -> Var {
        let per_sample = operation.reads_samples() || arguments.iter().any(|var| var.per_sample);
        let new = Var { index: self.nodes.len(), cols, per_sample };
        let key = operation.identity().map(|identity| (std::any::type_name::<O>(), identity, arguments.to_vec()));
        let var = key.map_or(new, |key| *self.known.entry(key).or_insert(new));
        if var == new {
            self.nodes.push(Node { operation: Box::new(operation), arguments: arguments.to_vec() });
        }
        var
    }

    /// False for the rows of the data, whose derivative nothing needs.
    pub(crate) fn varies(&self, var: Var) -> bool {
        !(var.per_sample && self.nodes[var.index].arguments.is_empty())
    }

    /// An identity for something that outlives the graph, and so keeps its address.
    pub fn address<X: ?Sized>(x: &X) -> u64 {
        std::ptr::from_ref(x).cast::<u8>().addr() as u64
    }
}
