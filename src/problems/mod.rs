//! Test systems and synthetic data.

mod pendulums;
mod waves;

pub use pendulums::Pendulums;
pub use waves::Waves;
