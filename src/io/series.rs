//! Snapshots that have been read and checked.

use std::fmt;

use ndarray::{ArrayView2, ArrayViewD, Axis, ShapeBuilder};

use super::{
    Error, Mask, Result,
    array::{Array, Buffer},
    mask::unravel,
    missing,
};
use crate::{Real, error::require, linalg::Matrix, snapshots::Fields};

/// Finite snapshots of one shape, in time order.
#[derive(Clone, Debug)]
pub struct Series<T> {
    /// The variables that it was read from.
    pub name: String,
    /// The axis of the file's array that is time.
    pub time_axis: usize,
    /// The shape of one whole snapshot. Stacked variables add a first axis.
    pub shape: Vec<usize>,
    /// The time of each snapshot.
    pub times: Vec<f64>,
    mask: Mask,
    /// What else the user should know of how it was read.
    remarks: Vec<String>,
    /// In the memory order of the file wherever that needs no copy.
    values: Buffer<T>,
    layout: Layout,
}

/// Where the matrix of snapshots × kept features lies in its buffer.
#[derive(Clone, Copy, Debug)]
struct Layout {
    offset: usize,
    sides: [usize; 2],
    strides: [usize; 2],
}

/// Arrays of one shape that are to be stacked, as a file gives them.
pub(super) struct Record<T> {
    pub arrays: Vec<(String, Array<T>)>,
    pub remarks: Vec<String>,
}

/// The chosen snapshots of an array, with time as the first axis.
fn in_time_order<T: Real>(array: &Array<T>, time_axis: usize, slice: ndarray::Slice) -> ArrayViewD<'_, T> {
    let mut view = array.view();
    view.slice_axis_inplace(Axis(time_axis), slice);
    (0..time_axis).rev().for_each(|axis| view.swap_axes(axis, axis + 1));
    view
}

/// The layout with all axes but the first joined, if the last runs fastest in memory.
fn joined<T: Real>(mut view: ArrayViewD<T>, buffer: &[T]) -> Option<Layout> {
    view.insert_axis_inplace(Axis(view.ndim()));
    let last = view.ndim() - 1;
    (1..last).rev().all(|axis| view.merge_axes(Axis(axis), Axis(last))).then(|| Layout {
        offset: (view.as_ptr().addr() - buffer.as_ptr().addr()) / size_of::<T>(),
        sides: [0, last].map(|axis| view.shape()[axis]),
        strides: [0, last].map(|axis| view.strides()[axis] as usize),
    })
}

/// The kept features of the chosen snapshots, one snapshot after the other.
fn gathered<T: Real>(mut arrays: Vec<Array<T>>, time_axis: usize, slice: ndarray::Slice, mask: &Mask) -> Vec<T> {
    let first = &arrays[0];
    let (count, kept) = (in_time_order(first, time_axis, slice).shape()[0], mask.kept());
    // Where time is the slowest axis, no snapshot lies before its new place, and so no second array is needed.
    let slowest = time_axis == if first.fortran { first.shape.len() - 1 } else { 0 };
    let in_place = slowest && arrays.len() == 1 && matches!(first.values, Buffer::Owned(_));
    let (mut values, mut snapshot) = (Vec::with_capacity(if in_place { 0 } else { count * kept }), vec![]);
    for k in 0..count {
        snapshot.clear();
        for array in &arrays {
            let part = in_time_order(array, time_axis, slice).index_axis_move(Axis(0), k);
            snapshot.extend_from_slice(part.as_standard_layout().as_slice().expect("the standard layout"));
        }
        if kept < snapshot.len() {
            snapshot = mask.select(snapshot.iter().copied()).collect();
        }
        match &mut arrays[0].values {
            Buffer::Owned(own) if in_place => own[k * kept..][..kept].copy_from_slice(&snapshot),
            _ => values.extend_from_slice(&snapshot),
        }
    }
    if in_place { arrays.remove(0).values.into_vec() } else { values }
}

impl<T: Real> Series<T> {
    /// The snapshots `slice` of a record, which are at these `times`, without the features that they all lack.
    pub(super) fn new(
        Record { arrays, remarks }: Record<T>,
        time_axis: usize,
        slice: ndarray::Slice,
        times: Vec<f64>,
        fill: Option<f64>,
    ) -> Result<Self> {
        let (names, mut arrays): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
        let mut shape = arrays[0].shape.clone();
        shape.remove(time_axis);
        let (size, mut left_out) = (shape.iter().product::<usize>(), vec![]);
        let in_file = |index: &[usize]| {
            let mut place = index[1..].to_vec();
            place.insert(time_axis, slice.start as usize + index[0] * slice.step as usize);
            place
        };
        for (i, (name, array)) in names.iter().zip(&arrays).enumerate() {
            let features = missing::left_out(name, &in_time_order(array, time_axis, slice), fill, in_file)?;
            left_out.extend(features.iter().map(|feature| i * size + feature));
        }
        if arrays.len() > 1 {
            shape.insert(0, arrays.len());
        }
        let mask = Mask::new(&shape, left_out);
        require::at_least("the number of features that are not missing", mask.kept(), 1)?;
        let as_it_is = arrays.len() == 1 && mask.left_out().is_empty();
        let (layout, values) = match joined(in_time_order(&arrays[0], time_axis, slice), arrays[0].values.as_slice()) {
            Some(layout) if as_it_is => (layout, arrays.remove(0).values),
            _ => (
                Layout { offset: 0, sides: [times.len(), mask.kept()], strides: [mask.kept(), 1] },
                Buffer::Owned(gathered(arrays, time_axis, slice, &mask)),
            ),
        };
        Ok(Self { name: names.join(" + "), time_axis, shape, times, mask, remarks, values, layout })
    }

    fn rows(&self) -> ArrayView2<'_, T> {
        let Layout { offset, sides, strides } = self.layout;
        ArrayView2::from_shape(sides.strides(strides), &self.values.as_slice()[offset..]).expect("its own layout")
    }

    /// The values as a `features × snapshots` matrix, of the features that the [`mask`](Self::mask) keeps.
    pub fn view(&self) -> faer::MatRef<'_, T> {
        let rows = self.rows();
        let ((snapshots, features), steps) = (rows.dim(), rows.strides());
        // SAFETY: ndarray has checked this shape and these strides against a buffer that `self` owns.
        unsafe { faer::MatRef::from_raw_parts(rows.as_ptr(), features, snapshots, steps[1], steps[0]) }
    }

    /// The features that are left out, since they are missing in every snapshot.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// Refuses snapshots of another shape or with other missing features than `mask`, which belongs to `other`.
    pub fn require_mask(&self, mask: &Mask, other: &'static str) -> Result<()> {
        self.mask.require(&self.name, mask, other)
    }

    fn require_whole(&self) -> Result<()> {
        let left_out @ &[first, ..] = self.mask.left_out() else { return Ok(()) };
        let (count, first) = (left_out.len(), unravel(first, self.mask.shape()));
        Err(Error::Masked { name: self.name.clone(), count, features: count + self.mask.kept(), first })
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

    /// The series as fields on an `Nx × Nv` grid. No feature may be missing.
    pub fn into_fields(self) -> Result<Fields<T>> {
        self.require_rank(3, "time × Nx × Nv").and(self.require_whole())?;
        let (count, shape) = (self.rows().len(), [self.times.len(), self.shape[0], self.shape[1]]);
        let values = if self.rows().is_standard_layout() {
            let mut values = self.values.into_vec();
            values.drain(..self.layout.offset);
            values.truncate(count);
            values
        } else {
            self.rows().as_standard_layout().into_owned().into_raw_vec_and_offset().0
        };
        Ok(Fields::new(shape, values)?)
    }

    /// The series as a batch of vectors, one snapshot a row. No feature may be missing.
    pub fn to_rows(&self) -> Result<Matrix<T>> {
        self.require_rank(2, "samples × coordinates").and(self.require_whole())?;
        Ok(self.view().transpose().into())
    }
}

/// How the input was read, in one line.
impl<T: Real> fmt::Display for Series<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { name, time_axis, shape, .. }, [snapshots, features]) = (self, self.layout.sides);
        write!(f, "{name:?}: {snapshots} snapshots along axis {time_axis}, each of {features} features {shape:?}")?;
        if !self.mask.left_out().is_empty() {
            write!(f, " ({} more are missing throughout, and left out)", self.mask.left_out().len())?;
        }
        match self.step() {
            Ok(step) => write!(f, ", step {}", format!("{step:.5e}").parse().unwrap_or(step))?,
            Err(_) => write!(f, ", no fixed step")?,
        }
        self.remarks.iter().try_for_each(|remark| write!(f, "; {remark}"))
    }
}
