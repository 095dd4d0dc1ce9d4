//! A data file as a list of named arrays.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use ndarray::ArrayD;
use zip::ZipArchive;

use super::{Error, Result, numpy::Npy};
use crate::Real;

/// An array in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name; that of the file, for a file with one unnamed array.
    pub name: String,
    /// Its shape, as NumPy shows it.
    pub shape: Vec<usize>,
    /// The stored type, in words.
    pub kind: String,
    /// Whether it can be read as real numbers.
    pub real: bool,
}

enum Container {
    Npy(BufReader<File>),
    Npz(ZipArchive<BufReader<File>>),
}

/// An open `.npy` or `.npz` file, of any real or integer type, byte order and memory order.
pub struct DataFile {
    path: PathBuf,
    container: Container,
    variables: Vec<Variable>,
}

impl DataFile {
    /// Opens the file and lists its arrays. Its first bytes decide the format, not its name.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut reader = BufReader::new(File::open(path).map_err(Error::system(path))?);
        let start = reader.fill_buf().map_err(Error::system(path))?;
        let (container, names) = if start.starts_with(b"\x93NUMPY") {
            (Container::Npy(reader), vec![path.file_stem().unwrap_or_default().to_string_lossy().into_owned()])
        } else if start.starts_with(b"PK") {
            let archive = ZipArchive::new(reader).map_err(|error| Error::format(path, "an .npz archive", error))?;
            let names = archive.file_names().map(|name| name.strip_suffix(".npy").unwrap_or(name).into()).collect();
            (Container::Npz(archive), names)
        } else {
            let reason = if start.is_empty() { "it is empty" } else { "it is neither .npy nor .npz" };
            return Err(Error::format(path, "data", reason));
        };
        let mut file = Self { path: path.into(), container, variables: vec![] };
        for (index, name) in names.iter().enumerate() {
            let foreign =
                matches!(&file.container, Container::Npz(archive) if archive.name_for_index(index) == Some(name));
            let other =
                || Variable { name: name.clone(), shape: vec![], kind: "another kind of file".into(), real: false };
            let variable = if foreign { other() } else { file.stream(index)?.describe(name) };
            file.variables.push(variable);
        }
        Ok(file)
    }

    /// The arrays, in the order of the file.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The names and shapes, for a message.
    pub(super) fn listing(&self) -> String {
        let entries = self.variables.iter().map(|variable| format!("{:?} {:?}", variable.name, variable.shape));
        if self.variables.is_empty() { "no array".into() } else { entries.collect::<Vec<_>>().join(", ") }
    }

    /// The array of this name.
    pub fn read<T: Real>(&mut self, name: &str) -> Result<ArrayD<T>> {
        let unknown = || Error::UnknownVariable { path: self.path.clone(), name: name.into(), known: self.listing() };
        let index = self.variables.iter().position(|variable| variable.name == name).ok_or_else(unknown)?;
        self.stream(index)?.read(name)
    }

    /// The file's one array as a weight for each feature of a snapshot of this `shape`. An array that
    /// fits its last axes is repeated along the others.
    pub fn read_weights(&mut self, shape: &[usize]) -> Result<Vec<f64>> {
        let [variable] = &self.variables[..] else {
            return Err(Error::format(
                &self.path,
                "weights",
                format!("it must hold one array, not {}", self.listing()),
            ));
        };
        let (array, features) = (self.read::<f64>(&variable.name.clone())?, shape.iter().product());
        let flat = array.len() == features && array.shape().contains(&features);
        let misfit = || crate::Error::Shape {
            what: "the array of weights".into(),
            expected: shape.into(),
            found: array.shape().into(),
        };
        Ok(if flat { array.view() } else { array.broadcast(shape).ok_or_else(misfit)? }.iter().copied().collect())
    }

    fn stream(&mut self, index: usize) -> Result<Npy<'_, Box<dyn Read + '_>>> {
        let path = &self.path;
        match &mut self.container {
            Container::Npy(reader) => {
                let size = reader.rewind().and(reader.get_ref().metadata()).map_err(Error::system(path))?.len();
                Npy::new(path, Box::new(reader), size)
            }
            Container::Npz(archive) => {
                let entry = archive.by_index(index).map_err(|error| Error::format(path, "an .npz archive", error))?;
                let size = entry.size();
                Npy::new(path, Box::new(entry), size)
            }
        }
    }
}
