//! The sum of a Gaussian kernel over pairs of points, as a function of its scale.

use rayon::prelude::*;

use crate::linalg::{Cloud, Matrix};

/// The mantissa bits that choose a bin: 32 bins to a doubling.
const BITS: u32 = 5;
/// Moments kept in each bin. With them the sums are right to about 13 digits.
const MOMENTS: usize = 8;
/// The binary exponents of the squared distances that are told apart.
const EXPONENTS: std::ops::Range<i32> = -100..100;
/// Parts that the work is divided into, whatever the number of threads.
const PARTS: usize = 8;

/// `S(e) = N + Σ exp(−d²/e)` over pairs of distinct points, whose slope `2 d ln S / d ln e` peaks at about
/// the dimension of the manifold (Berry and Harlim, Appl. Comput. Harmon. Anal. 40, 2016).
///
/// The distances are kept as moments in narrow bins, so the pairs are read once and never stored.
#[derive(Clone, Debug)]
pub struct KernelSum {
    points: usize,
    /// For each bin in use, its centre `c` and `Σ ((d² − c) / c)ᵏ`.
    bins: Vec<(f64, [f64; MOMENTS])>,
    largest: f64,
    /// The length that the distances were measured in.
    pub(super) unit: f64,
}

/// Collects squared distances.
pub(super) struct Bins(Vec<[f64; MOMENTS]>, f64);

impl Bins {
    const FIRST: u64 = ((1023 + EXPONENTS.start) as u64) << BITS;

    fn centre(bin: usize) -> f64 {
        f64::from_bits((2 * (Self::FIRST + bin as u64) + 1) << (51 - BITS))
    }

    #[inline]
    pub fn add(&mut self, square: f64) {
        let square = square.clamp(Self::centre(0), Self::centre(self.0.len() - 1));
        let bin = ((square.to_bits() >> (52 - BITS)) - Self::FIRST) as usize;
        let offset = square / Self::centre(bin) - 1.0;
        let (second, fourth) = (offset * offset, offset.powi(4));
        let powers =
            [1.0, offset, second, second * offset, fourth, fourth * offset, fourth * second, fourth * second * offset];
        self.0[bin].iter_mut().zip(powers).for_each(|(moment, power)| *moment += power);
        self.1 = if square > self.1 { square } else { self.1 };
    }
}

impl KernelSum {
    /// `pairs(range, bins)` adds the squared distances from each point in `range` to its others.
    pub(super) fn new(points: usize, pairs: impl Fn(std::ops::Range<usize>, &mut Bins) + Sync) -> Self {
        let count = if points < 1000 { 1 } else { PARTS };
        let part = |part: usize| {
            let mut bins = Bins(vec![[0.0; MOMENTS]; EXPONENTS.len() << BITS], 0.0);
            pairs(part * points / count..(part + 1) * points / count, &mut bins);
            bins
        };
        let parts: Vec<_> = (0..count).into_par_iter().map(part).collect();
        let used = (0..parts[0].0.len()).filter(|&bin| parts.iter().any(|part| part.0[bin][0] > 0.0));
        let bins = used
            .map(|bin| (Bins::centre(bin), std::array::from_fn(|k| parts.iter().map(|part| part.0[bin][k]).sum())))
            .collect();
        Self { points, bins, largest: parts.iter().map(|part| part.1).fold(0.0, f64::max), unit: 1.0 }
    }

    pub(super) fn of_all_pairs(cloud: &Cloud) -> Self {
        Self::new(cloud.count(), |range, bins| {
            let mut table = Matrix::default();
            for first in range.clone().step_by(64) {
                let queries = cloud.points().view().subcols(first, 64.min(range.end - first));
                cloud.squared_distances(queries, table.resize(cloud.count(), queries.ncols()).view_mut());
                for j in 0..table.cols() {
                    table
                        .col(j)
                        .iter()
                        .enumerate()
                        .filter(|(i, _)| *i != first + j)
                        .for_each(|(_, &square)| bins.add(square));
                }
            }
        })
    }

    /// `S`, and the sums of `t e⁻ᵗ` and of `t² e⁻ᵗ` for `t = d²/e`.
    fn sums(&self, scale: f64) -> [f64; 3] {
        let mut sums = [self.points as f64, 0.0, 0.0];
        for (t, m) in self.bins.iter().map(|(centre, moments)| (centre / scale, moments)).take_while(|(t, _)| *t < 50.0)
        {
            // With the offset u, these are the Taylor series of e⁻ᵗᵘ times 1, u and u².
            let series = |from: usize| (from..MOMENTS).rev().fold(0.0, |sum, k| m[k] - t * sum / (k + 1 - from) as f64);
            let ([plain, once, twice], weight) = ([0, 1, 2].map(series), (-t).exp());
            sums[0] += weight * plain;
            sums[1] += weight * t * (plain + once);
            sums[2] += weight * t * t * (plain + 2.0 * once + twice);
        }
        sums
    }

    fn slope_at(&self, scale: f64) -> f64 {
        let [sum, first, _] = self.sums(scale);
        2.0 * first / sum
    }

    /// The scale at which the slope is greatest, in the unit of the distances. A scan of all scales finds
    /// the highest peak, and bisection its top.
    pub(super) fn steepest(&self) -> f64 {
        self.steepest_above(0.0)
    }

    /// The same among the scales from about `least` on.
    pub(super) fn steepest_above(&self, least: f64) -> f64 {
        let (low, high) = ((self.bins[0].0.log2().floor() - 2.0).max(least.log2()), self.largest.log2() + 2.0);
        let grid = (0..=((high - low) * 2.0) as usize).map(|k| low + k as f64 / 2.0);
        let best = grid
            .map(|exponent| (self.slope_at(exponent.exp2()), exponent))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(low, |peak| peak.1);
        let mut ends = [best - 0.5, best + 0.5];
        for _ in 0..42 {
            let middle = (ends[0] + ends[1]) / 2.0;
            let [sum, first, second] = self.sums(middle.exp2());
            ends[usize::from((second - first) * sum < first * first)] = middle;
        }
        ends[0].exp2()
    }

    /// `D`, the largest squared distance.
    pub fn largest(&self) -> f64 {
        self.largest * self.unit * self.unit
    }

    /// The slope at the scale `e = relative · D`.
    pub fn slope(&self, relative: f64) -> f64 {
        self.slope_at(relative * self.largest)
    }

    /// `e / D` where the slope is greatest, and that slope.
    pub fn peak(&self) -> (f64, f64) {
        let scale = self.steepest();
        (scale / self.largest, self.slope_at(scale))
    }
}
