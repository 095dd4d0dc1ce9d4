//! Nearest neighbours: a k-d tree in low dimension, and blocks of inner products in high.

mod tree;

use faer::MatRef;
use rayon::prelude::*;
use tree::Tree;

use super::{Matrix, product};
use crate::{Result, error::require, simd::Kernels};

/// Up to this dimension a tree prunes well, at least on data near a manifold.
const TREE_DIMENSIONS: usize = 24;
/// Queries that a thread takes at a time.
const BLOCK: usize = 64;
/// The most entries of a table of neighbours.
const MAX_ENTRIES: usize = 1 << 28;

/// For each query its nearest points, nearest first.
#[derive(Clone, Debug)]
pub struct Neighbours {
    count: usize,
    indices: Vec<u32>,
    squares: Vec<f64>,
}

impl Neighbours {
    /// The number of queries.
    pub fn queries(&self) -> usize {
        self.indices.len() / self.count
    }

    /// The indices of the points nearest to query `i`, and their squared distances.
    #[inline]
    pub fn of(&self, i: usize) -> (&[u32], &[f64]) {
        (&self.indices[i * self.count..][..self.count], &self.squares[i * self.count..][..self.count])
    }
}

/// Points, prepared for searches. They should be centred and of moderate size.
pub struct Cloud {
    points: Matrix<f64>,
    norms: Vec<f64>,
    tree: Option<Tree>,
}

impl Cloud {
    /// From finite points, one a **column**.
    pub fn new(points: Matrix<f64>) -> Result<Self> {
        require::at_least("the dimension of the points", points.rows(), 1)?;
        require::up_to("the number of points", points.cols(), u32::MAX as usize, "the limit for a search")?;
        points.require_finite("the points")?;
        let norms = (0..points.cols()).map(|i| f64::dot(points.col(i), points.col(i))).collect();
        Ok(Self { tree: (points.rows() <= TREE_DIMENSIONS).then(|| Tree::new(&points)), norms, points })
    }

    /// The points, one a column.
    pub fn points(&self) -> &Matrix<f64> {
        &self.points
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.points.cols()
    }

    /// An order of the points in which near ones tend to be adjacent.
    pub(crate) fn spatial_order(&self) -> Vec<u32> {
        self.tree.as_ref().map_or_else(|| (0..self.count() as u32).collect(), |tree| tree.order.clone())
    }

    /// Writes the squared distance from point `i` to query `j` to entry `(i, j)`, by one product.
    pub(crate) fn squared_distances(&self, queries: MatRef<f64>, mut out: faer::MatMut<f64>) {
        product(out.as_mut(), self.points.t(), queries);
        for (column, query) in out.col_iter_mut().zip(queries.col_iter()) {
            let own = query.squared_norm_l2();
            column.iter_mut().zip(&self.norms).for_each(|(x, norm)| *x = (norm + own - 2.0 * *x).max(0.0));
        }
    }

    /// The `count` nearest points to each column of `queries`.
    pub fn nearest(&self, queries: &Matrix<f64>, count: usize) -> Result<Neighbours> {
        require::size("the dimension of the queries", queries.rows(), self.points.rows())?;
        require::up_to("the number of neighbours", count, self.count(), "the number of distinct points")?;
        require::at_most("the number of neighbours", count, MAX_ENTRIES / queries.cols().max(1), "for 2²⁸ in all")?;
        let (mut indices, mut squares) = (vec![0; count * queries.cols()], vec![f64::INFINITY; count * queries.cols()]);
        let blocks = indices.par_chunks_mut(BLOCK * count).zip(squares.par_chunks_mut(BLOCK * count)).enumerate();
        blocks.for_each_init(
            <(Matrix<f64>, Vec<(f64, u32)>)>::default,
            |(table, ranked), (block, (indices, squares))| {
                if self.tree.is_none() {
                    let queries = queries.view().subcols(block * BLOCK, indices.len() / count);
                    self.squared_distances(queries, table.resize(self.count(), queries.ncols()).view_mut());
                }
                for (j, (indices, squares)) in indices.chunks_mut(count).zip(squares.chunks_mut(count)).enumerate() {
                    let query = queries.col(block * BLOCK + j);
                    ranked.clear();
                    if let Some(tree) = &self.tree {
                        tree.search(query, count, ranked);
                    } else {
                        ranked.extend(table.col(j).iter().copied().zip(0..));
                        keep_nearest(ranked, count);
                        // Inner products rank well, but lose the digits of a short distance.
                        ranked.iter_mut().for_each(|(square, i)| {
                            *square = f64::squared_distance(query, 1.0, self.points.col(*i as usize))
                        });
                    }
                    ranked.sort_unstable_by_key(|&(square, i)| (square.to_bits(), i));
                    ranked
                        .iter()
                        .zip(squares.iter_mut().zip(indices))
                        .for_each(|(found, (square, index))| (*square, *index) = *found);
                }
            },
        );
        Ok(Neighbours { count, indices, squares })
    }
}

/// Keeps the `count` nearest candidates, in any order, and returns the farthest of their squares.
fn keep_nearest(ranked: &mut Vec<(f64, u32)>, count: usize) -> f64 {
    // Numbers that are not negative are ordered as their bits are.
    let farthest = ranked.select_nth_unstable_by_key(count - 1, |(square, _)| square.to_bits()).1.0;
    ranked.truncate(count);
    farthest
}
