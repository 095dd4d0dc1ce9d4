//! Data files and saved models.
//!
//! [`Input`] reads a time series as the command does, and [`DataFile`] any single array.
//! [`save_params`], [`save_training`] and the fitted models' own `save` write safetensors.
//! Every file is written atomically: an interrupted write leaves the earlier file whole.

mod archive;
mod cache;
mod error;
mod file;
mod input;
mod models;
mod numpy;
mod pipeline;
mod write;

pub use error::{Error, Result};
pub use file::{DataFile, Variable};
pub use input::{Input, Series, Slice};
pub use models::{ModelKind, load_params, load_training, model_kind, save_params, save_training};
pub use ndarray;
pub use numpy::{write_complex_npy, write_npy};
pub use write::{refuse_overwrite, write_atomically};
