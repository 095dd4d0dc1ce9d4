//! Test systems and synthetic data.

mod lattice;
mod pendulums;
mod wake;
mod waves;

pub use pendulums::Pendulums;
pub use wake::Wake;
pub use waves::Waves;
