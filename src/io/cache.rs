//! Simulations that are run once and then kept.

use std::path::PathBuf;

use super::{DataFile, write_npy};
use crate::{linalg::Matrix, problems::Wake};

/// Raised with every change to the simulation, so that an older result is not taken for it.
const RECIPE: u32 = 1;

impl Wake {
    /// As [`simulate`](Self::simulate), but kept in the folder `DARBOUX_CACHE` or, if that is not set, in
    /// `darboux` under the user's cache folder. A cache that cannot be read or written only costs time.
    pub fn cached(self, progress: impl FnMut(f64) + Send) -> Matrix<f64> {
        let folder =
            std::env::var_os("DARBOUX_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("darboux")));
        let name = format!("wake-{self:?}-{RECIPE}").to_lowercase();
        let (path, [count, ny, nx]) = (folder.map(|folder| folder.join(&name).with_extension("npy")), self.shape());
        let stored = path.as_ref().and_then(|path| DataFile::open(path).ok()?.read::<f64>(&name).ok());
        if let Some(values) =
            stored.as_ref().filter(|array| array.shape() == self.shape()).and_then(|array| array.as_slice())
        {
            return faer::MatRef::from_column_major_slice(values, ny * nx, count).into();
        }
        let record = self.simulate(progress);
        _ = path.map(|path| write_npy(path, &self.shape(), record.as_slice()));
        record
    }
}
