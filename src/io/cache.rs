//! Simulations that are run once and then kept.

use std::path::PathBuf;

use super::{DataFile, write_npy};
use crate::{Real, problems::Wake};

/// Raised with every change to the simulation, so that an older result is not taken for it.
const RECIPE: u32 = 1;

impl Wake {
    /// As [`simulate`](Self::simulate), but kept in the folder `DARBOUX_CACHE` or, if that is not set, in
    /// `darboux` under the user's cache folder. A cache that cannot be read or written only costs time.
    /// The values are in the order of the [`shape`](Self::shape), with its last index fastest.
    pub fn cached<T: Real>(self, progress: impl FnMut(f64) + Send) -> Vec<T> {
        let folder =
            std::env::var_os("DARBOUX_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("darboux")));
        let name = format!("wake-{self:?}-{RECIPE}").to_lowercase();
        let path = folder.map(|folder| folder.join(&name).with_extension("npy"));
        let stored = path.as_ref().and_then(|path| DataFile::open(path).ok()?.read::<T>(&name).ok());
        if let Some(array) = stored.filter(|array| array.shape() == self.shape() && array.is_standard_layout()) {
            return array.into_raw_vec_and_offset().0;
        }
        let record = self.simulate(progress);
        _ = path.map(|path| write_npy(path, &self.shape(), record.as_slice()));
        record.as_slice().iter().map(|&x| T::of(x)).collect()
    }
}
