//! Isomap.

use std::{cmp::Reverse, collections::BinaryHeap};

use rayon::prelude::*;

use super::{
    Inverse,
    embedding::Chart,
    graph::{components, links, require_connected},
    points::Points,
    step::exactly,
};
use crate::{
    Result,
    error::require,
    linalg::{Matrix, largest_eigenpairs, times, with_signs},
};

/// All shortest paths are stored.
pub(super) const MAX_POINTS: usize = 10_000;

/// The settings of Isomap (Tenenbaum, de Silva and Langford, Science 290, 2000): classical scaling of the
/// shortest paths in the graph of neighbours, for at most 10 000 points.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize), serde(default, deny_unknown_fields))]
pub struct Isomap {
    /// The number of coordinates; 2.
    pub dimensions: usize,
    /// The other points that each is joined to, and the neighbours of the inverse; by default 10.
    #[cfg_attr(feature = "io", serde(alias = "neighbors"))]
    pub neighbours: Option<usize>,
    /// The decoder.
    pub inverse: Inverse,
}

impl Default for Isomap {
    fn default() -> Self {
        Self { dimensions: 2, neighbours: None, inverse: Inverse::default() }
    }
}

/// A fitted Isomap, in the frame of its points.
pub(super) struct Geodesics {
    pub eigenvalues: Vec<f64>,
    /// The lengths of all shortest paths.
    paths: Matrix<f64>,
    /// The mean of their squares from each point.
    means: Vec<f64>,
    /// `−v_k / (2 √ℓ_k)`, one point a column.
    projector: Matrix<f64>,
    reach: usize,
}

impl Geodesics {
    pub fn fit(settings: &Isomap, points: &Points, k: usize) -> Result<Self> {
        let count = points.cloud.count();
        require::at_most("the number of neighbours", k, count - 1, "the number of other distinct points")?;
        require::up_to(
            "the number of coordinates",
            settings.dimensions,
            count - 1,
            "one less than the distinct points",
        )?;
        let mut graph = links(&points.neighbours, k + 1);
        require_connected(&components(&graph, |_, _, _| true))?;
        graph.map(|_, _, square| square.abs().sqrt());
        let mut paths = Matrix::try_zeros(count, count)?;
        paths.as_mut_slice().par_chunks_mut(count).enumerate().for_each(|(source, lengths)| {
            // Dijkstra's method. Lengths are not negative, and so are ordered as their bits are.
            lengths.fill(f64::INFINITY);
            lengths[source] = 0.0;
            let mut open = BinaryHeap::from([Reverse((0, source))]);
            while let Some(Reverse((bits, j))) = open.pop() {
                if bits == lengths[j].to_bits() {
                    graph.column(j, |i, link| {
                        if lengths[j] + link < lengths[i] {
                            lengths[i] = lengths[j] + link;
                            open.push(Reverse((lengths[i].to_bits(), i)));
                        }
                    });
                }
            }
            lengths.iter_mut().for_each(|length| *length *= *length);
        });
        let means = Vec::from_iter((0..count).map(|j| paths.col(j).iter().sum::<f64>() / count as f64));
        // Keeping off the constant vector is the double centring.
        let constant = Matrix::from_fn(count, 1, |_, _| (count as f64).sqrt().recip());
        let (eigenvalues, vectors) = largest_eigenpairs(count, settings.dimensions, &constant, 1e-12, |block| {
            *block = times(&paths.view(), 1.0, block.view());
            block.scale(-0.5);
        })?;
        let positive = eigenvalues.iter().take_while(|&&value| value > 1e-10 * eigenvalues[0]).count();
        require::at_most(
            "the number of coordinates",
            settings.dimensions,
            positive,
            "the positive eigenvalues of the distances",
        )?;
        let mut projector = with_signs(vectors);
        projector.combine_row(&eigenvalues, |v, value| -v / (2.0 * value.sqrt()));
        paths.as_mut_slice().iter_mut().for_each(|square| *square = square.sqrt());
        Ok(Self { eigenvalues, paths, means, projector: projector.t().into(), reach: k })
    }

    pub fn restore(parts: Vec<Matrix<f64>>, count: usize, reach: usize) -> Result<Self> {
        let [eigenvalues, paths, means, projector] = exactly(parts)?;
        let found = [paths.shape(), means.shape(), projector.shape()];
        require::shape(
            "the arrays of an Isomap",
            found.as_flattened(),
            &[count, count, 1, count, eigenvalues.cols(), count],
        )?;
        Ok(Self { eigenvalues: eigenvalues.row(0), paths, means: means.row(0), projector, reach })
    }
}

impl Chart for Geodesics {
    fn dimensions(&self) -> usize {
        self.eigenvalues.len()
    }

    fn reach(&self) -> usize {
        self.reach
    }

    /// Each path from the new point leads through one of its neighbours.
    fn extend(&self, indices: &[u32], squares: &[f64], z: &mut [f64], mut slopes: Option<&mut Matrix<f64>>) {
        let mut best = vec![(f64::INFINITY, 0); self.means.len()];
        for (k, (&through, first)) in indices.iter().zip(squares.iter().map(|square| square.sqrt())).enumerate() {
            for (best, rest) in best.iter_mut().zip(self.paths.col(through as usize)) {
                *best = if first + rest < best.0 { (first + rest, k) } else { *best };
            }
        }
        z.fill(0.0);
        slopes.iter_mut().for_each(|slopes| _ = slopes.set_zero(z.len(), indices.len()));
        for (j, &(length, k)) in best.iter().enumerate() {
            z.iter_mut()
                .zip(self.projector.col(j))
                .for_each(|(z, weight)| *z += weight * (length * length - self.means[j]));
            // At a training point the distance has a kink, where its slope counts as 0.
            if let Some(slopes) = slopes.as_mut().filter(|_| squares[k] > 0.0) {
                slopes
                    .col_mut(k)
                    .iter_mut()
                    .zip(self.projector.col(j))
                    .for_each(|(slope, weight)| *slope += weight * length / squares[k].sqrt());
            }
        }
    }

    fn parts(&self) -> Vec<Matrix<f64>> {
        vec![
            Matrix::from_row(&self.eigenvalues),
            self.paths.clone(),
            Matrix::from_row(&self.means),
            self.projector.clone(),
        ]
    }
}
