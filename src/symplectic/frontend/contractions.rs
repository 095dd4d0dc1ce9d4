//! Products of the small matrices that the rows of a batch list, vectorised across the samples.

use faer::{MatMut, MatRef};

use crate::{
    Real,
    linalg::{Matrix, add_product, product},
    nn::{Adjoints, Graph, Inputs, Operation, Var, Workspace, by_column},
    simd::dispatch,
};

/// `AᵀB` for two bases.
pub(super) struct Gram;

impl<T: Real> Operation<T> for Gram {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        out.set_product(inputs[0].t(), inputs[1].view());
    }
    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        add_product(adjoints.of(0).view_mut(), T::one(), inputs[1].view(), out_bar.t());
        add_product(adjoints.of(1).view_mut(), T::one(), inputs[0].view(), out_bar.view());
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([0; 2])
    }
}

/// Reads each row of `x` as an array of shape `(any, length, blocks)` with its first index fastest,
/// and contracts the middle index with the rows of `basis`.
pub(super) fn along<T: Real>(graph: &mut Graph<T>, x: Var, basis: Var, length: usize, blocks: usize) -> Var {
    let cols = x.cols() / length * basis.cols();
    graph.push(Along { blocks, cols, cost: cols * length, input_varies: graph.varies(x) }, &[x, basis], cols)
}

struct Along {
    blocks: usize,
    cols: usize,
    cost: usize,
    input_varies: bool,
}

impl Along {
    /// Block `k` of a batch, as a matrix of `cols` columns.
    #[inline]
    fn block<'a, T: Real>(&self, x: &'a Matrix<T>, k: usize, cols: usize) -> MatRef<'a, T> {
        x.reshaped(cols * self.blocks).subcols(k * cols, cols)
    }

    #[inline]
    fn block_mut<'a, T: Real>(&self, x: &'a mut Matrix<T>, k: usize, cols: usize) -> MatMut<'a, T> {
        x.reshaped_mut(cols * self.blocks).subcols_mut(k * cols, cols)
    }
}

impl<T: Real> Operation<T> for Along {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        let (x, basis) = (&inputs[0], inputs[1].view());
        out.resize(x.rows(), self.cols);
        for k in 0..self.blocks {
            product(self.block_mut(out, k, basis.ncols()), self.block(x, k, basis.nrows()), basis);
        }
    }
    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        let (x, basis) = (&inputs[0], inputs[1].view());
        for k in 0..self.blocks {
            let out_bar = self.block(out_bar, k, basis.ncols());
            add_product(adjoints.of(1).view_mut(), T::one(), self.block(x, k, basis.nrows()).transpose(), out_bar);
            if self.input_varies {
                add_product(self.block_mut(adjoints.of(0), k, basis.nrows()), T::one(), out_bar, basis.transpose());
            }
        }
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([self.blocks as u64, 0])
    }
    fn cost(&self) -> usize {
        2 * self.cost
    }
}

/// `AᵀB` for each sample, where the rows of the arguments list `A` (`rank × m`) and `B` (`rank × n`)
/// column by column.
pub(super) struct Pairing {
    pub rank: usize,
    pub modes: [usize; 2],
}

/// A batch whose entry `(i, j)` stands in column `i · steps[0] + j · steps[1]`.
type Listed<'a, T> = (&'a Matrix<T>, [usize; 2]);

/// `C += A B` for each sample, where `A` is `m × k` and `B` is `k × n`.
fn add_products<T: Real>(c: &mut Matrix<T>, (a, a_steps): Listed<T>, (b, b_steps): Listed<T>, [m, k, n]: [usize; 3]) {
    #[inline(always)]
    fn lanes<T: Real, const N: usize>(
        c: &mut [T],
        row: &mut usize,
        terms: &(impl Iterator<Item = [usize; 2]> + Clone),
        a: &[T],
        b: &[T],
    ) {
        while let Some(out) = c[*row..].first_chunk_mut::<N>() {
            let mut sums = *out;
            for [i, j] in terms.clone() {
                let (a, b) = (&a[i + *row..][..N], &b[j + *row..][..N]);
                for lane in 0..N {
                    sums[lane] = a[lane].mul_add(b[lane], sums[lane]);
                }
            }
            (*out, *row) = (sums, *row + N);
        }
    }
    let (rows, a, b) = (c.rows(), a.as_slice(), b.as_slice());
    dispatch(
        #[inline(always)]
        move || {
            for j in 0..n {
                for i in 0..m {
                    let (first, second) = (i * a_steps[0], j * b_steps[1]);
                    let terms = (0..k).map(|l| [(first + l * a_steps[1]) * rows, (second + l * b_steps[0]) * rows]);
                    let (column, row) = (c.col_mut(i + m * j), &mut 0);
                    lanes::<T, 16>(column, row, &terms, a, b);
                    lanes::<T, 4>(column, row, &terms, a, b);
                    lanes::<T, 1>(column, row, &terms, a, b);
                }
            }
        },
    );
}

impl<T: Real> Operation<T> for Pairing {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        let (r, [m, n]) = (self.rank, self.modes);
        add_products(out.set_zero(inputs[0].rows(), m * n), (&inputs[0], [r, 1]), (&inputs[1], [1, r]), [m, r, n]);
    }
    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, _: &mut Workspace) {
        let (r, [m, n]) = (self.rank, self.modes);
        add_products(adjoints.of(0), (&inputs[1], [1, r]), (out_bar, [m, 1]), [r, n, m]);
        add_products(adjoints.of(1), (&inputs[0], [1, r]), (out_bar, [1, m]), [r, m, n]);
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([self.rank as u64, 0])
    }
    fn cost(&self) -> usize {
        3 * self.rank * self.modes[0] * self.modes[1]
    }
}

/// `‖S z − F‖²` for a linear synthesis `S`, from `[z, G z, c′, c, G c, r]`, where `G = SᵀS`, `c′ = SᵀF`,
/// and `r = ‖S c − F‖²` is known for some `c` near the best.
///
/// The value is `⟨z, G z⟩ − 2 ⟨z, c′⟩ + ‖F‖²`, and that form gives the derivatives. But it cancels when
/// the fit is good, so it is evaluated as `r + ⟨z − c, G z + G c − 2 c′⟩`.
pub(super) struct Misfit;

impl<T: Real> Operation<T> for Misfit {
    fn forward(&self, inputs: &Inputs<T>, out: &mut Matrix<T>, _: &mut Workspace) {
        let sums = out.assign(&inputs[5]).as_mut_slice();
        by_column(
            [&inputs[0], &inputs[1], &inputs[2], &inputs[3], &inputs[4]],
            #[inline(always)]
            |[z, gz, dual, c, gc]| {
                for b in 0..z.len() {
                    sums[b] += (z[b] - c[b]) * ((gz[b] - dual[b]) + (gc[b] - dual[b]));
                }
            },
        );
        // A comparison, unlike `max`, lets NaN through.
        sums.iter_mut().filter(|sum| **sum < T::zero()).for_each(|sum| *sum = T::zero());
    }
    fn pullback(&self, inputs: &Inputs<T>, out_bar: &Matrix<T>, adjoints: &mut Adjoints<T>, work: &mut Workspace) {
        let slope = work.get::<Matrix<T>>();
        slope.assign(&inputs[1]).add_scaled(T::of(-2.0), &inputs[2]);
        slope.scale_rows(out_bar.as_slice());
        adjoints.of(0).add_scaled(T::one(), slope);
        slope.assign(&inputs[0]).scale_rows(out_bar.as_slice());
        adjoints.of(1).add_scaled(T::one(), slope);
        adjoints.of(2).add_scaled(T::of(-2.0), slope);
    }
    fn identity(&self) -> Option<[u64; 2]> {
        Some([0; 2])
    }
}
