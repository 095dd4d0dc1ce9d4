//! A k-d tree (Friedman, Bentley and Finkel, ACM Trans. Math. Softw. 3, 1977) whose dimension is
//! chosen at run time, and which takes any number of equal points.

use super::{TREE_DIMENSIONS, keep_nearest};
use crate::{linalg::Matrix, simd::dispatch};

/// The points of a leaf, whose distances are taken together in vector registers.
const LEAF: usize = 32;

pub(super) struct Tree {
    /// The points from the first leaf to the last.
    pub order: Vec<u32>,
    /// For each leaf and axis, the coordinates of its points; infinite where it has none.
    coordinates: Vec<[f64; LEAF]>,
    /// For the node whose right half starts with leaf `i + 1`: its axis, and where it cuts.
    cuts: Vec<(usize, f64)>,
}

fn split(points: &Matrix<f64>, order: &mut [u32], cuts: &mut [(usize, f64)]) {
    if cuts.is_empty() {
        return;
    }
    let spread = |axis: usize| {
        let values = order.iter().step_by(order.len() / 64 + 1).map(|&i| points[(axis, i as usize)]);
        let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
        high - low
    };
    let axis = (0..points.rows())
        .map(|axis| (spread(axis), axis))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |widest| widest.1);
    let (leaves, key) = (cuts.len().div_ceil(2), |i: &u32| points[(axis, *i as usize)]);
    cuts[leaves - 1] = (axis, key(order.select_nth_unstable_by(leaves * LEAF, |a, b| key(a).total_cmp(&key(b))).1));
    let ((left, right), (left_cuts, right_cuts)) = (order.split_at_mut(leaves * LEAF), cuts.split_at_mut(leaves));
    rayon::join(|| split(points, left, &mut left_cuts[..leaves - 1]), || split(points, right, right_cuts));
}

struct Search<'a> {
    query: &'a [f64],
    count: usize,
    found: &'a mut Vec<(f64, u32)>,
    /// No point at this squared distance or beyond is among the nearest.
    radius: f64,
    /// Along each axis, the squared distance from the query to the present cell.
    outside: [f64; TREE_DIMENSIONS],
}

impl Tree {
    pub fn new(points: &Matrix<f64>) -> Self {
        let mut order = Vec::from_iter(0..points.cols() as u32);
        let mut cuts = vec![(0, 0.0); order.len().div_ceil(LEAF) - 1];
        split(points, &mut order, &mut cuts);
        let lanes = |leaf: &[u32], axis| {
            std::array::from_fn(|lane| leaf.get(lane).map_or(f64::INFINITY, |&i| points[(axis, i as usize)]))
        };
        let coordinates =
            order.chunks(LEAF).flat_map(|leaf| (0..points.rows()).map(move |axis| lanes(leaf, axis))).collect();
        Self { order, coordinates, cuts }
    }

    /// Leaves the `count` nearest points in `found`, in any order; none if all distances overflow.
    pub fn search(&self, query: &[f64], count: usize, found: &mut Vec<(f64, u32)>) {
        let mut search = Search { query, count, found, radius: f64::INFINITY, outside: [0.0; TREE_DIMENSIONS] };
        self.visit(0, self.cuts.len() + 1, 0.0, &mut search);
        if found.len() > count {
            keep_nearest(found, count);
        }
    }

    fn visit(&self, first: usize, leaves: usize, distance: f64, search: &mut Search) {
        if leaves == 1 {
            return self.scan(first, search);
        }
        let halves = [(first, leaves / 2), (first + leaves / 2, leaves - leaves / 2)];
        let (axis, cut) = self.cuts[halves[1].0 - 1];
        let (offset, before) = (search.query[axis] - cut, search.outside[axis]);
        let (near, far) = (halves[usize::from(offset >= 0.0)], halves[usize::from(offset < 0.0)]);
        self.visit(near.0, near.1, distance, search);
        let distance = distance - before + offset * offset;
        if distance < search.radius {
            search.outside[axis] = offset * offset;
            self.visit(far.0, far.1, distance, search);
            search.outside[axis] = before;
        }
    }

    fn scan(&self, leaf: usize, search: &mut Search) {
        let (query, radius, mut squares) = (search.query, search.radius, [0.0; LEAF]);
        let axes = &self.coordinates[leaf * query.len()..][..query.len()];
        let mut inside = dispatch(
            #[inline(always)]
            || {
                for (lanes, x) in axes.iter().zip(query) {
                    for lane in 0..LEAF {
                        squares[lane] += (lanes[lane] - x) * (lanes[lane] - x);
                    }
                }
                let mut inside = 0u32;
                for (lane, square) in squares.iter().enumerate() {
                    inside |= u32::from(*square < radius) << lane;
                }
                inside
            },
        );
        while inside != 0 {
            let lane = inside.trailing_zeros() as usize;
            search.found.push((squares[lane], self.order[leaf * LEAF + lane]));
            inside &= inside - 1;
        }
        // Candidates are thinned out in bulk, which is cheaper than keeping them in order.
        if search.found.len() >= search.count + if radius.is_finite() { search.count } else { 0 } {
            search.radius = keep_nearest(search.found, search.count);
        }
    }
}
