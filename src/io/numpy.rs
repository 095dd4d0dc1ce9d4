//! NumPy's `.npy` format.

use std::{io::Read, path::Path};

use ndarray::{ArrayD, ShapeBuilder};
use ndarray_npy::{
    ReadableElement,
    npy::header::{Header, Layout},
};
use num_traits::AsPrimitive;

use super::{Error, Result, Variable, write_atomically};
use crate::{Real, error::require};

const FORMAT: &str = "a NumPy array";
/// Values converted at a time, so that only the result is ever held whole.
const CHUNK: usize = 1 << 15;

/// An `.npy` stream whose header has been read.
pub(super) struct Npy<'a, R> {
    path: &'a Path,
    reader: R,
    header: Header,
    /// The bytes that the stream can hold at most.
    size: u64,
}

impl<'a, R: Read> Npy<'a, R> {
    pub fn new(path: &'a Path, mut reader: R, size: u64) -> Result<Self> {
        let header = Header::from_reader(&mut reader).map_err(|error| Error::format(path, FORMAT, error))?;
        Ok(Self { path, reader, header, size })
    }

    /// The type without its byte order, as in `f8`.
    fn code(&self) -> &str {
        self.header.type_descriptor.as_string().and_then(|code| code.get(1..)).unwrap_or("V")
    }

    pub fn describe(&self, name: &str) -> Variable {
        let (letter, bytes) = self.code().split_at_checked(1).unwrap_or_default();
        let bits = bytes.parse::<u8>().map_or(0, |bytes| 8 * usize::from(bytes));
        let kind = match letter {
            "f" => format!("float{bits}"),
            "i" => format!("int{bits}"),
            "u" => format!("uint{bits}"),
            "c" => format!("complex{bits}"),
            "b" => "bool".into(),
            "S" | "U" => "text".into(),
            "O" => "Python objects".into(),
            "M" | "m" => "dates".into(),
            _ => "records".into(),
        };
        let real = matches!((letter, bits), ("f", 32 | 64) | ("i" | "u", 8 | 16 | 32 | 64) | ("b", 8));
        Variable { name: name.into(), shape: self.header.shape.clone(), kind, real }
    }

    pub fn read<T: Real>(mut self, name: &str) -> Result<ArrayD<T>> {
        let values = match self.code() {
            "f8" => self.values::<f64, T>(),
            "f4" => self.values::<f32, T>(),
            "i8" => self.values::<i64, T>(),
            "i4" => self.values::<i32, T>(),
            "i2" => self.values::<i16, T>(),
            "i1" => self.values::<i8, T>(),
            "u8" => self.values::<u64, T>(),
            "u4" => self.values::<u32, T>(),
            "u2" => self.values::<u16, T>(),
            "u1" => self.values::<u8, T>(),
            "b1" => {
                self.header.type_descriptor = "'|u1'".parse().expect("a Python string");
                self.values::<u8, T>()
            }
            _ => Err(Error::NotReal { name: name.into(), kind: self.describe(name).kind }),
        };
        let shape = self.header.shape.set_f(self.header.layout.is_fortran());
        ArrayD::from_shape_vec(shape, values?).map_err(|error| Error::format(self.path, FORMAT, error))
    }

    fn values<E: ReadableElement + AsPrimitive<f64>, T: Real>(&mut self) -> Result<Vec<T>> {
        let count = self.header.shape.iter().fold(1, |count: usize, &side| count.saturating_mul(side));
        let bytes = count.saturating_mul(size_of::<E>());
        if bytes as u64 > self.size {
            let reason = format!("its shape {:?} needs {bytes} bytes, but it has {}", self.header.shape, self.size);
            return Err(Error::format(self.path, FORMAT, reason));
        }
        let mut values = Vec::new();
        values.try_reserve_exact(count).map_err(|error| Error::system(self.path)(error.into()))?;
        let mut largest = 0.0f64;
        while values.len() < count {
            let length = CHUNK.min(count - values.len());
            let part = (&mut self.reader).take((length * size_of::<E>()) as u64);
            let chunk = E::read_to_end_exact_vec(part, &self.header.type_descriptor, length);
            let chunk = chunk.map_err(|error| Error::format(self.path, FORMAT, error))?;
            values.extend(chunk.iter().map(|x| T::of(x.as_())));
            if size_of::<E>() > size_of::<T>() {
                largest = chunk.iter().map(|x| x.as_().abs()).filter(|x| x.is_finite()).fold(largest, f64::max);
            }
        }
        // An archive checks its checksum at the end of the stream.
        self.reader.read(&mut [0]).map_err(|error| Error::format(self.path, FORMAT, error))?;
        if largest != 0.0 && !T::of(largest).is_normal() {
            return Err(crate::Error::Magnitude { size: largest, precision: T::NAME }.into());
        }
        Ok(values)
    }
}

/// Writes `values` as an array of this `shape`, with the last index running fastest.
pub fn write_npy<T: Real>(path: impl AsRef<Path>, shape: &[usize], values: &[T]) -> Result<()> {
    require::size("the number of values", values.len(), shape.iter().product())?;
    write_array(path.as_ref(), &format!("f{}", size_of::<T>()), shape, bytemuck::cast_slice(values))
}

fn write_array(path: &Path, code: &str, shape: &[usize], bytes: &[u8]) -> Result<()> {
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let type_descriptor = format!("'{order}{code}'").parse().expect("a Python string");
    let header = Header { type_descriptor, layout: Layout::Standard, shape: shape.into() };
    write_atomically(path, |file| {
        header.write(&mut *file).map_err(std::io::Error::other)?;
        file.write_all(bytes)
    })
}
