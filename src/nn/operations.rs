//! The steps that every loss is made of.

use std::{ops::Range, sync::Arc};

use super::{Adjoints, At, Bound, Graph, Inputs, Layer, Operation, Scalar, Var, Workspace};
use crate::{Real, Result, error::require, linalg::Matrix, simd::dispatch};

/// Calls `f` on each column of matrices of one shape, compiled for vector instructions.
#[inline(always)]
pub fn by_column<T: Real, const N: usize>(matrices: [&Matrix<T>; N], mut f: impl FnMut([&[T]; N])) {
    let [rows, cols] = matrices[0].shape();
    dispatch(
        #[inline(always)]
        move || {
            let mut rest = matrices.map(Matrix::as_slice);
            for _ in 0..cols {
                let mut columns = rest;
                for i in 0..N {
                    (columns[i], rest[i]) = rest[i].split_at(rows);
                }
                f(columns);
            }
        },
    );
}

impl<'a, T: Real> Graph<'a, T> {
    /// The rows of `data` that are in the batch, times `scale`.
    pub fn rows(&mut self, data: &'a Matrix<T>, scale: f64) -> Result<Var> {
        self.declare_samples(data.rows())?;
        data.require_finite("the data")?;
        Ok(self.push(Rows { data, scale }, &[], data.cols()))
    }

    /// The parameter of this name.
    pub fn leaf(&mut self, name: &str) -> Result<Var> {
        let index = self.params.position(name)?;
        Ok(self.push(LeafValue(index), &[], self.params.values()[index].cols()))
    }

    /// A layer applied to each row of `x`.
    pub fn layer(&mut self, bound: &Bound<T>, x: Var) -> Result<Var> {
        bound.own(&self.params)?;
        self.apply(bound.layer.clone(), bound.leaves.clone(), Self::address(&*bound.layer), x)
    }

    /// The same for a layer whose parameters are known to be at `leaves`.
    pub(crate) fn apply(
        &mut self,
        layer: Arc<dyn Layer<T>>,
        leaves: Range<usize>,
        identity: u64,
        x: Var,
    ) -> Result<Var> {
        let [input, output] = layer.dims();
        require::size("the number of values per sample", x.cols(), input)?;
        let cost = input + output + layer.leaves().iter().map(|leaf| leaf.shape[0] * leaf.shape[1]).sum::<usize>();
        Ok(self.push(Apply { layer, leaves, identity, output, cost }, &[x], output))
    }

    /// `‖a − b‖²` of each row, as one column.
    pub fn row_distances(&mut self, a: Var, b: Var) -> Result<Var> {
        require::size("the number of values per sample", b.cols(), a.cols())?;
        Ok(self.push(RowDistances, &[a, b], 1))
    }

    /// `‖a − b‖²` over the whole batch.
    pub fn squared_distance(&mut self, a: Var, b: Var) -> Result<Scalar> {
        let distances = self.row_distances(a, b)?;
        Ok(self.sum(distances))
    }

    /// The sum of all entries of `x`: over the whole batch, if it has one sample a row.
    pub fn sum(&mut self, x: Var) -> Scalar {
        // Each part of a divided batch would add a shared value once more.
        self.divisible &= x.per_sample;
        Scalar::total(self.push(Sum, &[x], 1))
    }

    /// The sum over the batch of one given number for each sample of the data.
    pub fn sum_given(&mut self, per_sample: Vec<f64>) -> Result<Scalar> {
        self.declare_samples(per_sample.len())?;
        Ok(Scalar::total(self.push(Given(per_sample), &[], 1)))
    }
}

struct Rows<'a, T> {
    data: &'a Matrix<T>,
    scale: f64,
}

impl<T: Real> Operation<T> for Rows<'_, T> {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace) {
        let held = work.get::<Vec<usize>>();
        if held != inputs.samples {
            inputs.samples.clone_into(held);
            out.resize(held.len(), self.data.cols());
            for j in 0..self.data.cols() {
                let column = self.data.col(j);
                out.col_mut(j).iter_mut().zip(&*held).for_each(|(x, &b)| *x = T::of(column[b].wide() * self.scale));
            }
        }
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([Graph::<T>::address(self.data), self.scale.to_bits()])
    }
}

struct LeafValue(usize);

impl<T: Real> Operation<T> for LeafValue {
    fn reads_samples(&self) -> bool {
        false
    }
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        out.assign(&inputs.params[self.0]);
    }
    fn pullback(&self, _: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        adjoints.grads[self.0].add_scaled(T::one(), out_bar);
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([self.0 as u64, 0])
    }
}

struct Apply<T> {
    layer: Arc<dyn Layer<T>>,
    leaves: Range<usize>,
    identity: u64,
    output: usize,
    cost: usize,
}

impl<T: Real> Operation<T> for Apply<T> {
    fn reads_samples(&self) -> bool {
        false
    }
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace) {
        let at = At { params: &inputs.params[self.leaves.clone()], x: &inputs[0] };
        self.layer.forward(at, out.resize(at.x.rows(), self.output), &mut work.get::<(Workspace, Matrix<T>)>().0);
    }
    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, work: &mut Workspace) {
        let at = At { params: &inputs.params[self.leaves.clone()], x: &inputs[0] };
        let (work, x_bar) = work.get::<(Workspace, Matrix<T>)>();
        let grads = &mut adjoints.grads[self.leaves.clone()];
        self.layer.pullback(at, out_bar, x_bar.resize(at.x.rows(), at.x.cols()), Some(grads), work);
        adjoints.of(0).add_scaled(T::one(), x_bar);
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([self.identity, self.leaves.start as u64])
    }
    fn cost(&self) -> usize {
        2 * self.cost
    }
}

struct RowDistances;

impl<T: Real> Operation<T> for RowDistances {
    fn reads_samples(&self) -> bool {
        false
    }
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, work: &mut Workspace) {
        let difference = work.get::<[Matrix<T>; 2]>()[0].assign(&inputs[0]);
        difference.add_scaled(-T::one(), &inputs[1]);
        let sums = out.set_zero(difference.rows(), 1).as_mut_slice();
        by_column(
            [difference],
            #[inline(always)]
            |[d]| sums.iter_mut().zip(d).for_each(|(sum, &d)| *sum += d * d),
        );
    }
    fn pullback(&self, _: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, work: &mut Workspace) {
        let [difference, slope] = work.get::<[Matrix<T>; 2]>();
        slope.assign(difference).scale_rows(out_bar.as_slice());
        adjoints.of(0).add_scaled(T::of(2.0), slope);
        adjoints.of(1).add_scaled(T::of(-2.0), slope);
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([0; 2])
    }
}

struct Sum;

impl<T: Real> Operation<T> for Sum {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        out.resize(1, 1)[(0, 0)] = T::of(inputs[0].as_slice().iter().map(|x| x.wide()).sum());
    }
    fn pullback(&self, _: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        let weight = out_bar[(0, 0)];
        adjoints.of(0).as_mut_slice().iter_mut().for_each(|x| *x += weight);
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([0; 2])
    }
}

struct Given(Vec<f64>);

impl<T: Real> Operation<T> for Given {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        out.resize(1, 1)[(0, 0)] = T::of(inputs.samples.iter().map(|&b| self.0[b]).sum());
    }
}
