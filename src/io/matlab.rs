//! MATLAB's level 5 format, which `save -v6` and `save -v7` write.
//!
//! A file is a header and one tagged element for each variable, which may be compressed. The reader is our own
//! since the `matfile` crate holds a whole file several times over, and drops cell arrays without a word.

use std::io::{BufReader, Read, Seek, SeekFrom, Take};

use flate2::bufread::ZlibDecoder;

use super::{
    Result, Variable,
    array::{Array, Class, Element, Parts, Source, size_of_shape},
};
use crate::Real;

const HEADER: u64 = 128;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
/// The most bytes in a name or a list of dimensions.
const MAX_LABEL: u64 = 4096;
/// Cell arrays that are read in turn without inflating any of them twice.
const OPEN_STREAMS: usize = 8;

/// Whether a file that starts so is big-endian, if it is of level 5.
pub(super) fn byte_order(start: &[u8]) -> Option<bool> {
    match start.get(124..128)? {
        b"\x00\x01IM" => Some(false),
        b"\x01\x00MI" => Some(true),
        _ => None,
    }
}

/// Whether a file starts with the five integers of level 4: type, rows, columns, complex, length of the name.
pub(super) fn is_level_4(start: &[u8]) -> bool {
    let Some(words) = start.as_chunks().0.first_chunk::<5>() else { return false };
    [words.map(u32::from_le_bytes), words.map(u32::from_be_bytes)].iter().any(|&[kind, _, _, complex, name]| {
        kind < 5000 && kind % 1000 < 60 && kind % 10 < 3 && complex < 2 && (2..=64).contains(&name)
    })
}

/// Where a variable lies in the file: its element, or the compressed bytes of that.
#[derive(Clone, Copy, PartialEq)]
struct Extent {
    start: u64,
    length: u64,
    compressed: bool,
}

/// Where the numbers of an array lie in its variable.
#[derive(Clone, Copy)]
struct Entry {
    extent: Extent,
    start: u64,
    end: u64,
    complex: bool,
}

struct Tag {
    kind: u32,
    length: u64,
    /// Where the next element begins.
    next: u64,
}

/// The bytes of one variable, inflated.
struct Stream {
    extent: Extent,
    big_endian: bool,
    /// Its limit counts down from `u64::MAX`, and so gives the position.
    reader: Take<Box<dyn Read + Send + Sync>>,
}

impl Stream {
    fn open(source: Source, extent: Extent, big_endian: bool) -> Result<Self> {
        let mut file = source.open()?;
        file.seek(SeekFrom::Start(extent.start)).map_err(|error| source.broken(error))?;
        let bytes = BufReader::with_capacity(1 << 16, file.take(extent.length));
        let reader: Box<dyn Read + Send + Sync> =
            if extent.compressed { Box::new(ZlibDecoder::new(bytes)) } else { Box::new(bytes) };
        Ok(Self { extent, big_endian, reader: reader.take(u64::MAX) })
    }

    fn position(&self) -> u64 {
        u64::MAX - self.reader.limit()
    }

    /// Goes on to `position`, or to the end of the stream if that comes first.
    fn skip_to(&mut self, source: Source, position: u64) -> Result<()> {
        let gap = position.checked_sub(self.position()).ok_or_else(|| source.fault("an array overruns its length"))?;
        let skipped = std::io::copy(&mut self.reader.by_ref().take(gap), &mut std::io::sink());
        skipped.map(drop).map_err(|error| source.broken(error))
    }

    fn integer(&self, bytes: [u8; 4]) -> u32 {
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    fn word(&mut self, source: Source) -> Result<u32> {
        let mut bytes = [0; 4];
        self.reader.read_exact(&mut bytes).map_err(|error| source.broken(error))?;
        Ok(self.integer(bytes))
    }

    fn tag(&mut self, source: Source) -> Result<Tag> {
        let first = self.word(source)?;
        // An element of up to four bytes packs its type and its length into one word.
        if first >> 16 != 0 {
            return Ok(Tag { kind: first & 0xffff, length: (first >> 16).into(), next: self.position() + 4 });
        }
        let length = u64::from(self.word(source)?);
        Ok(Tag { kind: first, length, next: self.position() + length.next_multiple_of(8) })
    }

    /// The bytes of a short element.
    fn label(&mut self, source: Source) -> Result<Vec<u8>> {
        let Tag { length, next, .. } = self.tag(source)?;
        if length > MAX_LABEL {
            return Err(source.fault(format!("a name or shape claims {length} bytes, and the limit is {MAX_LABEL}")));
        }
        let mut bytes = vec![0; length as usize];
        self.reader.read_exact(&mut bytes).map_err(|error| source.broken(error))?;
        self.skip_to(source, next).map(|()| bytes)
    }

    fn words(&mut self, source: Source) -> Result<Vec<u32>> {
        Ok(self.label(source)?.as_chunks().0.iter().map(|&bytes| self.integer(bytes)).collect())
    }

    /// Reads an array's flags, shape and name, which come before its numbers or its cells.
    fn heading(&mut self, source: Source) -> Result<(Variable, Entry)> {
        let Tag { kind, length, next } = self.tag(source)?;
        if kind != MATRIX {
            return Err(source.fault(format!("it has an element of type {kind} where an array must be")));
        }
        // A cell that was never set has no contents at all.
        if length == 0 {
            let entry = Entry { extent: self.extent, start: next, end: next, complex: false };
            return Ok((Variable::new("", &[0, 0], "nothing", false), entry));
        }
        let flags = self.words(source)?.first().copied().unwrap_or(0);
        let (class, logical, complex) = (flags & 0xff, flags & 0x200 != 0, flags & 0x800 != 0);
        // Objects such as tables and strings are of class 17, which has no shape.
        let shape = if class == 17 { vec![] } else { self.words(source)? };
        let name = String::from_utf8_lossy(&self.label(source)?).into_owned();
        let integer = if class.is_multiple_of(2) { Class::Signed } else { Class::Unsigned };
        let numbers = |class, bytes| Element { class, bytes, big_endian: false }.name(complex);
        let kind = match class {
            1 => Variable::CELLS.into(),
            2 => Variable::STRUCT.into(),
            4 => "text".into(),
            5 => Variable::SPARSE.into(),
            6..=15 if logical => "bool".into(),
            6 => numbers(Class::Float, 8),
            7 => numbers(Class::Float, 4),
            8..=15 => numbers(integer, 1 << ((class - 8) / 2)),
            _ => "a MATLAB object".into(),
        };
        let shape = Vec::from_iter(shape.iter().map(|&side| side as usize));
        let entry = Entry { extent: self.extent, start: self.position(), end: next, complex };
        Ok((Variable::new(&name, &shape, kind, (6..=15).contains(&class)), entry))
    }

    /// The real or the imaginary part of an array. Whatever its class, it may be stored in any type.
    fn part<T: Real>(&mut self, source: Source, variable: &Variable, end: u64, map: bool) -> Result<Array<T>> {
        let (Variable { name, shape, .. }, Tag { kind, length, next }) = (variable, self.tag(source)?);
        let (class, bytes) = match kind {
            1 | 3 | 5 => (Class::Signed, 1 << (kind / 2)),
            2 | 4 | 6 => (Class::Unsigned, 1 << (kind / 2 - 1)),
            7 => (Class::Float, 4),
            9 => (Class::Float, 8),
            12 => (Class::Signed, 8),
            13 => (Class::Unsigned, 8),
            _ => return Err(source.fault(format!("{name:?} is stored in the unknown type {kind}"))),
        };
        let (count, held) = (size_of_shape(shape), length.min(end.saturating_sub(self.position())));
        if count.saturating_mul(bytes) as u64 != held {
            return Err(source.fault(format!("{name:?} has shape {shape:?}, but {held} bytes of {bytes} a number")));
        }
        let mappable = map.then_some(self.extent.start + self.position());
        let element = Element { class, bytes, big_endian: self.big_endian };
        let values = element.read(source, &mut self.reader, count, mappable)?;
        if !map {
            self.skip_to(source, next)?;
        }
        Ok(Array { values, shape: shape.clone(), fortran: true })
    }
}

/// An open file of level 5.
pub(super) struct Mat {
    big_endian: bool,
    entries: Vec<Entry>,
    streams: Vec<Stream>,
}

impl Mat {
    pub fn open(source: Source, big_endian: bool) -> Result<(Self, Vec<Variable>)> {
        let (mut arrays, mut start, mut inflated) = (vec![], HEADER, 0);
        while start < source.size {
            let mut stream = Stream::open(source, Extent { start, length: 8, compressed: false }, big_endian)?;
            let Tag { kind, length, .. } = stream.tag(source)?;
            let held = source.size.saturating_sub(start + 8);
            if length > held {
                return Err(
                    source.fault(format!("it is truncated: a variable needs {length} bytes, but it has {held}"))
                );
            }
            let extent = match kind {
                COMPRESSED => Extent { start: start + 8, length, compressed: true },
                _ => Extent { start, length: length + 8, compressed: false },
            };
            start += 8 + length;

            let mut stream = Stream::open(source, extent, big_endian)?;
            let (variable, entry) = stream.heading(source)?;
            let count = if variable.kind == Variable::CELLS { size_of_shape(&variable.shape) } else { 0 };
            source.admit_variables(count.saturating_add(arrays.len() + 1))?;
            // The nameless variable is where MATLAB keeps the insides of the objects, which are listed themselves.
            if variable.name.is_empty() {
                continue;
            }
            arrays.push((variable.clone(), entry));
            if count > 0 {
                inflated += entry.end;
                source.admit(&variable.name, inflated)?;
                for index in 0..count {
                    let (cell, place) = stream.heading(source)?;
                    stream.skip_to(source, place.end.min(entry.end))?;
                    arrays.push((cell.within(&variable, index), Entry { end: place.end.min(entry.end), ..place }));
                }
                stream.skip_to(source, entry.end + 1)?;
            }
        }
        let (variables, entries) = arrays.into_iter().unzip();
        Ok((Self { big_endian, entries, streams: vec![] }, variables))
    }

    pub fn read<T: Real>(&mut self, source: Source, index: usize, variable: &Variable, map: bool) -> Result<Parts<T>> {
        let Entry { extent, start, end, complex } = self.entries[index];
        let end = if extent.compressed { end } else { end.min(extent.length) };
        source.admit(&variable.name, end)?;
        let mut stream = match self.streams.iter().position(|open| open.extent == extent && open.position() <= start) {
            Some(place) => self.streams.remove(place),
            None => Stream::open(source, extent, self.big_endian)?,
        };
        stream.skip_to(source, start)?;
        let real = stream.part(source, variable, end, map && !complex && !extent.compressed)?;
        let imaginary = complex.then(|| stream.part(source, variable, end, false)).transpose()?;
        if variable.cell.is_some() {
            self.streams.truncate(OPEN_STREAMS - 1);
            self.streams.insert(0, stream);
        } else if extent.compressed {
            // The checksum is checked on reading past the end. For cells, that was done when they were listed.
            stream.skip_to(source, end + 1)?;
        }
        Ok((real, imaginary))
    }
}
