//! A borrowed time series, which knows its time axis.

use std::ops::Range;

use faer::{MatMut, MatRef};

use crate::{
    Real, Result,
    error::require,
    linalg::{Blocks, Matrix, Stack, times},
};

/// Snapshots `x_t` at a fixed time step, in one or more runs. It borrows the data, in either memory order.
///
/// As a matrix it is `features × snapshots`, with the runs side by side. Centring and cell weights
/// are applied as it is read. Methods refuse entries that are not finite.
///
/// ```
/// use darboux::{faer::MatRef, snapshots::Snapshots};
///
/// let values = [1.0, 0.0, 0.9, 0.1, 0.8, 0.2];
/// let snapshots = Snapshots::time_in_rows(MatRef::from_row_major_slice(&values, 3, 2)).with_times(0.0, 0.1)?;
/// assert_eq!((snapshots.count(), snapshots.features()), (3, 2));
/// # Ok::<(), darboux::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshots<'a, T> {
    runs: Vec<MatRef<'a, T>>,
    /// All runs, one snapshot a row.
    stack: Stack<'a, T>,
    start: f64,
    dt: f64,
    mean: Option<Vec<f64>>,
    /// The root of each feature's weight.
    roots: Option<Vec<f64>>,
}

impl<'a, T: Real> Snapshots<'a, T> {
    /// From a `features × snapshots` matrix. The times are 0, 1, 2, ….
    pub fn time_in_columns(data: MatRef<'a, T>) -> Self {
        Self {
            runs: vec![data],
            stack: Stack::new(vec![data.transpose()]),
            start: 0.0,
            dt: 1.0,
            mean: None,
            roots: None,
        }
    }

    /// From a `snapshots × features` matrix.
    pub fn time_in_rows(data: MatRef<'a, T>) -> Self {
        Self::time_in_columns(data.transpose())
    }

    /// From several runs of one system, each `features × snapshots`.
    pub fn from_runs(runs: Vec<MatRef<'a, T>>) -> Result<Self> {
        require::at_least("the number of runs", runs.len(), 1)?;
        runs.iter()
            .try_for_each(|run| require::size("the number of features of a run", run.nrows(), runs[0].nrows()))?;
        let first = Self::time_in_columns(runs[0]);
        Ok(Self { stack: Stack::new(runs.iter().map(|run| run.transpose()).collect()), runs, ..first })
    }

    /// Sets the time of each run's first snapshot, and the step.
    pub fn with_times(self, start: f64, dt: f64) -> Result<Self> {
        require::range("the first time", start, true, "finite")?;
        require::positive("the time step", dt).map(|()| Self { start, dt, ..self })
    }

    /// Measures norms and angles with these positive weights, such as cell volumes.
    pub fn weighted(self, weights: &[f64]) -> Result<Self> {
        require::size("the number of weights", weights.len(), self.features())?;
        weights.iter().try_for_each(|&weight| require::positive("a weight", weight))?;
        Ok(Self { roots: Some(weights.iter().map(|weight| weight.sqrt()).collect()), ..self })
    }

    /// Takes the mean of all snapshots off each.
    pub fn centred(self) -> Self {
        // Differences from one snapshot sum without the rounding that a large mean would leave as a false mode.
        let mut shifted = Self { roots: None, ..self.clone() }.less_first();
        let weights = Matrix::from_fn(self.count(), 1, |_, _| 1.0 / self.count() as f64);
        let rest = times::<f64>(&shifted, 1.0, weights.view());
        shifted.mean.iter_mut().flatten().zip(rest.as_slice()).for_each(|(mean, rest)| *mean += rest);
        Self { mean: shifted.mean, ..self }
    }

    /// Takes the first snapshot off each, which keeps their distances and needs no pass over the data.
    pub(crate) fn less_first(self) -> Self {
        let first = self.runs.iter().flat_map(|run| run.col_iter()).next();
        Self { mean: first.map(|first| first.iter().map(|x| x.wide()).collect()), ..self }
    }

    /// The length of a snapshot.
    pub fn features(&self) -> usize {
        self.stack.shape().1
    }

    /// The number of snapshots in all runs.
    pub fn count(&self) -> usize {
        self.stack.shape().0
    }

    /// The snapshots that belong to each run.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut end = 0;
        Vec::from_iter(self.runs.iter().map(|run| {
            end += run.ncols();
            end - run.ncols()..end
        }))
    }

    /// The time of each run's first snapshot, and the step.
    pub fn times(&self) -> (f64, f64) {
        (self.start, self.dt)
    }

    /// The mean that is taken off, if any.
    pub fn mean(&self) -> Option<&[f64]> {
        self.mean.as_deref()
    }

    /// The root of each feature's weight.
    pub(crate) fn roots(&self) -> Option<&[f64]> {
        self.roots.as_deref()
    }

    /// Each run as `features × snapshots`, or None if they are centred or weighted.
    pub fn plain_runs(&self) -> Option<&[MatRef<'a, T>]> {
        (self.mean.is_none() && self.roots.is_none()).then_some(&self.runs)
    }

    /// The last run as it was given, `features × snapshots`.
    pub(crate) fn last_run(&self) -> MatRef<'a, T> {
        self.runs[self.runs.len() - 1]
    }

    /// Turns vectors in the weighted features, such as singular vectors, into fields.
    pub fn unweighted(&self, mut vectors: Matrix<T>) -> Matrix<T> {
        if let Some(roots) = &self.roots {
            vectors.scale_rows(&Vec::from_iter(roots.iter().map(|root| T::of(root.recip()))));
        }
        vectors
    }
}

impl<T: Real> Blocks for Snapshots<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.features(), self.count())
    }

    fn eps(&self) -> f64 {
        T::EPS
    }

    fn gain(&self) -> f64 {
        self.roots.as_ref().map_or(1.0, |roots| crate::linalg::norm(roots) / (roots.len() as f64).sqrt())
    }

    fn fill(&self, row: usize, col: usize, mut out: MatMut<f64>) {
        self.stack.fill(col, row, out.as_mut().transpose_mut());
        if let Some(mean) = &self.mean {
            by_row(out.as_mut(), &mean[row..], |x, mean| x - mean);
        }
        if let Some(roots) = &self.roots {
            by_row(out, &roots[row..], |x, root| x * root);
        }
    }
}

/// Replaces each entry `x` of row `i` by `f(x, values[i])`, in the order of memory.
fn by_row(out: MatMut<f64>, values: &[f64], f: impl Fn(f64, f64) -> f64) {
    if out.row_stride() == 1 {
        for column in out.col_iter_mut() {
            let column = column.try_as_col_major_mut().expect("adjacent rows").as_slice_mut();
            column.iter_mut().zip(values).for_each(|(x, &value)| *x = f(*x, value));
        }
    } else {
        out.row_iter_mut().zip(values).for_each(|(row, &value)| row.iter_mut().for_each(|x| *x = f(*x, value)));
    }
}
