//! From the arrays of a file to a time series.

use std::{fmt, path::Path, str::FromStr};

use ndarray::{Array2, ArrayD, Axis};

use super::{DataFile, Error, Result, Variable};
use crate::{Real, error::require, linalg::Matrix, snapshots::Fields};

/// The names that a vector of times goes by, in any letter case.
const TIME_NAMES: [&str; 8] = ["t", "ts", "tt", "time", "times", "seconds", "hours", "days"];

/// A choice of snapshots, written `start:stop:step` as in Python. The step is positive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice([Option<isize>; 3]);

impl FromStr for Slice {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let refuse = |reason: &str| Error::Slice { range: text.into(), reason: reason.into() };
        let parts = text.split(':').map(str::trim).map(|part| (!part.is_empty()).then(|| part.parse()).transpose());
        match parts.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok([_, _, Some(..=0)]) => Err(refuse("must have a positive step")),
            Ok(&[start, stop]) => Ok(Self([start, stop, None])),
            Ok(&[start, stop, step]) => Ok(Self([start, stop, step])),
            _ => Err(refuse("must be START:STOP or START:STOP:STEP, in whole numbers that may be left out")),
        }
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|part| part.map(|n| n.to_string()).unwrap_or_default()).join(":"))
    }
}

impl Slice {
    fn within(self, count: usize) -> Result<ndarray::Slice> {
        let (Self([start, stop, step]), count) = (self, count as isize);
        let place = |index: isize| if index < 0 { index + count } else { index }.clamp(0, count);
        let (start, stop) = (start.map_or(0, place), stop.map_or(count, place));
        if start >= stop {
            return Err(Error::Slice {
                range: self.to_string(),
                reason: format!("selects none of the {count} snapshots"),
            });
        }
        Ok(ndarray::Slice::new(start, Some(stop), step.unwrap_or(1).min(count)))
    }
}

/// How to read a time series. The default suits a file that leaves no doubt.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = "Input"))]
pub struct Input {
    /// The array to read, where there are several; repeat it to stack them
    #[cfg_attr(feature = "cli", arg(long = "var", value_name = "NAME"))]
    pub variables: Vec<String>,
    /// The axis that is time, from 0; not needed where a time vector in the file matches one axis
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub time_axis: Option<usize>,
    /// The time between the file's snapshots; by default from its time vector, else 1
    #[cfg_attr(feature = "cli", arg(long, value_name = "X", allow_negative_numbers = true))]
    pub dt: Option<f64>,
    /// The snapshots to use, as a Python slice
    #[cfg_attr(feature = "cli", arg(long, value_name = "A:B:STEP", allow_hyphen_values = true))]
    pub range: Option<Slice>,
    /// The time axis where neither `time_axis` nor the file gives one, for a layout that is agreed on.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub usual_axis: Option<usize>,
    /// The shape that one snapshot must have, where a model says so. It can then show which axis is
    /// time, and an array of just this shape is one snapshot.
    #[cfg_attr(feature = "cli", arg(skip))]
    pub sample_shape: Option<Vec<usize>>,
}

/// Finite snapshots of one shape, in time order.
#[derive(Clone, Debug)]
pub struct Series<T> {
    /// The variables that it was read from.
    pub name: String,
    /// The axis of the file's array that is time.
    pub time_axis: usize,
    /// The shape of one snapshot. Stacked variables add a first axis.
    pub shape: Vec<usize>,
    /// The time of each snapshot.
    pub times: Vec<f64>,
    /// Snapshots × features, in the memory order of the file wherever that needs no copy.
    values: Array2<T>,
}

fn is_vector(variable: &Variable) -> bool {
    variable.shape.iter().filter(|&&side| side != 1).count() <= 1
}

fn is_time(variable: &Variable) -> bool {
    variable.real && is_vector(variable) && TIME_NAMES.contains(&variable.name.to_lowercase().as_str())
}

impl Input {
    /// Reads the series from `path`.
    pub fn read<T: Real>(&self, path: impl AsRef<Path>) -> Result<Series<T>> {
        let mut file = DataFile::open(&path)?;
        let names = if self.variables.is_empty() {
            vec![only_candidate(&file, path.as_ref())?]
        } else {
            self.variables.clone()
        };
        let mut arrays = names.iter().map(|name| file.read::<T>(name)).collect::<Result<Vec<_>>>()?;
        if arrays.len() == 1 && self.sample_shape.as_deref() == Some(arrays[0].shape()) {
            arrays[0].insert_axis_inplace(Axis(0));
        }
        let (name, shape) = (names.join(" + "), arrays[0].shape().to_vec());
        if shape.is_empty() || shape.contains(&0) {
            return Err(Error::Rank { name, shape, expected: "an axis of time, and no empty axis".into() });
        }
        let clocks = file.variables().iter().filter(|variable| is_time(variable) && !names.contains(&variable.name));
        let clocks = Vec::from_iter(clocks.map(|clock| (clock.name.clone(), clock.shape.iter().product::<usize>())));
        let time_axis = self.axis(&name, &shape, &clocks)?;
        let count = shape[time_axis];
        let mut times = ndarray::Array1::from_iter(match (self.dt, clocks.iter().find(|clock| clock.1 == count)) {
            (None, Some((clock, _))) => file.read::<f64>(clock)?.into_iter().collect(),
            (dt, _) => {
                require::positive("the time step", dt.unwrap_or(1.0))?;
                Vec::from_iter((0..count).map(|k| k as f64 * dt.unwrap_or(1.0)))
            }
        });
        let slice = self.range.unwrap_or_default().within(count)?;
        times.slice_axis_inplace(Axis(0), slice);
        for (array, name) in arrays.iter_mut().zip(&names) {
            require::shape(&format!("the stacked variable {name:?}"), array.shape(), &shape)?;
            array.slice_axis_inplace(Axis(time_axis), slice);
            require_finite(name, array, time_axis, slice)?;
            (0..time_axis).rev().for_each(|axis| array.swap_axes(axis, axis + 1));
        }
        let array = match arrays.len() {
            1 => arrays.remove(0),
            _ => {
                ndarray::stack(Axis(1), &Vec::from_iter(arrays.iter().map(|array| array.view()))).expect("equal shapes")
            }
        };
        Ok(Series {
            name,
            time_axis,
            shape: array.shape()[1..].to_vec(),
            times: times.to_vec(),
            values: flatten(array),
        })
    }

    /// The time axis, from the lengths of the file's time vectors unless it is given.
    fn axis(&self, name: &str, shape: &[usize], clocks: &[(String, usize)]) -> Result<usize> {
        if let Some(axis) = self.time_axis {
            require::at_most("the time axis", axis, shape.len() - 1, "the array's last")?;
            return Ok(axis);
        }
        let rest = |axis: usize| [&shape[..axis], &shape[axis + 1..]].concat();
        let clues: [&dyn Fn(usize) -> bool; 4] = [
            &|axis| self.sample_shape.as_ref().is_some_and(|sample| *sample == rest(axis)),
            &|axis| clocks.iter().any(|clock| clock.1 == shape[axis]),
            &|axis| self.usual_axis == Some(axis),
            &|axis| shape[axis] > 1,
        ];
        // Each clue narrows the choice, unless it would leave none.
        let mut axes = Vec::from_iter(0..shape.len());
        for clue in clues {
            if axes.iter().any(|&axis| clue(axis)) {
                axes.retain(|&axis| clue(axis));
            }
        }
        match axes[..] {
            [axis] => Ok(axis),
            _ => Err(Error::WhichAxis { name: name.into(), shape: shape.into() }),
        }
    }
}

/// The one array that can be meant: vectors beside it are coordinates, and a time vector is no data.
fn only_candidate(file: &DataFile, path: &Path) -> Result<String> {
    let filters: [fn(&Variable) -> bool; 3] =
        [|v| !is_vector(v), |v| v.real && !is_time(v) && v.shape.iter().any(|&side| side > 1), |_| true];
    let groups = filters.map(|filter| Vec::from_iter(file.variables().iter().filter(|variable| filter(variable))));
    match groups.iter().find(|group| !group.is_empty()).map(Vec::as_slice) {
        Some([variable]) => Ok(variable.name.clone()),
        _ => Err(Error::WhichVariable { path: path.into(), known: file.listing() }),
    }
}

/// Names the first entry that is not finite by its index in the file.
fn require_finite<T: Real>(name: &str, array: &ArrayD<T>, time_axis: usize, slice: ndarray::Slice) -> Result<()> {
    let count = array.fold(0, |count, x| count + usize::from(!x.is_finite()));
    if count == 0 {
        return Ok(());
    }
    let first = array.indexed_iter().find(|(_, x)| !x.is_finite()).expect("one was counted").0;
    let mut first = ndarray::Dimension::as_array_view(&first).to_vec();
    first[time_axis] = slice.start as usize + first[time_axis] * slice.step as usize;
    Err(crate::Error::NonFinite { what: format!("{name:?}"), count, first }.into())
}

/// Joins all axes but the first, the last running fastest.
fn flatten<T: Real>(mut array: ArrayD<T>) -> Array2<T> {
    array.insert_axis_inplace(Axis(array.ndim()));
    while array.ndim() > 2 {
        let last = array.ndim() - 1;
        if !array.merge_axes(Axis(last - 1), Axis(last)) {
            array = array.as_standard_layout().into_owned();
            continue;
        }
        array = array.remove_axis(Axis(last - 1));
    }
    array.into_dimensionality().expect("two axes are left")
}

impl<T: Real> Series<T> {
    /// The values as a `features × snapshots` matrix.
    pub fn view(&self) -> faer::MatRef<'_, T> {
        let ((snapshots, features), steps) = (self.values.dim(), self.values.strides());
        // SAFETY: these are the shape and the strides of an array that `self` owns.
        unsafe { faer::MatRef::from_raw_parts(self.values.as_ptr(), features, snapshots, steps[1], steps[0]) }
    }

    /// The time step, for a method that needs a fixed one: every step must be within 1% of the median.
    pub fn step(&self) -> Result<f64> {
        require::finite("the times", &self.times, &[self.times.len()])?;
        let steps = Vec::from_iter(self.times.windows(2).map(|pair| pair[1] - pair[0]));
        let mut sorted = steps.clone();
        sorted.sort_by(f64::total_cmp);
        let usual = sorted.get(sorted.len() / 2).copied().unwrap_or(1.0);
        if let Some(row) = steps.iter().position(|step| (step - usual).abs() > 0.01 * usual.abs()) {
            return Err(Error::Uneven { row: row + 1, found: steps[row], usual });
        }
        require::positive("the step of the file's times", usual)?;
        Ok(if steps.is_empty() { usual } else { (self.times[steps.len()] - self.times[0]) / steps.len() as f64 })
    }

    fn require_rank(&self, rank: usize, layout: &str) -> Result<()> {
        if self.shape.len() + 1 == rank {
            return Ok(());
        }
        let mut shape = self.shape.clone();
        shape.insert(self.time_axis, self.times.len());
        Err(Error::Rank { name: self.name.clone(), shape, expected: format!("rank {rank} ({layout})") })
    }

    /// The series as fields on an `Nx × Nv` grid.
    pub fn into_fields(self) -> Result<Fields<T>> {
        self.require_rank(3, "time × Nx × Nv")?;
        let (count, standard) = (self.values.len(), self.values.is_standard_layout());
        let array = if standard { self.values } else { self.values.as_standard_layout().into_owned() };
        let (mut values, first) = array.into_raw_vec_and_offset();
        values.drain(..first.unwrap_or(0));
        values.truncate(count);
        Ok(Fields::new([self.times.len(), self.shape[0], self.shape[1]], values)?)
    }

    /// The series as a batch of vectors, one snapshot a row.
    pub fn to_rows(&self) -> Result<Matrix<T>> {
        self.require_rank(2, "samples × coordinates").map(|()| self.view().transpose().into())
    }
}

/// How the input was read, in one line.
impl<T: Real> fmt::Display for Series<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { name, time_axis, shape, .. }, (snapshots, features)) = (self, self.values.dim());
        write!(f, "{name:?}: {snapshots} snapshots along axis {time_axis}, each of {features} features {shape:?}")?;
        self.step().map_or(Ok(()), |step| write!(f, ", step {}", format!("{step:.5e}").parse().unwrap_or(step)))
    }
}
