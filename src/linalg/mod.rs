//! Dense linear algebra: packed matrices, products, and the one tall factorisation.

mod dense;
mod inverse;
mod matrix;
mod svd;
mod tall_qr;

pub use dense::{DenseSvd, orthonormalize};
pub(crate) use inverse::Inverter;
pub use matrix::{Matrix, add_product, norm, product};
pub use svd::leading_right_vectors;
pub(crate) use tall_qr::Stack;
pub use tall_qr::{Blocks, Triangular};
