//! The snapshots of the studies on the cylinder wake.

use std::path::PathBuf;

use darboux::{
    Real,
    faer::MatRef,
    io::{self, DataFile, Input, Mask},
    plot::{self, Heatmap, Panel},
    problems::Wake,
};

use crate::harness::Result;

const SNAPSHOTS: usize = 151;

/// Which wake to use.
#[derive(clap::Args)]
pub struct Source {
    /// The size of our own simulation
    #[arg(long, value_enum, default_value = "full")]
    size: Wake,
    /// Your copy of the DMD book's wake, to use in its place: VORTALL, or the one array with 151 snapshots
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
}

/// The vorticity, `features × 151`.
pub struct Vorticity<T> {
    values: Vec<T>,
    /// The time step.
    pub dt: f64,
    mask: Mask,
}

impl Source {
    /// Reads the file, or simulates the wake unless it is cached.
    pub fn load<T: Real>(&self) -> Result<Vorticity<T>> {
        let Some(path) = &self.data else {
            let bar = indicatif::ProgressBar::new(100);
            let values = self.size.cached(|done| bar.set_position((100.0 * done) as u64));
            bar.finish_and_clear();
            return Ok(Vorticity { values, dt: self.size.dt(), mask: Mask::whole(&self.size.shape()[1..]) });
        };
        let file = DataFile::open(path)?;
        let mut fitting = Vec::from_iter(file.variables().iter().filter(|v| {
            v.real && v.shape.iter().filter(|&&side| side > 1).count() > 1 && v.shape.contains(&SNAPSHOTS)
        }));
        if fitting.len() > 1 {
            fitting.retain(|variable| variable.name == "VORTALL");
        }
        let [variable] = fitting[..] else {
            let reason = "it has no VORTALL, nor a single array with 151 snapshots".into();
            return Err(io::Error::Format { path: path.clone(), format: "the cylinder wake", reason }.into());
        };
        let time_axis = variable.shape.iter().position(|&side| side == SNAPSHOTS);
        let series = Input { variables: vec![variable.name.clone()], time_axis, dt: Some(0.2), ..Input::default() }
            .read::<T>(path)?;
        eprintln!("read {series}");
        let values = series.view().col_iter().flat_map(|snapshot| snapshot.iter().copied()).collect();
        Ok(Vorticity { values, dt: 0.2, mask: series.mask().clone() })
    }
}

impl<T: Real> Vorticity<T> {
    /// One snapshot a column.
    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.values, self.mask.kept(), SNAPSHOTS)
    }

    /// Snapshot `t`.
    pub fn snapshot(&self, t: usize) -> &[T] {
        &self.values[t * self.mask.kept()..][..self.mask.kept()]
    }

    /// The picture of a field on the wake's grid, with colours that end at `limit` if one is given.
    pub fn picture(&self, title: &str, field: &[T], limit: Option<f64>) -> Panel {
        let field = &*self.mask.restore(field, T::nan());
        let (values, wake) = match self.mask.shape() {
            // The book's flat snapshots have y running fastest.
            [89_351] => (MatRef::from_row_major_slice(field, 449, 199), Wake::Full),
            [199, 449] => (MatRef::from_column_major_slice(field, 449, 199), Wake::Full),
            [40, 90] => (MatRef::from_column_major_slice(field, 90, 40), Wake::Smoke),
            _ => return plot::field(title, field, self.mask.shape()),
        };
        let [x, y] = wake.extent();
        let picture = Heatmap::new(title, "x / D", "y / D", values).extent(x, y).to_scale();
        if let Some(limit) = limit { picture.limits([-limit, limit]) } else { picture }.into()
    }
}
