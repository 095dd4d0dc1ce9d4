//! The standard pictures of the intrinsic dimension.

use super::{Chart, Panel};
use crate::transform::{KernelSum, LocalPca};

/// The slope of the kernel sum against its scale, with the peak marked.
pub fn kernel_slope(curve: &KernelSum) -> Panel {
    let (scale, peak) = curve.peak();
    let exponents = (4 * (scale.log2() as i32 - 12).min(-20)..=20).map(|k| f64::from(k) / 4.0);
    let chart = Chart::new("Slope of the kernel sum", "log₂ of the relative scale", "slope");
    chart
        .line("", exponents.map(|exponent| (exponent, curve.slope(exponent.exp2()))))
        .points("peak", [(scale.log2(), peak)])
        .into()
}

/// The first twenty local and global singular values, each scaled to start at 1.
pub fn local_pca(pca: &LocalPca) -> Panel {
    let scaled = |values: &[f64], first: f64| {
        Vec::from_iter((1..=20).map(f64::from).zip(values.iter().map(|value| value / first)))
    };
    let upper = Vec::from_iter(pca.mean.iter().zip(&pca.deviation).map(|(mean, deviation)| mean + deviation));
    let chart = Chart::new("Local and global PCA", "index", "singular value")
        .line("local, mean", scaled(&pca.mean, pca.mean[0]));
    chart
        .points("plus one deviation", scaled(&upper, pca.mean[0]))
        .line("global", scaled(&pca.global, pca.global[0]))
        .into()
}
