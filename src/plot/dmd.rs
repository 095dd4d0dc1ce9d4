//! The standard pictures of DMD and of the gap map.

use std::f64::consts::TAU;

use faer::{MatRef, c64};

use super::{Chart, Heatmap, Panel};
use crate::{Real, dmd::GapMap};

/// Eigenvalues in the complex plane, with the unit circle.
pub fn eigenvalues(title: &str, values: &[c64]) -> Panel {
    let circle = (0..=200).map(|k| (TAU * f64::from(k) / 200.0).sin_cos());
    Chart::new(title, "Re λ", "Im λ").square().line("", circle).points("", values.iter().map(|z| (z.re, z.im))).into()
}

/// `r_k` from the first snapshot, beside its mean over all starts.
pub fn gaps(map: &GapMap) -> Panel {
    let first = map.gaps().into_iter().zip(1..).filter_map(|(gap, k)| Some((f64::from(k), gap?)));
    let mean = map.profile().into_iter().zip(1..).map(|(gap, k)| (f64::from(k), gap));
    Chart::new("Gap between neighbouring windows", "window width k", "gap")
        .line("first window", first)
        .line("mean", mean)
        .into()
}

/// `r_{l,k}` for the first `starts` values of `l`.
pub fn gap_map(map: &GapMap, starts: usize) -> Panel {
    let values = map.values().view().subcols(0, starts.min(map.values().cols()));
    let (widths, starts) = (values.nrows() as f64, values.ncols() as f64);
    let picture = Heatmap::new("Gap map (grey: undetermined)", "window width k", "first snapshot l", values);
    picture.extent([0.5, widths + 0.5], [-0.5, starts - 0.5]).limits([0.0, 1.0]).into()
}

/// One snapshot or mode of this `shape`: a picture of its last two axes, the last running to the
/// right, or a line if it has only one. Further axes are shown on top of each other.
pub fn field<T: Real>(title: &str, values: &[T], shape: &[usize]) -> Panel {
    let sides = Vec::from_iter(shape.iter().copied().filter(|&side| side > 1));
    match sides[..] {
        [.., _, width] if values.len() > 4 * width || width < 64 => {
            let values = MatRef::from_column_major_slice(values, width, values.len() / width);
            Heatmap::new(title, "last index", "other indices", values).to_scale().into()
        }
        _ => Chart::new(title, "feature", "value")
            .line("", values.iter().enumerate().map(|(i, x)| (i as f64, x.wide())))
            .into(),
    }
}
