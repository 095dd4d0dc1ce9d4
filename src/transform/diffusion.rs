//! Diffusion maps, with a fixed or a variable bandwidth.

use rayon::prelude::*;

use super::{
    Inverse, KernelSum,
    dimension::growth,
    embedding::Chart,
    graph::{components, links, require_connected},
    points::Points,
    step::exactly,
};
use crate::{
    Error, Result,
    error::require,
    linalg::{Matrix, Symmetric, with_signs},
};

/// Up to this many points the kernel is full by default, and up to the second number on request.
const FULL: [usize; 2] = [3000, 20_000];
/// A link whose exponent is beyond this carries nothing that the eigensolver could resolve.
const BROKEN: f64 = 20.0;
/// An automatic bandwidth grows until links with exponents below this join the points.
const FIRM: f64 = 6.0;
/// How often an automatic bandwidth is doubled to take in an outlier.
const MAX_DOUBLINGS: usize = 7;
/// This many separate parts count as clumps.
const MIN_CLUMPS: usize = 8;
/// The least that the Nyström formula of a variable bandwidth divides by; beyond the data it would reach 0.
const LEAST_DIVISOR: f64 = 0.25;

/// The entries of the kernel that a diffusion map keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Kernel {
    /// All, for at most 20 000 points
    Full,
    /// Those of each point's neighbours
    Knn,
    /// The same, with a bandwidth that grows where samples are sparse (Berry and Harlim, 2016)
    Variable,
}

/// The settings of a diffusion map (Coifman and Lafon, Appl. Comput. Harmon. Anal. 21, 2006).
///
/// The kernel `W = exp(−d² / 4ε)` is divided by the `α`-th power of its row sums on both sides, and made a
/// Markov matrix. Its eigenvectors `ψ`, of mean square 1 under its stationary weights, are the
/// coordinates; the first is the constant 1. The Nyström formula extends them to any point.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize), serde(default, deny_unknown_fields))]
pub struct DiffusionMap {
    /// The number of coordinates, the constant one included; 3.
    pub dimensions: usize,
    /// `α`, from 0 to 1. The default, 1, takes out the density of the samples. A variable bandwidth sets its own.
    pub alpha: f64,
    /// `ε`; by default where the [`KernelSum`] is steepest.
    pub epsilon: Option<f64>,
    /// By default full for up to 3000 distinct points, and else of neighbours.
    pub kernel: Option<Kernel>,
    /// For the kernel, counting the point itself, and for the inverse; by default `√N`, from 8 to 64,
    /// and 16 among more than 20 000 points.
    #[cfg_attr(feature = "io", serde(alias = "neighbors"))]
    pub neighbours: Option<usize>,
    /// The decoder.
    pub inverse: Inverse,
}

impl Default for DiffusionMap {
    fn default() -> Self {
        Self::new(3)
    }
}

impl DiffusionMap {
    /// The default settings for so many coordinates, the constant one included.
    pub fn new(dimensions: usize) -> Self {
        Self { dimensions, alpha: 1.0, epsilon: None, kernel: None, neighbours: None, inverse: Inverse::default() }
    }

    pub(super) fn kernel_for(&self, points: usize) -> Kernel {
        self.kernel.unwrap_or(if points <= FULL[0] { Kernel::Full } else { Kernel::Knn })
    }

    pub(super) fn validate(&self, samples: usize) -> Result<()> {
        require::at_least("the number of coordinates", self.dimensions, 2)?;
        require::range("α", self.alpha, (0.0..=1.0).contains(&self.alpha), "from 0 to 1")?;
        self.epsilon.map_or(Ok(()), |epsilon| require::positive("ε", epsilon))?;
        let most = if self.kernel == Some(Kernel::Full) { FULL[1] } else { usize::MAX };
        require::at_most("the number of samples", samples, most, "for a full kernel; use the knn kernel")
    }
}

/// The rule `b = factor / √density` for the bandwidth at a point, from the distances to its neighbours.
#[derive(Clone, Copy)]
struct Adaptive {
    /// The scale of the pilot kernel `exp(−d² / (scale · h h′))`, and the dimension that it shows.
    scale: f64,
    dimension: f64,
    factor: f64,
}

impl Adaptive {
    /// `h`, the root mean square distance to the nearer half of the neighbours, which count the point itself.
    fn spacing(squares: &[f64]) -> f64 {
        (squares[..squares.len() / 2].iter().sum::<f64>() / (squares.len() / 2 - 1) as f64).sqrt()
    }

    /// `b`, and the derivative of `ln b` by each squared distance.
    fn bandwidth(&self, spacings: &[f64], indices: &[u32], squares: &[f64]) -> (f64, Vec<f64>) {
        let (h, half) = (Self::spacing(squares), squares.len() / 2);
        let rates = Vec::from_iter(indices.iter().map(|&j| 1.0 / (self.scale * h * spacings[j as usize])));
        let mut shares = Vec::from_iter(rates.iter().zip(squares).map(|(rate, square)| -rate * square));
        let log_sum = softmax(&mut shares);
        let by_spacing =
            shares.iter().zip(&rates).zip(squares).map(|((share, rate), square)| share * rate * square).sum::<f64>()
                - self.dimension;
        let slope = |k: usize| {
            (shares[k] * rates[k] - f64::from(k < half) * by_spacing / (2.0 * h * h * (half - 1) as f64)) / 2.0
        };
        (
            self.factor * ((self.dimension * h.ln() - log_sum) / 2.0).min(200.0).exp(),
            (0..squares.len()).map(slope).collect(),
        )
    }
}

/// Turns exponents into weights that sum to 1, and returns the logarithm of the sum that they had.
/// The largest is taken off first, so that a far point does not lose all its weights to underflow.
fn softmax(exponents: &mut [f64]) -> f64 {
    let largest = exponents.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    exponents.iter_mut().for_each(|x| *x = (*x - largest).exp());
    let sum: f64 = exponents.iter().sum();
    exponents.iter_mut().for_each(|x| *x /= sum);
    largest + sum.ln()
}

/// A fitted diffusion, in the frame of its points.
pub(super) struct Diffusion {
    pub epsilon: f64,
    pub eigenvalues: Vec<f64>,
    /// `ψ`, one point a column.
    pub eigenvectors: Matrix<f64>,
    /// For each point: `−α ln q`, the bandwidth `b`, and the spacing `h`.
    weights: Matrix<f64>,
    adaptive: Option<Adaptive>,
    reach: usize,
}

impl Diffusion {
    /// With `k` neighbours in the kernel, unless that is full.
    ///
    /// A point far out in a tail hangs by little weight, and takes a leading coordinate for itself. An
    /// automatic bandwidth is doubled until none does.
    pub fn fit(settings: &DiffusionMap, points: &Points, k: usize) -> Result<Self> {
        let mut diffusion = Self::solve(settings, points, k, 0.0)?;
        for doublings in 0.. {
            let spike = diffusion.spike().filter(|_| settings.epsilon.is_none() && diffusion.adaptive.is_none());
            let Some(point) = spike else { break };
            if doublings == MAX_DOUBLINGS {
                return Err(Error::Outlier { sample: points.samples[point] });
            }
            diffusion = Self::solve(settings, points, k, 8.0 * diffusion.epsilon)
                .or(Err(Error::Outlier { sample: points.samples[point] }))?;
        }
        Ok(diffusion)
    }

    /// The point at the peak of the second or third coordinate, if that rests on few points: fewer than 20,
    /// and than 2% of all.
    fn spike(&self) -> Option<usize> {
        (1..self.eigenvalues.len().min(3)).find_map(|k| {
            let psi = self.eigenvectors.row(k);
            let mean = psi.iter().sum::<f64>() / psi.len() as f64;
            let squares = Vec::from_iter(psi.iter().map(|psi| (psi - mean).powi(2)));
            let support =
                squares.iter().sum::<f64>().powi(2) / squares.iter().map(|square| square * square).sum::<f64>();
            (0..squares.len())
                .max_by(|&a, &b| squares[a].total_cmp(&squares[b]))
                .filter(|_| support < (0.02 * squares.len() as f64).min(20.0))
        })
    }

    /// One fit, in which an automatic scale `4ε` is at least `least`.
    fn solve(settings: &DiffusionMap, points: &Points, k: usize, least: f64) -> Result<Self> {
        let (count, near, kernel) =
            (points.cloud.count(), &points.neighbours, settings.kernel_for(points.cloud.count()));
        require::at_most("the number of coordinates", settings.dimensions, count, "the number of distinct points")?;
        // The pairs of each point with its nearest others, their squared distances divided by `widths` at both ends.
        let sum = |widths: &[f64], others: usize| {
            KernelSum::new(count, |range, bins| {
                for (i, (indices, squares)) in range.map(|i| (i, near.of(i))) {
                    indices
                        .iter()
                        .zip(squares)
                        .skip(1)
                        .take(others)
                        .for_each(|(&j, square)| bins.add(square / (widths[i] * widths[j as usize])));
                }
            })
        };
        let (mut weights, mut adaptive, mut alpha) = (Matrix::from_fn(count, 3, |_, _| 1.0), None, settings.alpha);
        if kernel == Kernel::Variable {
            require::at_least("the number of neighbours for a variable bandwidth", k, 4)?;
            let spacings = Vec::from_iter((0..count).map(|i| Adaptive::spacing(&near.of(i).1[..k])));
            let pilot = sum(&spacings, k - 1);
            let mut rule = Adaptive { scale: pilot.steepest(), dimension: pilot.peak().1, factor: 1.0 };
            let widths =
                Vec::from_iter((0..count).map(|i| rule.bandwidth(&spacings, &near.of(i).0[..k], &near.of(i).1[..k]).0));
            rule.factor = count as f64 / widths.iter().sum::<f64>();
            weights = Matrix::from_fn(count, 3, |i, j| if j == 1 { widths[i] * rule.factor } else { spacings[i] });
            (adaptive, alpha) = (Some(rule), 0.5 - rule.dimension / 4.0);
        }
        let b = weights.col(1).to_vec();
        let mut matrix = if kernel == Kernel::Full {
            let mut squares = Matrix::try_zeros(count, count)?;
            let blocks =
                squares.view_mut().par_col_chunks_mut(256).zip(points.cloud.points().view().par_col_chunks(256));
            blocks.for_each(|(out, queries)| points.cloud.squared_distances(queries, out));
            Symmetric::Dense(squares)
        } else {
            links(near, k)
        };
        let within = |limit: f64| components(&matrix, |i, j, square| square.abs() <= limit * b[i] * b[j]);
        let scale = if let Some(epsilon) = settings.epsilon {
            4.0 * epsilon / points.frame.scale / points.frame.scale
        } else {
            // A full kernel would bridge any gap at some scale. It may do so between many small clumps, which
            // are then the samples of a manifold, but not between a few parts.
            let parts = if kernel == Kernel::Full {
                components(&links(near, k.max(count.min(8))), |_, _, _| true)
            } else {
                within(f64::INFINITY)
            };
            if kernel != Kernel::Full || parts.len() < MIN_CLUMPS {
                require_connected(&parts)?;
            }
            let curve = if kernel == Kernel::Full {
                KernelSum::of_all_pairs(&points.cloud)
            } else {
                sum(&b, if kernel == Kernel::Knn { k } else { k - 1 })
            };
            let mut scale = curve.steepest().max(least);
            while within(FIRM * scale).len() > 1 {
                scale *= 2.0;
            }
            if parts.len() > 1 { curve.steepest_above(scale).max(scale) } else { scale }
        };
        require_connected(&within(BROKEN * scale))?;

        // Tiny weights become 0, since the factorisation would drown in subnormal numbers.
        let weight = |exponent: f64| if exponent > 100.0 { 0.0 } else { (-exponent).exp() };
        matrix.map(|i, j, square| {
            if i == j {
                1.0
            } else {
                weight(square.abs() / (scale * b[i] * b[j])) * if square < 0.0 { 0.5 } else { 1.0 }
            }
        });
        let (sums, power) = (matrix.times(&vec![1.0; count]), adaptive.map_or(0.0, |rule| rule.dimension));
        (0..count).for_each(|i| weights[(i, 0)] = -alpha * (sums[i].ln() - power * b[i].ln()));
        let side = Vec::from_iter(weights.col(0).iter().map(|x| x.exp()));
        let degrees = matrix.times(&side);
        let roots = Matrix::from_fn(count, 1, |i, _| b[i] * (side[i] * degrees[i]).sqrt());
        let factors = Vec::from_iter((0..count).map(|i| side[i] / roots[(i, 0)]));
        matrix.map(|i, j, w| w * (factors[i] * factors[j]) + if i == j { 1.0 - b[i].powi(-2) } else { 0.0 });

        let mut first = roots.clone();
        first.scale(roots.norm().recip());
        // Only a first guess, which is high on lattices: the solver goes by the real size of the factor.
        let thin = points.cloud.points().rows() <= 3 || growth(near, near.of(0).0.len() - 1) < 4.2;
        let (mut eigenvalues, mut vectors) = matrix.eigenpairs_below_one(&first, settings.dimensions - 1, thin)?;
        eigenvalues.insert(0, 1.0);
        let resolved = eigenvalues.iter().take_while(|&&value| value > 1e-9).count();
        require::at_most(
            "the number of coordinates",
            settings.dimensions,
            resolved,
            "the positive eigenvalues at this bandwidth",
        )?;
        vectors.scale_rows(&Vec::from_iter(first.as_slice().iter().map(|x| x.recip())));
        let vectors = with_signs(vectors);
        let eigenvectors =
            Matrix::from_fn(settings.dimensions, count, |k, i| if k == 0 { 1.0 } else { vectors[(i, k - 1)] });
        Ok(Self {
            epsilon: scale / 4.0,
            eigenvalues,
            eigenvectors,
            weights,
            adaptive,
            reach: if kernel == Kernel::Full { count } else { k },
        })
    }

    pub fn restore(parts: Vec<Matrix<f64>>, count: usize, reach: usize) -> Result<Self> {
        let [numbers, eigenvalues, eigenvectors, weights] = exactly(parts)?;
        require::shape("the eigenvectors", &eigenvectors.shape(), &[eigenvalues.cols(), count])?;
        require::shape("the weights of a diffusion", &weights.shape(), &[count, 3])?;
        let (epsilon, adaptive) = match *numbers.as_slice() {
            [epsilon] => (epsilon, None),
            [epsilon, scale, dimension, factor] if reach >= 4 => (epsilon, Some(Adaptive { scale, dimension, factor })),
            _ => {
                return Err(Error::Size {
                    what: "the number of a diffusion's constants",
                    expected: 4,
                    found: numbers.cols(),
                });
            }
        };
        Ok(Self { epsilon, eigenvalues: eigenvalues.row(0), eigenvectors, weights, adaptive, reach })
    }
}

impl Chart for Diffusion {
    fn dimensions(&self) -> usize {
        self.eigenvalues.len()
    }

    fn reach(&self) -> usize {
        self.reach
    }

    /// `z_k = Σ_j p_j ψ_k(j) / (1 + b² (μ_k − 1))`, where `p` is the point's row of the Markov matrix.
    fn extend(&self, indices: &[u32], squares: &[f64], z: &mut [f64], slopes: Option<&mut Matrix<f64>>) {
        let (b, by_square) =
            self.adaptive.map_or((1.0, vec![]), |rule| rule.bandwidth(self.weights.col(2), indices, squares));
        let rate = |k: usize| 1.0 / (4.0 * self.epsilon * b * self.weights[(indices[k] as usize, 1)]);
        let mut p =
            Vec::from_iter((0..indices.len()).map(|k| self.weights[(indices[k] as usize, 0)] - rate(k) * squares[k]));
        softmax(&mut p);
        z.fill(0.0);
        for (&j, p) in indices.iter().zip(&p) {
            z.iter_mut().zip(self.eigenvectors.col(j as usize)).for_each(|(z, psi)| *z += p * psi);
        }
        let divisor = |m: usize| {
            if b == 1.0 { self.eigenvalues[m] } else { (1.0 + b * b * (self.eigenvalues[m] - 1.0)).max(LEAST_DIVISOR) }
        };
        if let Some(slopes) = slopes {
            *slopes = Matrix::from_fn(z.len(), p.len(), |m, k| {
                -rate(k) * p[k] * (self.eigenvectors[(m, indices[k] as usize)] - z[m]) / divisor(m)
            });
            for m in 0..z.len() {
                let through_weights: f64 = (0..p.len()).map(|k| -slopes[(m, k)] * squares[k]).sum();
                let through_divisor =
                    if divisor(m) > LEAST_DIVISOR { 2.0 * (divisor(m) - 1.0) / divisor(m).powi(2) } else { 0.0 };
                let by_bandwidth = through_weights - z[m] * through_divisor;
                by_square.iter().enumerate().for_each(|(k, slope)| slopes[(m, k)] += by_bandwidth * slope);
            }
        }
        z.iter_mut().enumerate().for_each(|(m, z)| *z /= divisor(m));
    }

    fn parts(&self) -> Vec<Matrix<f64>> {
        let numbers = self
            .adaptive
            .map_or(vec![self.epsilon], |rule| vec![self.epsilon, rule.scale, rule.dimension, rule.factor]);
        vec![
            Matrix::from_row(&numbers),
            Matrix::from_row(&self.eigenvalues),
            self.eigenvectors.clone(),
            self.weights.clone(),
        ]
    }
}
