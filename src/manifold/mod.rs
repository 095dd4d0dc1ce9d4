//! Matrix manifolds: frames (Stiefel and Grassmann), and the trait for any other.
//!
//! A *frame* is an `m × k` matrix `Y` with `YᵀY = I`. The geometry follows Edelman, Arias and Smith,
//! SIAM J. Matrix Anal. Appl. 20 (1998).

mod frames;
mod orthonormality;
mod retraction;

pub(crate) use frames::project_off;
pub use frames::{Frames, Tangent};
pub(crate) use orthonormality::Restorer;
pub use orthonormality::{defect, nearest_frame, nudge};
pub use retraction::Retraction;
pub(crate) use retraction::Rotation;

use crate::{Real, linalg::Matrix};

/// A manifold of your own, embedded in the matrices of one shape.
///
/// The optimizers run their entrywise rule on the projected gradient, project the step, retract,
/// and project the momentum onto the new tangent space.
///
/// ```
/// use darboux::{Matrix, Real, manifold::Manifold};
///
/// struct Sphere;
///
/// impl<T: Real> Manifold<T> for Sphere {
///     fn nearest(&self, x: &mut Matrix<T>) {
///         x.scale(T::of(1.0 / x.norm()));
///     }
///     fn project(&self, x: &Matrix<T>, v: &mut Matrix<T>) {
///         v.add_scaled(T::of(-T::dot(x.as_slice(), v.as_slice())), x);
///     }
/// }
/// ```
pub trait Manifold<T: Real>: Send + Sync {
    /// Moves `x` to a nearest point of the manifold.
    fn nearest(&self, x: &mut Matrix<T>);

    /// Projects `v` onto the tangent space at `x`.
    fn project(&self, x: &Matrix<T>, v: &mut Matrix<T>);

    /// Moves `x` along the tangent vector `v`; by default to the point nearest to `x + v`.
    fn retract(&self, x: &mut Matrix<T>, v: &Matrix<T>) {
        x.add_scaled(T::one(), v);
        self.nearest(x);
    }
}
