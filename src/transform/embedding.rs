//! What the stages on distances share: their training points, and the way back to them.

use std::{any::Any, sync::OnceLock};

use faer::MatRef;
use rayon::prelude::*;

use super::{
    Derivative, Fitted, Kernel, Stage, Step,
    diffusion::Diffusion,
    dimension::growth,
    gmls::{LocalFit, terms},
    isomap::{Geodesics, MAX_POINTS},
    lift::regression,
    points::{Frame, Points},
    step::exactly,
};
use crate::{
    Real, Result,
    error::require,
    linalg::{Blocks, Cloud, Matrix, Stack},
};

/// How a kernel stage decodes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(
    feature = "io",
    derive(serde::Serialize, serde::Deserialize),
    serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)
)]
pub enum Inverse {
    /// A polynomial fitted to the nearest training points, in coordinates along the manifold. It jumps
    /// where the set of those points changes, and its modes have the rank of the manifold.
    Gmls {
        /// Its total degree. If one is given, the tangents are also refined once; the default is 2.
        degree: Option<usize>,
        /// By default estimated from the data.
        manifold_dimension: Option<usize>,
    },
    /// The linear map that fits the training data best. It is poor on curved data.
    #[cfg_attr(feature = "io", serde(alias = "pinv"))]
    PseudoInverse {
        /// Directions of the coordinates below this part of the largest are left out; by default only rounding.
        rcond: Option<f64>,
    },
}

impl Default for Inverse {
    fn default() -> Self {
        Self::Gmls { degree: None, manifold_dimension: None }
    }
}

/// Coordinates as a function of the squared distances to the nearest training points.
pub(super) trait Chart: Any + Send + Sync {
    fn dimensions(&self) -> usize;
    /// The number of those points.
    fn reach(&self) -> usize;
    /// Sets `z` and, if asked, its derivative by each squared distance.
    fn extend(&self, indices: &[u32], squares: &[f64], z: &mut [f64], slopes: Option<&mut Matrix<f64>>);
    fn parts(&self) -> Vec<Matrix<f64>>;
}

/// A fitted diffusion map or Isomap. It keeps the distinct training points.
pub struct Embedding {
    /// With the kernel and the number of neighbours filled in.
    step: Step,
    frame: Frame,
    cloud: Cloud,
    samples: Vec<usize>,
    chart: Box<dyn Chart>,
    /// The coordinates of the points, as columns, and the same prepared for searches.
    coordinates: Matrix<f64>,
    latent: OnceLock<Cloud>,
    /// `C` of the pseudo-inverse.
    linear: OnceLock<Matrix<f64>>,
    /// The dimension and the degree of the local fits.
    local: [usize; 2],
}

/// `√N`, from 8 to 64. Among many points it is 16, since the factor of the kernel grows with its square.
fn default_neighbours(points: usize) -> usize {
    if points > 20_000 { 16 } else { points.isqrt().clamp(8, 64).min(points) }
}

/// Fills `cell` on first use. `make` runs outside its lock, since threads that help it may ask for the same.
fn lazily<X>(cell: &OnceLock<X>, make: impl FnOnce() -> Result<X>) -> Result<&X> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}

/// The coordinates of the columns of `queries`, as columns.
fn extend(chart: &dyn Chart, cloud: &Cloud, queries: &Matrix<f64>) -> Result<Matrix<f64>> {
    let (mut z, size, all) = (
        Matrix::zeros(chart.dimensions(), queries.cols()),
        chart.dimensions(),
        Vec::from_iter(0..cloud.count() as u32),
    );
    z.as_mut_slice().par_chunks_mut(256 * size).zip(queries.view().par_col_chunks(256)).try_for_each(
        |(z, queries)| {
            if chart.reach() == cloud.count() {
                let mut table = Matrix::zeros(cloud.count(), queries.ncols());
                cloud.squared_distances(queries, table.view_mut());
                z.chunks_mut(size).enumerate().for_each(|(j, z)| chart.extend(&all, table.col(j), z, None));
            } else {
                let near = cloud.nearest(&queries.into(), chart.reach())?;
                z.chunks_mut(size).enumerate().for_each(|(j, z)| chart.extend(near.of(j).0, near.of(j).1, z, None));
            }
            Ok(())
        },
    )?;
    Ok(z)
}

impl Embedding {
    pub(super) fn fit<T: Real>(step: &Step, runs: &[MatRef<T>]) -> Result<Fitted<T>> {
        let (data, mut step) = (Stack::new(runs.to_vec()), step.clone());
        let (given, usual): (_, fn(usize) -> usize) = match &step {
            Step::DiffusionMap(settings) => {
                (settings.validate(data.shape().0).map(|()| settings.neighbours)?, default_neighbours)
            }
            Step::Isomap(settings) => {
                require::at_most("the number of samples", data.shape().0, MAX_POINTS, "the limit for Isomap")?;
                (settings.neighbours, |n| 10.min(n - 1))
            }
            _ => unreachable!("only kernel stages are fitted here"),
        };
        let points = Points::new(&data, |n| given.unwrap_or(usual(n)).saturating_add(1).max(11))?;
        let (count, near) = (points.cloud.count(), &points.neighbours);
        let k = given.unwrap_or(usual(count));
        require::at_least("the number of neighbours", k, 2)?;
        require::at_most("the number of neighbours", k, count, "the number of distinct points")?;
        let chart: Box<dyn Chart> = match &mut step {
            Step::DiffusionMap(settings) => {
                (settings.kernel, settings.neighbours) = (Some(settings.kernel_for(count)), Some(k));
                Box::new(Diffusion::fit(settings, &points, k)?)
            }
            Step::Isomap(settings) => {
                settings.neighbours = Some(k);
                Box::new(Geodesics::fit(settings, &points, k)?)
            }
            _ => unreachable!("only kernel stages are fitted here"),
        };
        let coordinates = if chart.reach() > k {
            extend(&*chart, &points.cloud, points.cloud.points())?
        } else {
            let mut z = Matrix::zeros(chart.dimensions(), count);
            z.as_mut_slice()
                .par_chunks_mut(chart.dimensions())
                .enumerate()
                .for_each(|(i, z)| chart.extend(&near.of(i).0[..k], &near.of(i).1[..k], z, None));
            z
        };

        let most = chart.dimensions().min(data.shape().1);
        let estimate = (growth(near, 10.min(count - 1)).round() as usize).clamp(1, most.min(k - 1));
        let local = match Self::settings(&step).0 {
            Inverse::Gmls { degree, manifold_dimension } => {
                let dimension = manifold_dimension.unwrap_or(estimate);
                [dimension, degree.unwrap_or(if terms(2, dimension) <= k { 2 } else { 1 })]
            }
            Inverse::PseudoInverse { rcond } => {
                require::fraction("rcond", rcond.unwrap_or(0.0)).map(|()| [estimate, 1])?
            }
        };
        let Points { frame, cloud, samples, .. } = points;
        let stage = Self {
            step,
            frame,
            cloud,
            samples,
            chart,
            coordinates,
            latent: OnceLock::new(),
            linear: OnceLock::new(),
            local,
        }
        .checked()?;
        if count < data.shape().0 {
            return Fitted::new(stage, runs);
        }
        let all = stage.by_sample(&stage.coordinates, stage.unit());
        Ok(Fitted::with_coordinates(stage, all.view(), runs))
    }

    /// The inverse and the number of neighbours of a fitted step.
    fn settings(step: &Step) -> (Inverse, usize) {
        match step {
            Step::DiffusionMap(settings) => (settings.inverse, settings.neighbours.unwrap_or(0)),
            Step::Isomap(settings) => (settings.inverse, settings.neighbours.unwrap_or(0)),
            _ => unreachable!("only kernel stages are fitted here"),
        }
    }

    fn checked(self) -> Result<Self> {
        let ([dimension, degree], most) = (self.local, self.chart.dimensions().min(self.frame.centre.len()));
        require::up_to("the manifold dimension", dimension, most, "the number of coordinates, and of features")?;
        require::at_least("the degree of the inverse", degree, 1)?;
        require::at_least(
            "the number of neighbours, for a polynomial of that degree,",
            Self::settings(&self.step).1,
            terms(degree, dimension),
        )?;
        Ok(self)
    }

    pub(super) fn restore(step: Step, mut parts: Vec<Matrix<f64>>) -> Result<Self> {
        let own = parts.split_off(parts.len().min(5));
        let [numbers, centre, points, samples, coordinates] = exactly(parts)?;
        let (count, k) = (points.cols(), Self::settings(&step).1);
        require::up_to("the number of neighbours", k, count, "the number of points")?;
        let chart: Box<dyn Chart> = match &step {
            Step::DiffusionMap(settings) => {
                Box::new(Diffusion::restore(own, count, if settings.kernel == Some(Kernel::Full) { count } else { k })?)
            }
            _ => Box::new(Geodesics::restore(own, count, k)?),
        };
        let found = [numbers.shape(), centre.shape(), samples.shape(), coordinates.shape()];
        require::shape(
            "the arrays of an embedding",
            found.as_flattened(),
            &[1, 3, 1, points.rows(), 1, count, chart.dimensions(), count],
        )?;
        let (frame, local) =
            (Frame { centre: centre.row(0), scale: numbers[(0, 0)] }, [1, 2].map(|j| numbers[(0, j)] as usize));
        let samples = samples.as_slice().iter().map(|&sample| sample as usize).collect();
        Self {
            step,
            frame,
            cloud: Cloud::new(points)?,
            samples,
            chart,
            coordinates,
            latent: OnceLock::new(),
            linear: OnceLock::new(),
            local,
        }
        .checked()
    }

    fn diffusion(&self) -> Option<&Diffusion> {
        (&*self.chart as &dyn Any).downcast_ref()
    }

    /// The unit of the coordinates: Isomap's are lengths.
    fn unit(&self) -> f64 {
        if self.diffusion().is_some() { 1.0 } else { self.frame.scale }
    }

    /// Values with one point a column as rows, in the order of the samples.
    fn by_sample(&self, values: &Matrix<f64>, factor: f64) -> Matrix<f64> {
        let mut order = Vec::from_iter(0..self.samples.len());
        order.sort_unstable_by_key(|&point| self.samples[point]);
        Matrix::from_fn(order.len(), values.rows(), |i, j| values[(j, order[i])] * factor)
    }

    /// The settings, with the kernel and the number of neighbours that were used.
    pub fn step(&self) -> &Step {
        &self.step
    }

    /// The number of distinct training points.
    pub fn points(&self) -> usize {
        self.cloud.count()
    }

    /// The eigenvalues, largest first: `μ` of a diffusion map, and `ℓ` of Isomap.
    pub fn eigenvalues(&self) -> Vec<f64> {
        let lengths = (&*self.chart as &dyn Any).downcast_ref::<Geodesics>().map(|isomap| &isomap.eigenvalues);
        let values = self.diffusion().map(|diffusion| &diffusion.eigenvalues).or(lengths);
        values.into_iter().flatten().map(|value| value * self.unit() * self.unit()).collect()
    }

    /// The bandwidth `ε` of a diffusion map. The rates `−ln μ / ε` estimate the spectrum of the Laplacian.
    pub fn epsilon(&self) -> Option<f64> {
        self.diffusion().map(|diffusion| diffusion.epsilon * self.frame.scale * self.frame.scale)
    }

    /// `ψ` of a diffusion map, one distinct training point a row. The largest entry of each is positive.
    pub fn eigenvectors(&self) -> Option<Matrix<f64>> {
        self.diffusion().map(|diffusion| self.by_sample(&diffusion.eigenvectors, 1.0))
    }

    fn latent(&self) -> Result<&Cloud> {
        lazily(&self.latent, || Cloud::new(self.coordinates.clone()))
    }

    /// The local fit of the points nearest to `z`, with `query` among the `sources`.
    fn local_fit(&self, z: &[f64], sources: &Matrix<f64>, query: &[f64]) -> Result<(LocalFit, Vec<u32>)> {
        let ((inverse, k), [dimension, degree]) = (Self::settings(&self.step), self.local);
        let indices = self.latent()?.nearest(&Matrix::from_fn(z.len(), 1, |i, _| z[i]), k)?.of(0).0.to_vec();
        let refine = matches!(inverse, Inverse::Gmls { degree: Some(_), .. });
        Ok((LocalFit::new(sources, &indices, query, dimension, degree, refine)?, indices))
    }

    /// `C` in the frame of the points, if the inverse is linear.
    fn linear(&self) -> Result<Option<&Matrix<f64>>> {
        let Inverse::PseudoInverse { rcond } = Self::settings(&self.step).0 else { return Ok(None) };
        lazily(&self.linear, || regression(self.coordinates.t(), self.cloud.points().t(), rcond.unwrap_or(0.0)))
            .map(Some)
    }

    /// `rows · modes · factor`.
    fn times<T: Real>(rows: &Matrix<T>, modes: MatRef<f64>, factor: f64) -> Matrix<T> {
        let mut product = Matrix::of_product(rows.cast().view(), modes);
        product.scale(factor);
        product.cast()
    }

    fn in_own_unit<T: Real>(&self, z: impl Iterator<Item = T>) -> Vec<f64> {
        z.map(|z| (z.wide() / self.unit()).clamp(-1e100, 1e100)).collect()
    }
}

impl<T: Real> Stage<T> for Embedding {
    fn dims(&self) -> [usize; 2] {
        [self.frame.centre.len(), self.chart.dimensions()]
    }

    fn encode(&self, x: MatRef<T>) -> Result<Matrix<T>> {
        let z = extend(&*self.chart, &self.cloud, &self.frame.points(x)?)?;
        Ok(Matrix::from_fn(z.cols(), z.rows(), |i, j| T::of(z[(j, i)] * self.unit())))
    }

    fn decode(&self, z: MatRef<T>) -> Result<Matrix<T>> {
        let (features, linear) = (self.frame.centre.len(), self.linear()?);
        let mut x = Matrix::zeros(features, z.nrows());
        self.latent()?;
        x.as_mut_slice().par_chunks_mut(features).enumerate().try_for_each(|(i, x)| {
            let z = self.in_own_unit(z.row(i).iter().copied());
            match linear {
                Some(c) => x.copy_from_slice(Matrix::of_product(Matrix::from_row(&z).view(), c.view()).as_slice()),
                None => self
                    .local_fit(&z, &self.coordinates, &z)
                    .map(|(fit, indices)| fit.value(self.cloud.points(), &indices, x))?,
            }
            Ok(())
        })?;
        Ok(Matrix::from_fn(z.nrows(), features, |i, j| T::of(x[(j, i)] * self.frame.scale + self.frame.centre[j])))
    }

    fn times_forward(&self, rows: &Matrix<T>, x: &[T], derivative: Derivative) -> Result<Matrix<T>> {
        let (query, points) = (self.frame.points(Matrix::from_row(x).view())?, self.cloud.points());
        let (near, mut z, mut slopes) =
            (self.cloud.nearest(&query, self.chart.reach())?, vec![0.0; self.chart.dimensions()], Matrix::default());
        let (indices, squares) = near.of(0);
        self.chart.extend(indices, squares, &mut z, Some(&mut slopes));
        let modes = match derivative {
            Derivative::Exact => {
                let offsets = Matrix::from_fn(x.len(), indices.len(), |axis, k| {
                    2.0 * (query[(axis, 0)] - points[(axis, indices[k] as usize)])
                });
                Matrix::of_product(slopes.view(), offsets.t())
            }
            Derivative::Gmls => self
                .local_fit(&z, points, query.as_slice())
                .map(|(fit, indices)| fit.jacobian(&self.coordinates, &indices))?,
        };
        Ok(Self::times(rows, modes.view(), self.unit() / self.frame.scale))
    }

    fn times_backward(&self, rows: &Matrix<T>, z: &[T]) -> Result<Matrix<T>> {
        let (z, factor) = (self.in_own_unit(z.iter().copied()), self.frame.scale / self.unit());
        Ok(match self.linear()? {
            Some(c) => Self::times(rows, c.view(), factor),
            None => {
                let (fit, indices) = self.local_fit(&z, &self.coordinates, &z)?;
                Self::times(rows, fit.jacobian(self.cloud.points(), &indices).t(), factor)
            }
        })
    }

    fn parts(&self) -> Option<(Step, Vec<Matrix<f64>>)> {
        let numbers = [self.frame.scale, self.local[0] as f64, self.local[1] as f64];
        let samples = Vec::from_iter(self.samples.iter().map(|&sample| sample as f64));
        let rows = [&numbers[..], &self.frame.centre].map(Matrix::from_row);
        let shared = [self.cloud.points().clone(), Matrix::from_row(&samples), self.coordinates.clone()];
        Some((self.step.clone(), rows.into_iter().chain(shared).chain(self.chart.parts()).collect()))
    }
}
