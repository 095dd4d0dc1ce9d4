//! A choice of snapshots.

use std::{fmt, str::FromStr};

use super::{Error, Result};

/// A choice of snapshots, written `start:stop:step` as in Python. The step is positive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slice([Option<isize>; 3]);

impl FromStr for Slice {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        let refuse = |reason: &str| Error::Slice { range: text.into(), reason: reason.into() };
        let parts = text.split(':').map(str::trim).map(|part| (!part.is_empty()).then(|| part.parse()).transpose());
        match parts.collect::<Result<Vec<_>, _>>().as_deref() {
            Ok([_, _, Some(..=0)]) => Err(refuse("must have a positive step")),
            Ok(&[start, stop]) => Ok(Self([start, stop, None])),
            Ok(&[start, stop, step]) => Ok(Self([start, stop, step])),
            _ => Err(refuse("must be START:STOP or START:STOP:STEP, in whole numbers that may be left out")),
        }
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|part| part.map(|n| n.to_string()).unwrap_or_default()).join(":"))
    }
}

impl Slice {
    pub(super) fn within(self, count: usize) -> Result<ndarray::Slice> {
        let (Self([start, stop, step]), count) = (self, count as isize);
        let place = |index: isize| if index < 0 { index + count } else { index }.clamp(0, count);
        let (start, stop) = (start.map_or(0, place), stop.map_or(count, place));
        if start >= stop {
            return Err(Error::Slice {
                range: self.to_string(),
                reason: format!("selects none of the {count} snapshots"),
            });
        }
        Ok(ndarray::Slice::new(start, Some(stop), step.unwrap_or(1).min(count)))
    }
}
