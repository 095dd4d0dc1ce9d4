//! The multi-modal symplectic autoencoder, and the reduced Hamiltonian systems that it defines.
//!
//! Each description of a state (a *modality*) has a [`Frontend`] that turns it into `2N` canonical
//! coordinates `z = (q, p)`. One symplectic [`Core`] maps those to `2n` latent ones, `ξ`, and back.
//! [`MultiModal`] joins them, the losses train it, and [`Reduced`] integrates in its latent space.
//! [`FieldAutoencoder`] does all that a single array of fields needs in one call.
//!
//! The symplectic autoencoder is that of Brantner and Kraus (arXiv:2312.10004). The frontends, the
//! weight-tied core and the losses follow GeometricMachineLearning.jl.

mod core;
mod field_autoencoder;
mod frontend;
mod gradient_layer;
mod losses;
mod modalities;
mod model;
mod psd;
mod reduced;

pub use self::core::{Block, Core, Untied, WeightTied, ladder};
pub use field_autoencoder::{Background, FieldAutoencoder, FieldErrors, FieldFit, FieldSettings};
pub use frontend::{Canonical, Frontend, GridFrontend, LayerFrontend, LowRankFrontend, ParticleFrontend, Slot};
pub use gradient_layer::{Activation, GradientLayer, Half};
pub use losses::{Charbonnier, CrossModal, Rollout, relative_squared_error};
pub use modalities::{Data, Has, Member, Modalities, Only, Single};
pub use model::{MultiModal, Observed};
pub use psd::{PsdLayer, cotangent_lift};
pub use reduced::{PullbackMode, Reduced};
