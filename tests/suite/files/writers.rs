//! Small writers of the binary formats, made from their specifications.

use std::{io::Write, path::Path};

use darboux::io::{Input, Series};
use flate2::{Compression, write::ZlibEncoder};
use hdf5_pure::{AttrValue, FileBuilder};

use crate::support::Result;

/// The options of a command line.
pub fn input(options: &str) -> Input {
    use clap::{Args, FromArgMatches};
    let command = Input::augment_args(clap::Command::new("test").no_binary_name(true));
    Input::from_arg_matches(&command.try_get_matches_from(options.split_whitespace()).expect("options")).expect("input")
}

/// The series in a file of these bytes.
pub fn read(bytes: impl AsRef<[u8]>, options: &str) -> Result<Series<f64>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("data"), bytes)?;
    Ok(input(options).read(folder.path().join("data"))?)
}

/// The values of a series, one snapshot after the other.
pub fn values(series: &Series<f64>) -> Vec<f64> {
    series.view().col_iter().flat_map(|snapshot| snapshot.iter().copied()).collect()
}

pub fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|x| x.to_le_bytes()).collect()
}

pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let mut header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({shape}), }}");
    header += &format!("{}\n", " ".repeat(63 - (header.len() + 10) % 64));
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// A tagged element of a little-endian MAT file.
pub fn element(kind: u32, data: &[u8]) -> Vec<u8> {
    let padding = if kind == 15 { 0 } else { data.len().next_multiple_of(8) - data.len() };
    [&kind.to_le_bytes(), &(data.len() as u32).to_le_bytes(), data, &vec![0; padding]].concat()
}

/// An array with these `flags`, whose lowest byte is its class.
pub fn array(name: &str, flags: u32, shape: &[u32], contents: &[Vec<u8>]) -> Vec<u8> {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let heading = [element(6, &words(&[flags, 0])), element(5, &words(shape)), element(1, name.as_bytes())];
    element(14, &[&heading, contents].concat().concat())
}

pub fn matrix(name: &str, shape: &[u32], values: &[f64]) -> Vec<u8> {
    array(name, 6, shape, &[element(9, &doubles(values))])
}

pub fn mat(compressed: bool, arrays: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = [format!("{:124}", "MATLAB 5.0 MAT-file").as_bytes(), b"\x00\x01IM"].concat();
    for array in arrays {
        if compressed {
            let mut encoder = ZlibEncoder::new(vec![], Compression::fast());
            bytes.extend(element(15, &encoder.write_all(array).and(encoder.finish()).expect("memory")));
        } else {
            bytes.extend(array);
        }
    }
    bytes
}

/// A file in the manner of netCDF-4: `ocean/u` is 3 × 2, packed in integers, with its last feature missing.
pub fn netcdf() -> Result<Vec<u8>> {
    let mut file = FileBuilder::new();
    let mut group = file.create_group("ocean");
    group.create_dataset("time").with_f64_data(&[0.0, 0.25, 0.5]);
    let field = group.create_dataset("u").with_i16_data(&[2, -7, 4, -7, 8, -7]).with_shape(&[3, 2]);
    field.with_chunks(&[2, 1]).with_shuffle().set_attr("_FillValue", AttrValue::I16(-7));
    field.set_attr("scale_factor", AttrValue::F32(0.5)).set_attr("add_offset", AttrValue::F64(10.0));
    file.add_group(group.finish());
    Ok(file.finish()?)
}

/// Writes files of these names and contents.
pub fn write_all(folder: &Path, files: &[(&str, impl AsRef<[u8]>)]) -> Result {
    Ok(files.iter().try_for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes))?)
}
