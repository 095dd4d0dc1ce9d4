//! Linear algebra: packed matrices, the one tall factorisation and the SVD on it, neighbours, and Lanczos.

mod blocks;
mod dense;
mod gram;
mod inverse;
mod krylov;
mod lanczos;
mod markov;
mod matrix;
mod neighbours;
mod rank;
mod supernodal;
mod svd;
mod tall_qr;

pub use blocks::Blocks;
pub(crate) use blocks::{Stack, Transposed, convert, gathered, require_finite, times};
pub use dense::{DenseSvd, orthonormalize};
pub(crate) use dense::{eigen, least_squares, singular_values};
pub(crate) use inverse::Inverter;
pub use lanczos::largest_eigenpairs;
pub(crate) use markov::Symmetric;
pub use matrix::{Matrix, add_product, norm, product};
pub use neighbours::{Cloud, Neighbours};
pub use rank::{Rank, numerical_rank};
pub(crate) use svd::{Compressed, gram_resolves, truncate, with_signs};
pub use svd::{TruncatedSvd, leading_right_vectors};
pub use tall_qr::Triangular;
