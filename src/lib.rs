mod error;
pub mod integrate;
pub mod linalg;
pub mod manifold;
mod real;
pub mod simd;
pub mod size;
pub use error::{Error, Result};
pub use real::Real;
