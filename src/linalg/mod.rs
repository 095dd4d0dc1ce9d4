//! Dense linear algebra: packed matrices, products, the one tall factorisation, and the SVD on it.

mod blocks;
mod dense;
mod gram;
mod inverse;
mod krylov;
mod matrix;
mod rank;
mod svd;
mod tall_qr;

pub use blocks::Blocks;
pub(crate) use blocks::{Stack, Transposed, convert, gathered, times};
pub use dense::{DenseSvd, orthonormalize};
pub(crate) use dense::{eigen, least_squares};
pub(crate) use inverse::Inverter;
pub use matrix::{Matrix, add_product, norm, product};
pub use rank::{Rank, numerical_rank};
pub(crate) use svd::{Compressed, gram_resolves, truncate};
pub use svd::{TruncatedSvd, leading_right_vectors};
pub use tall_qr::Triangular;
