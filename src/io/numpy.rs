//! NumPy's `.npy` format.

use std::{
    io::{Read, Write},
    path::Path,
};

use ndarray::{ArrayD, ShapeBuilder};
use ndarray_npy::{
    ReadableElement,
    npy::header::{Header, Layout},
};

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
        let real = matches!((letter, bits), ("f", 16 | 32 | 64) | ("i" | "u", 8 | 16 | 32 | 64) | ("b", 8));
        Variable { name: name.into(), shape: self.header.shape.clone(), kind, real }
    }

    pub fn read<T: Real>(mut self, name: &str) -> Result<ArrayD<T>> {
        let values = match self.code() {
            "f8" => self.values(|x: f64| x),
            "f4" => self.values(|x: f32| x.into()),
            "i8" => self.values(|x: i64| x as f64),
            "i4" => self.values(|x: i32| x.into()),
            "i2" => self.values(|x: i16| x.into()),
            "i1" => self.values(|x: i8| x.into()),
            "u8" => self.values(|x: u64| x as f64),
            "u4" => self.values(|x: u32| x.into()),
            "u2" => self.values(|x: u16| x.into()),
            "u1" => self.values(|x: u8| x.into()),
            "f2" => {
                self.header.type_descriptor =
                    self.header.type_descriptor.to_string().replace('f', "u").parse().expect("a Python string");
                self.values(|bits: u16| half::f16::from_bits(bits).into())
            }
            "b1" => {
                self.header.type_descriptor = "'|u1'".parse().expect("a Python string");
                self.values(|x: u8| x.into())
            }
            _ => Err(Error::NotReal { name: name.into(), kind: self.describe(name).kind }),
        };
        let shape = self.header.shape.set_f(self.header.layout.is_fortran());
        ArrayD::from_shape_vec(shape, values?).map_err(|error| Error::format(self.path, FORMAT, error))
    }

    fn values<E: ReadableElement + Copy, T: Real>(&mut self, wide: impl Fn(E) -> f64) -> Result<Vec<T>> {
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
            values.extend(chunk.iter().map(|&x| T::of(wide(x))));
            if size_of::<E>() > size_of::<T>() {
                largest = chunk.iter().map(|&x| wide(x).abs()).filter(|x| x.is_finite()).fold(largest, f64::max);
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
    write_array(path.as_ref(), &format!("f{}", size_of::<T>()), shape, |file| {
        file.write_all(bytemuck::cast_slice(values))
    })
}

/// The same for complex values, whose parts are stored as `T`.
pub fn write_complex_npy<T: Real>(
    path: impl AsRef<Path>,
    shape: &[usize],
    values: impl Iterator<Item = faer::c64>,
) -> Result<()> {
    write_array(path.as_ref(), &format!("c{}", 2 * size_of::<T>()), shape, |file| {
        let mut count = 0;
        values
            .inspect(|_| count += 1)
            .try_for_each(|z| file.write_all(bytemuck::cast_slice(&[T::of(z.re), T::of(z.im)])))?;
        require::size("the number of values", count, shape.iter().product()).map_err(std::io::Error::other)
    })
}

fn write_array(
    path: &Path,
    code: &str,
    shape: &[usize],
    fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let type_descriptor = format!("'{order}{code}'").parse().expect("a Python string");
    let header = Header { type_descriptor, layout: Layout::Standard, shape: shape.into() };
    write_atomically(path, |file| {
        header.write(&mut *file).map_err(std::io::Error::other)?;
        fill(file)
    })
}
