//! Optimizers for plain arrays and for manifolds, and the one training loop.
//!
//! [`train`] is the common case in one call, and [`minimize`] the same for a function of one frame.
//! A [`Trainer`] adds mini-batches, a progress callback, and runs that can be saved and resumed.
//! An [`Optimizer`] takes single steps from gradients that you supply.

mod factored;
mod method;
mod optimizer;
mod rule;
mod section;
mod trainer;

pub use factored::FactoredStiefelAdam;
pub use method::{Composite, FrameMethod, Schedule};
pub use optimizer::Optimizer;
pub use rule::{Adam, Rule};
pub use trainer::{History, Minimum, Progress, Stop, Trainer, Training, minimize, train};
