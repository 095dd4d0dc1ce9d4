//! How many singular values to keep.

use crate::{Result, error::require};

/// Singular values below so many eps of the largest are rounding: of the stored data, and of the
/// factorisation, which is in `f64`.
const ROUNDING: [f64; 2] = [4.0, 16.0];

/// A rule for the rank of a truncated SVD. None keeps singular values at rounding level, below
/// `20 eps σ₁` in `f64` and `4 eps σ₁` in `f32`, so the rank is 0 only for a zero matrix, and can be less than a given count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub enum Rank {
    /// Reads the rank off the shape of the spectrum.
    ///
    /// 1. If it ends in a plateau of five or more values that is as flat as that of white noise,
    ///    the threshold of Gavish and Donoho.
    /// 2. Otherwise, if it falls a hundredfold in one step to below `10⁻⁶ σ₁` or rounding, the
    ///    values before the last such fall: the data are clean and of low rank.
    /// 3. Otherwise all values, but beyond the twentieth only those above `√eps σ₁`.
    #[default]
    Auto,
    /// This many.
    Count(usize),
    /// The fewest whose squares hold this fraction of the sum of all squares, in `(0, 1]`.
    Energy(f64),
    /// The optimal hard threshold for white noise of unknown size, from the median singular value
    /// (Gavish and Donoho, IEEE Trans. Inf. Theory 60, 2014). It keeps at least one.
    GavishDonoho,
    /// The same for noise of this standard deviation in each entry.
    Noise(f64),
}

/// The number of singular values above rounding, for data stored with the machine epsilon `eps`.
pub fn numerical_rank(sigma: &[f64], eps: f64) -> usize {
    above(sigma, sigma.first().map_or(0.0, |largest| (ROUNDING[0] * eps + ROUNDING[1] * f64::EPSILON) * largest))
}

fn above(sigma: &[f64], threshold: f64) -> usize {
    sigma.partition_point(|&s| s > threshold)
}

fn median(sigma: &[f64]) -> f64 {
    sigma[sigma.len() / 2] / 2.0 + sigma[(sigma.len() - 1) / 2] / 2.0
}

/// The number of values above Gavish and Donoho's threshold, for the aspect ratio `beta ≤ 1`.
fn above_noise(sigma: &[f64], beta: f64) -> usize {
    above(sigma, (((0.56 * beta - 0.95) * beta + 1.82) * beta + 1.43) * median(sigma))
}

/// The number of values above a plateau of white noise at the end of `sigma`, if there is one.
fn above_plateau(sigma: &[f64], beta: f64) -> Option<usize> {
    // By the Marchenko-Pastur law, the median of noise is about 1 / (1 − 0.8 √β) times its lowest decile.
    let flat = |tail: &[f64]| median(tail) / tail[tail.len() * 9 / 10] < 1.5 / (1.0 - 0.8 * beta.sqrt());
    let (last, signal) = (sigma.len().checked_sub(5)?, above_noise(sigma, beta));
    // Oscillations of equal strength are flatter than noise can be.
    let rough = |k: usize| {
        (sigma[k] / sigma[sigma.len() - 1]).ln() > 0.5 * (beta * (sigma.len() - k) as f64 / sigma.len() as f64).sqrt()
    };
    if flat(sigma) && (1..=last).contains(&signal) && rough(signal) {
        return Some(signal);
    }
    // A signal that takes up half the directions holds the median, but shows by its step down to the noise.
    (sigma.len() / 3..=last).rev().find(|&k| {
        sigma[k - 1] > 3.0 * sigma[k] && flat(&sigma[k..]) && rough(k) && above_noise(&sigma[k..], beta) == 0
    })
}

fn automatic(sigma: &[f64], beta: f64, eps: f64) -> usize {
    let count = numerical_rank(sigma, eps);
    // Noise fills every direction, but for the few that centring or a repeated snapshot takes away.
    if let Some(signal) = above_plateau(&sigma[..count], beta).filter(|_| 10 * (count + 1) >= 9 * sigma.len()) {
        return signal;
    }
    let falls = |k: &usize| sigma[*k] < sigma[k - 1] / 100.0 && (*k == count || sigma[*k] < 1e-6 * sigma[0]);
    let smooth = || above(sigma, eps.sqrt() * sigma[0]).max(20).min(count);
    (1..sigma.len().min(count + 1)).rev().find(falls).unwrap_or_else(smooth)
}

impl Rank {
    /// An error unless the rule can be applied to a matrix of this `shape`.
    pub fn validate(self, (rows, cols): (usize, usize)) -> Result<()> {
        match self {
            Self::Count(count) => require::up_to("the rank", count, rows.min(cols), "the shorter side of the data"),
            Self::Energy(part) => {
                require::range("the energy fraction", part, part > 0.0 && part <= 1.0, "above 0 and at most 1")
            }
            Self::Noise(deviation) => require::positive("the noise deviation", deviation),
            Self::Auto | Self::GavishDonoho => Ok(()),
        }
    }

    /// The rank for the singular values `sigma`, largest first, of data of this `shape` that are
    /// stored with the machine epsilon `eps`.
    ///
    /// ```
    /// use darboux::linalg::Rank;
    ///
    /// assert_eq!(Rank::Energy(0.9).choose(&[4e200, 2e200, 1e200], (9, 3), f64::EPSILON)?, 2);
    /// assert_eq!(Rank::Auto.choose(&[7.1, 7.0], (2, 100), f64::EPSILON)?, 2);
    /// # Ok::<(), darboux::Error>(())
    /// ```
    pub fn choose(self, sigma: &[f64], shape: (usize, usize), eps: f64) -> Result<usize> {
        self.validate(shape)?;
        require::finite("the singular values", sigma, &[sigma.len()])?;
        let (most, long) = (numerical_rank(sigma, eps), shape.0.max(shape.1) as f64);
        if most == 0 {
            return Ok(0);
        }
        let beta = shape.0.min(shape.1) as f64 / long;
        let rank = match self {
            Self::Auto => automatic(sigma, beta, eps),
            Self::Count(count) => count,
            Self::Energy(part) => {
                // Summed from the small end, so that the tail is not lost to rounding.
                let energies = || sigma.iter().rev().map(|s| (s / sigma[0]).powi(2));
                let (spare, mut tail) = ((1.0 - part) * energies().sum::<f64>(), 0.0);
                let dropped = energies().take_while(|energy| {
                    tail += energy;
                    tail <= spare
                });
                sigma.len() - dropped.count()
            }
            Self::GavishDonoho => above_noise(sigma, beta),
            Self::Noise(deviation) => {
                let square = 2.0 * (beta + 1.0) + 8.0 * beta / (beta + 1.0 + (beta * beta + 14.0 * beta + 1.0).sqrt());
                above(sigma, deviation * (long * square).sqrt())
            }
        };
        Ok(rank.clamp(1, most))
    }
}
