//! The leading eigenvectors of a symmetric matrix, by optimization on the Stiefel manifold.

use darboux::{
    Matrix,
    linalg::orthonormalize,
    manifold::{Frames, defect},
    optim::{Composite, Schedule, minimize},
};

fn main() -> darboux::Result<()> {
    // The covariance of a random walk, whose eigenvalues are known.
    let (n, k, steps) = (50, 3, 1000);
    let a = Matrix::from_fn(n, n, |i, j| (i.min(j) + 1) as f64);
    let exact = |j: usize| 0.25 / (std::f64::consts::PI * (2 * j + 1) as f64 / (4 * n + 2) as f64).sin().powi(2);

    // Brockett's function −tr(Yᵀ A Y D): the distinct weights in D put the eigenvectors in order.
    let start = orthonormalize(&Matrix::gaussian(n, k, &mut darboux::seeded(0)));
    let method = Composite::default().with_rate(Schedule::Exponential { from: 0.1, to: 1e-4, steps });
    let minimum = minimize(Frames::Stiefel, start, method, steps, |y, gradient| {
        gradient.set_product(a.view(), y.view()).combine_row(&[3.0, 2.0, 1.0], |x, weight| -2.0 * weight * x);
        y.as_slice().iter().zip(gradient.as_slice()).map(|(y, g)| y * g / 2.0).sum()
    })?;

    let y = minimum.frame.view();
    let rayleigh = y.transpose() * a.view() * y;
    (0..k).for_each(|j| println!("λ{j} = {:.6}, exactly {:.6}", rayleigh[(j, j)], exact(j)));
    println!("‖YᵀY − I‖ = {:.1e}", defect(&minimum.frame));
    Ok(())
}
