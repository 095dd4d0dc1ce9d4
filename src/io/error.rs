//! What can go wrong with files.

use std::path::{Path, PathBuf};

/// The result of reading or writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    /// The numbers themselves were refused.
    #[error(transparent)]
    Numerics(#[from] crate::Error),
    /// The operating system refused.
    #[error("{}: {source}", path.display())]
    System { path: PathBuf, source: std::io::Error },
    /// The file is damaged, or of another kind.
    #[error("{} cannot be read as {format}: {reason}", path.display())]
    Format { path: PathBuf, format: &'static str, reason: String },
    /// A model was saved by a later release.
    #[error("{} has format version {found}, but this release reads up to version {newest}", path.display())]
    Version { path: PathBuf, found: u32, newest: u32 },
    /// The file holds another kind of model.
    #[error("{} holds a model of kind `{found}`, not `{expected}`", path.display())]
    Kind { path: PathBuf, found: String, expected: &'static str },
    /// No variable has this name.
    #[error("{} has no variable {name:?}; it has {known}", path.display())]
    UnknownVariable { path: PathBuf, name: String, known: String },
    /// Several variables could be meant, or none.
    #[error("{} holds {known}; choose one with --var", path.display())]
    WhichVariable { path: PathBuf, known: String },
    /// A variable does not hold real numbers.
    #[error("{name:?} holds {kind}, which cannot be read; save it as float64")]
    NotReal { name: String, kind: String },
    /// Nothing says which axis is time.
    #[error("{name:?} has shape {shape:?}; say which axis is time with --time-axis, from 0 to {}", shape.len() - 1)]
    WhichAxis { name: String, shape: Vec<usize> },
    /// An array has the wrong number of axes.
    #[error("{name:?} has shape {shape:?} and so rank {}, but must have {expected}", shape.len())]
    Rank { name: String, shape: Vec<usize>, expected: String },
    /// A range of snapshots is badly written, or empty.
    #[error("the range `{range}` {reason}")]
    Slice { range: String, reason: String },
    /// A method needs a fixed time step, and the times do not have one.
    #[error(
        "the times are not evenly spaced: the step to row {row} is {found}, but most are {usual}; use --range or --dt"
    )]
    Uneven { row: usize, found: f64, usual: f64 },
    /// A result would replace an input.
    #[error("{} is an input, and will not be overwritten", path.display())]
    Overwrite { path: PathBuf },
}

impl Error {
    pub(crate) fn system(path: &Path) -> impl Fn(std::io::Error) -> Self {
        |source| Self::System { path: path.into(), source }
    }

    pub(crate) fn format(path: &Path, format: &'static str, reason: impl ToString) -> Self {
        Self::Format { path: path.into(), format, reason: reason.to_string() }
    }
}
