//! Samples as the methods on distances see them: centred, of size 1, and without repeats.

use faer::MatRef;

use crate::{
    Error, Real, Result,
    error::require,
    linalg::{Blocks, Cloud, Matrix, Neighbours, Transposed, convert, gathered, norm, require_finite},
    simd::Kernels,
};

/// Points closer than this part of their typical distance from the centre count as one.
const SAME: f64 = 1e-6;

/// The map `x ↦ (x − centre) / scale`.
pub(super) struct Frame {
    pub centre: Vec<f64>,
    pub scale: f64,
}

impl Frame {
    /// The rows of `x` as columns in this frame.
    pub fn points<T: Real>(&self, x: MatRef<T>) -> Result<Matrix<f64>> {
        require_finite(&x)?;
        let mut points = Matrix::zeros(x.ncols(), x.nrows());
        convert(x.transpose(), points.view_mut());
        self.normalise(&mut points);
        Ok(points)
    }

    fn normalise(&self, points: &mut Matrix<f64>) {
        for j in 0..points.cols() {
            // The limit keeps squared distances finite, and is far beyond where a kernel sees a change.
            points
                .col_mut(j)
                .iter_mut()
                .zip(&self.centre)
                .for_each(|(x, centre)| *x = ((*x - centre) / self.scale).clamp(-1e100, 1e100));
        }
    }
}

/// Distinct points and their neighbours.
pub(super) struct Points {
    pub frame: Frame,
    /// In an order in which near points tend to be adjacent.
    pub cloud: Cloud,
    /// The sample that each point is.
    pub samples: Vec<usize>,
    /// Each point itself, and then its nearest others.
    pub neighbours: Neighbours,
}

impl Points {
    /// From the rows of `data`, with up to `count(points)` neighbours each. Repeats are left out, since
    /// they would take the places of neighbours without saying anything about the manifold.
    pub fn new(data: &dyn Blocks, count: impl Fn(usize) -> usize) -> Result<Self> {
        require::at_least("the number of samples", data.shape().0, 2)?;
        require::at_least("the number of features", data.shape().1, 1)?;
        require_finite(data)?;
        let mut points = gathered(&Transposed(data));
        // Medians, so that one wild sample cannot shrink all others to a point.
        let median = |mut values: Vec<f64>| {
            let middle = values.len() / 2;
            *values.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        let total = points.cols();
        let centre = Vec::from_iter(
            (0..points.rows())
                .map(|i| median((0..total).step_by(total.div_ceil(15)).map(|j| points[(i, j)]).collect())),
        );
        let spreads = Vec::from_iter((0..total).map(|j| {
            points.col(j).iter().zip(&centre).fold(0.0, |most: f64, (x, middle)| most.max((x - middle).abs()))
        }));
        let (widest, usual) = (f64::largest(&spreads).max(f64::MIN_POSITIVE), median(spreads));
        let scale = if usual > 0.0 { usual.max(f64::MIN_POSITIVE) } else { widest }.log2().floor().exp2();
        widest.is_finite().then_some(()).ok_or(Error::Overflow { what: "the spread of the data", precision: "f64" })?;
        let frame = Frame { centre, scale };
        frame.normalise(&mut points);
        let typical = median((0..total).map(|j| f64::dot(points.col(j), points.col(j))).collect()).sqrt();
        let same = (SAME * typical + 2.0 * data.eps() * norm(&frame.centre) / scale).powi(2);

        let (mut cloud, mut samples) = (Cloud::new(points)?, Vec::from_iter(0..total));
        let mut chosen = cloud.spatial_order();
        loop {
            if chosen.len() < 2 {
                return Err(Error::TooFew { what: "the number of distinct samples", found: chosen.len(), least: 2 });
            } else if !chosen.iter().copied().eq(0..cloud.count() as u32) {
                cloud = Cloud::new(Matrix::from_fn(cloud.points().rows(), chosen.len(), |i, j| {
                    cloud.points()[(i, chosen[j] as usize)]
                }))?;
                samples = chosen.iter().map(|&j| samples[j as usize]).collect();
            }
            let neighbours = cloud.nearest(cloud.points(), count(cloud.count()).clamp(2, cloud.count()))?;
            let mut kept = vec![true; cloud.count()];
            for i in 0..kept.len() {
                let (indices, squares) = neighbours.of(i);
                let mut close =
                    indices.iter().zip(squares).take_while(|(_, square)| **square <= same).map(|(&j, _)| j as usize);
                kept[i] = !close.any(|j| j != i && kept[j]);
            }
            if !kept.contains(&false) {
                return Ok(Self { frame, cloud, samples, neighbours });
            }
            chosen = (0..kept.len() as u32).filter(|&j| kept[j as usize]).collect();
        }
    }
}
