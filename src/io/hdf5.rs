//! HDF5, and the two formats that are built on it: MATLAB's v7.3 and netCDF-4.

use std::collections::HashMap;

use hdf5_pure::{AttrValue, Dataset, Datatype, DatatypeByteOrder, File, Group, Object};
use ndarray::{ArrayViewD, ArrayViewMutD, Axis};

use super::{
    Error, Result, Variable,
    array::{Array, Buffer, Class, Element, Parts, Rounding, Source, size_of_shape},
};
use crate::Real;

/// The deepest nesting of groups. It also ends a cycle of links.
const MAX_DEPTH: usize = 32;
/// About this many values are inflated at a time.
const SLAB: usize = 1 << 18;

type Attributes = HashMap<String, AttrValue>;

/// The datasets of an open file.
pub(super) struct Hdf5 {
    /// MATLAB stores its arrays with the axes reversed.
    matlab: bool,
    /// One for each variable that is a dataset.
    datasets: Vec<Option<Dataset>>,
    variables: Vec<Variable>,
    groups: usize,
}

fn fault(source: Source) -> impl Fn(hdf5_pure::Error) -> Error {
    move |error| {
        source.fault(format!(
            "{error}; if it is not damaged, save it again in MATLAB with save(…, '-v7'), or rewrite it with h5repack"
        ))
    }
}

fn text<'a>(attributes: &'a Attributes, key: &str) -> &'a str {
    attributes.get(key).and_then(AttrValue::as_str).unwrap_or_default()
}

fn numbers(attributes: &Attributes, key: &str) -> Vec<f64> {
    let integers = |value: &AttrValue| Some(value.to_i64s()?.iter().map(|&x| x as f64).collect());
    attributes.get(key).and_then(|value| value.to_f64s().or_else(|| integers(value))).unwrap_or_default()
}

/// The real numbers of a type, and whether they come in complex pairs.
fn element(datatype: &Datatype) -> Option<(Element, bool)> {
    let real = |class, order| {
        let known = order != DatatypeByteOrder::Vax;
        let element = Element::new(class, datatype.type_size() as usize, order == DatatypeByteOrder::BigEndian);
        Some((element.filter(|_| known)?, false))
    };
    match datatype {
        Datatype::FloatingPoint(float) => {
            // Other floats of these widths, such as bfloat16, differ in the size of the exponent.
            let standard = [(2, 5), (4, 8), (8, 11)].contains(&(float.size().get(), float.layout().exponent_size()));
            real(Class::Float, float.byte_order()).filter(|_| standard)
        }
        Datatype::FixedPoint(integer) => {
            let (layout, bits) = (integer.layout(), 8 * u64::from(integer.size().get()));
            let class = if layout.signed() { Class::Signed } else { Class::Unsigned };
            real(class, integer.byte_order()).filter(|_| u64::from(layout.bit_precision()) == bits)
        }
        Datatype::Enumeration { base_type, size, .. } if base_type.type_size() == *size => element(base_type),
        Datatype::Complex(complex) => Some((element(&Datatype::FloatingPoint(complex.component()))?.0, true)),
        Datatype::Compound { size, members } => {
            let [real, imaginary] = &members[..] else { return None };
            let (part, nested) = element(&real.datatype)?;
            let named = matches!((&*real.name, &*imaginary.name), ("real", "imag") | ("r", "i") | ("re", "im"));
            let packed =
                [real.byte_offset, imaginary.byte_offset, (*size).into()] == [0, 1, 2].map(|i| i * part.bytes as u64);
            (named && packed && !nested && real.datatype == imaginary.datatype).then_some((part, true))
        }
        _ => None,
    }
}

impl Hdf5 {
    pub fn open(source: Source, matlab: bool) -> Result<(Self, Vec<Variable>)> {
        let root = File::open_streaming(source.path).map_err(fault(source))?.root();
        let mut file = Self { matlab, datasets: vec![], variables: vec![], groups: 0 };
        file.list(source, &root, "", 0)?;
        let variables = std::mem::take(&mut file.variables);
        Ok((file, variables))
    }

    fn add(&mut self, source: Source, variable: Variable, dataset: Option<Dataset>) -> Result<()> {
        self.variables.push(variable);
        self.datasets.push(dataset);
        source.admit_variables(self.variables.len() + self.groups)
    }

    fn list(&mut self, source: Source, group: &Group, prefix: &str, depth: usize) -> Result<()> {
        self.groups += 1;
        source.admit_variables(self.variables.len() + self.groups)?;
        if depth > MAX_DEPTH {
            return Err(source.fault(format!("its groups are nested deeper than the limit of {MAX_DEPTH}")));
        }
        for (name, dataset) in group.iter_datasets().map_err(fault(source))? {
            let variable = self.describe(&format!("{prefix}{name}"), &dataset).map_err(fault(source))?;
            self.add(source, variable.clone(), Some(dataset.clone()))?;
            if variable.kind != Variable::CELLS || variable.shape.contains(&0) {
                continue;
            }
            source.admit_variables(size_of_shape(&variable.shape))?;
            admit(source, &variable.name, &dataset)?;
            for (index, cell) in dataset.dereference().map_err(fault(source))?.into_iter().enumerate() {
                let (cell, dataset) = match cell {
                    Object::Dataset(dataset) => (self.describe("", &dataset), Some(*dataset)),
                    Object::Group(group) => (describe_group("", &group), None),
                    _ => (Ok(Variable::new("", &[], "an unusual HDF5 object", false)), None),
                };
                self.add(source, cell.map_err(fault(source))?.within(&variable, index), dataset)?;
            }
        }
        for (name, group) in group.iter_groups().map_err(fault(source))? {
            if !self.matlab {
                self.list(source, &group, &format!("{prefix}{name}/"), depth + 1)?;
            // `#refs#` and `#subsystem#` hold the insides of cells and objects.
            } else if !name.starts_with('#') {
                self.add(source, describe_group(&name, &group).map_err(fault(source))?, None)?;
            }
        }
        Ok(())
    }

    fn describe(&self, name: &str, dataset: &Dataset) -> Result<Variable, hdf5_pure::Error> {
        let (attributes, datatype) = (dataset.attrs()?, dataset.datatype()?);
        let mut shape = Vec::from_iter(dataset.shape()?.iter().map(|&side| side as usize));
        if self.matlab {
            shape.reverse();
        }
        let other = match (text(&attributes, "MATLAB_class"), &datatype, element(&datatype)) {
            // An empty array stores its shape in place of its values.
            _ if attributes.contains_key("MATLAB_empty") => return Ok(Variable::new(name, &[0, 0], "nothing", false)),
            _ if text(&attributes, "NAME").starts_with("This is a netCDF dimension but not") => "a netCDF dimension",
            ("char", ..) | (_, Datatype::String { .. }, _) => "text",
            ("cell", ..) => Variable::CELLS,
            _ if attributes.contains_key("MATLAB_object_decode") => "a MATLAB object",
            (.., Some((element, complex))) => return Ok(Variable::new(name, &shape, element.name(complex), true)),
            (_, Datatype::Compound { .. }, _) => "records",
            (_, Datatype::VariableLength(_), _) => "text or rows of unequal length",
            _ => "an unusual HDF5 type",
        };
        Ok(Variable::new(name, &shape, other, false))
    }

    /// The values as netCDF's attributes define them: unpacked, and NaN where they are marked as missing.
    pub fn read<T: Real>(&self, source: Source, index: usize, variable: &Variable) -> Result<Parts<T>> {
        let no_numbers = || source.fault(format!("{:?} holds no numbers", variable.name));
        let dataset = self.datasets[index].as_ref().ok_or_else(no_numbers)?;
        let (element, complex) = element(&dataset.datatype().map_err(fault(source))?).ok_or_else(no_numbers)?;
        let (stored, chunk) = admit(source, &variable.name, dataset)?;
        let attributes = dataset.attrs().map_err(fault(source))?;
        let missing = ["_FillValue", "missing_value"].map(|key| numbers(&attributes, key)).concat();
        let [scale, offset] = ["scale_factor", "add_offset"].map(|key| numbers(&attributes, key).first().copied());
        let unpack =
            |x: f64| if missing.contains(&x) { f64::NAN } else { x * scale.unwrap_or(1.0) + offset.unwrap_or(0.0) };

        let shape = [&stored[..], &[1 + usize::from(complex)]].concat();
        let (mut values, count) = (vec![], size_of_shape(&shape));
        source.reserve(&mut values, count)?;
        values.resize(count, T::zero());
        let mut whole = ArrayViewMutD::from_shape(shape, &mut values).map_err(|error| source.fault(error))?;
        // Slabs of whole chunks, across the axis that has the most of them, so that each is inflated once.
        let axis = match &chunk {
            Some(chunk) => (0..stored.len()).rev().max_by_key(|&axis| stored[axis].div_ceil(chunk[axis])),
            None => stored.iter().position(|&side| side > 1),
        };
        let axis = axis.unwrap_or(0);
        let (side, unit) =
            (whole.shape()[axis], chunk.as_ref().and_then(|chunk| chunk.get(axis).copied()).unwrap_or(1));
        let thickness = (SLAB.saturating_mul(side) / count.max(1)).max(1).next_multiple_of(unit);
        let (mut wide, mut narrow, mut rounding) = (vec![], vec![], Rounding::default());
        for (k, mut slab) in whole.axis_chunks_iter_mut(Axis(axis), thickness).take(count).enumerate() {
            let start = Vec::from_iter((0..stored.len()).map(|i| if i == axis { (k * thickness) as u64 } else { 0 }));
            let sides = Vec::from_iter(slab.shape()[..stored.len()].iter().map(|&side| side as u64));
            let mut bytes = dataset.read_raw_region(&start, &sides).map_err(fault(source))?;
            narrow.clear();
            source.reserve(&mut narrow, slab.len())?;
            for bytes in bytes.chunks_mut(element.bytes << 12) {
                wide.clear();
                element.widen(bytes, &mut wide);
                if !missing.is_empty() || scale.or(offset).is_some() {
                    wide.iter_mut().for_each(|x| *x = unpack(*x));
                }
                rounding.append(&wide, &mut narrow);
            }
            let part = ArrayViewD::from_shape(slab.shape(), &narrow).map_err(|error| source.fault(error))?;
            slab.assign(&part);
        }
        rounding.check::<T>()?;
        Ok(Array::parts(Buffer::Owned(values), &variable.shape, self.matlab, complex))
    }
}

/// A group in a MAT file.
fn describe_group(name: &str, group: &Group) -> Result<Variable, hdf5_pure::Error> {
    let kind = if group.attrs()?.contains_key("MATLAB_sparse") { Variable::SPARSE } else { Variable::STRUCT };
    Ok(Variable::new(name, &[], kind, false))
}

/// The shape of a dataset and of its chunks, if neither is too large.
fn admit(source: Source, name: &str, dataset: &Dataset) -> Result<(Vec<usize>, Option<Vec<usize>>)> {
    let sides = |shape: Vec<u64>| Vec::from_iter(shape.iter().map(|&side| side as usize));
    let shape = sides(dataset.shape().map_err(fault(source))?);
    let chunk = dataset.chunk_shape().map_err(fault(source))?.map(sides);
    if let Some(chunk) = chunk.as_ref().filter(|chunk| chunk.len() != shape.len() || chunk.contains(&0)) {
        return Err(source.fault(format!("{name:?} has shape {shape:?}, but chunks of shape {chunk:?}")));
    }
    let count = size_of_shape(&shape).max(chunk.as_deref().map_or(0, size_of_shape));
    source.admit(name, (count as u64).saturating_mul(dataset.element_size().map_err(fault(source))?))?;
    Ok((shape, chunk))
}
