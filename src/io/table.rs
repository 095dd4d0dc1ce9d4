//! Text tables.

use std::{
    io::{BufRead, BufReader, Read},
    ops::ControlFlow,
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Error, Result, Variable,
    array::{Array, Rounding, Source},
    dialect::{Dialect, SEPARATORS, comment, fields, number},
};
use crate::Real;

/// The most bytes between two line feeds.
const MAX_LINE: u64 = 1 << 24;
/// The most separators in a line, which bounds the number of columns.
const MAX_SEPARATORS: usize = 1 << 20;
/// The dialect is told from this many lines, or from as many as fill `SAMPLE_BYTES`, but from at least three.
const SAMPLE_LINES: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 18;

#[derive(Clone, Default)]
pub(super) struct Column {
    /// Empty if it has none.
    pub name: String,
    /// The line and the text of its first field that is no number.
    pub text: Option<(usize, String)>,
    /// Whether any of its fields is not empty.
    pub filled: bool,
}

/// A table that has been read.
#[derive(Default)]
pub(super) struct Table {
    pub columns: Vec<Column>,
    /// Row after row, with NaN for text and for empty fields.
    pub values: Vec<f64>,
    /// Whether the names come from a comment.
    pub commented: bool,
}

/// Hands each line that is not blank to `take`, with its number from 1.
fn each_line(source: Source, mut take: impl FnMut(usize, &[u8]) -> Result<ControlFlow<()>>) -> Result<()> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source.open()?);
    let (mut reader, mut bytes, mut count) = (BufReader::with_capacity(1 << 16, text), vec![], 0);
    while reader.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes).map_err(|error| source.broken(error))? > 0 {
        if bytes.len() as u64 == MAX_LINE {
            return Err(at_line(source.path, count + 1, format!("it is longer than the limit of {MAX_LINE} bytes")));
        }
        let mut rest = &bytes[..bytes.iter().rposition(|byte| !b"\r\n\x1a".contains(byte)).map_or(0, |last| last + 1)];
        loop {
            // A carriage return ends a line too. `contains` is much the faster way to see that there is none.
            let end = if rest.contains(&b'\r') { rest.iter().position(|&byte| byte == b'\r') } else { None };
            let line = &rest[..end.unwrap_or(rest.len())];
            count += 1;
            if line.iter().any(|byte| !b" \t,;\"".contains(byte)) && take(count, line)?.is_break() {
                return Ok(());
            }
            let Some(end) = end else { break };
            rest = &rest[end + 1..];
        }
        bytes.clear();
    }
    Ok(())
}

fn at_line(path: &Path, line: usize, reason: String) -> Error {
    Error::Line { path: path.into(), line, reason }
}

fn excerpt(field: &[u8]) -> String {
    String::from_utf8_lossy(&field[..field.len().min(40)]).into_owned()
}

/// The first numbers with each decimal mark, to catch a mark that in truth groups thousands.
#[derive(Default)]
struct Marks {
    point: Option<(usize, String)>,
    comma: Option<(usize, String)>,
    /// Whether a comma was seen that cannot group thousands.
    decimal_comma: bool,
}

impl Marks {
    #[inline]
    fn see(&mut self, line: usize, field: &[u8], plain: bool) {
        if self.point.is_none() && field.contains(&b'.') {
            self.point = Some((line, excerpt(field)));
        }
        if !plain
            && !self.decimal_comma
            && let Some(place) = field.iter().position(|&byte| byte == b',')
        {
            let leading = field[..place].strip_prefix(b"-").unwrap_or(&field[..place]);
            self.decimal_comma = field.len() != place + 4 || leading.len() > 3 || leading.starts_with(b"0");
            self.comma.get_or_insert_with(|| (line, excerpt(field)));
        }
    }

    fn check(self, path: &Path, separator: u8) -> Result<()> {
        let Some((line, comma)) = self.comma else { return Ok(()) };
        let doubt = match self.point {
            Some((other, point)) => format!("{comma:?} has a comma, but {point:?} in line {other} has a point"),
            // Semicolons are used because the comma is the decimal mark.
            None if self.decimal_comma || separator == b';' => return Ok(()),
            None => format!("the comma in {comma:?} may be a decimal mark or group thousands"),
        };
        Err(at_line(path, line, format!("{doubt}; save the table with decimal points and no grouping")))
    }
}

impl Table {
    pub fn read(source: Source) -> Result<Self> {
        let (mut sample, mut size) = (vec![], 0);
        each_line(source, |line, text| {
            if text.iter().filter(|byte| SEPARATORS.contains(byte)).count() > MAX_SEPARATORS {
                return Err(at_line(
                    source.path,
                    line,
                    format!("it has more than the limit of {MAX_SEPARATORS} separators"),
                ));
            }
            // Of a long run of comments only the last can be the header, and the sample must reach the rows.
            if sample.len() > SAMPLE_LINES / 2 && comment(text).is_some() {
                sample.pop_if(|(_, last): &mut (usize, Vec<u8>)| comment(last).is_some());
            } else {
                size += text.len();
            }
            sample.push((line, text.to_vec()));
            let enough = sample.len() >= SAMPLE_LINES || (size >= SAMPLE_BYTES && sample.len() >= 3);
            Ok(if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let dialect = Dialect::of(&Vec::from_iter(sample.iter().map(|(_, text)| &text[..])));
        let Dialect { separator, preamble, names, commented } = dialect.map_err(|(place, reason)| match place {
            Some(place) => at_line(source.path, sample[place].0, reason),
            None => source.fault(reason),
        })?;
        let mut columns = Vec::from_iter(names.into_iter().map(|name| Column { name, ..Column::default() }));
        let (first, width, mut values, mut marks) = (sample[preamble].0, columns.len(), vec![], Marks::default());
        each_line(source, |line, text| {
            if line < first || comment(text).is_some() {
                return Ok(ControlFlow::Continue(()));
            }
            source.reserve(&mut values, width)?;
            let (mut parts, start) = (fields(text, separator), values.len());
            for (column, field) in columns.iter_mut().zip(&mut parts) {
                let plain = fast_float2::parse(field).ok();
                let value = plain.or_else(|| number(field));
                match value {
                    Some(_) => marks.see(line, field, plain.is_some()),
                    None => _ = column.text.get_or_insert_with(|| (line, excerpt(field))),
                }
                column.filled |= !field.is_empty();
                values.push(value.unwrap_or(f64::NAN));
            }
            if values.len() < start + width || parts.any(|field| !field.is_empty()) {
                let (found, start) = (fields(text, separator).count(), excerpt(text));
                let reason = format!("{start:?} has {found} field(s), but the table has {width} columns");
                return Err(at_line(source.path, line, reason));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        marks.check(source.path, separator)?;
        let mut table = Self { columns, values, commented };
        // An empty column without a name is a margin, or a doubled separator.
        let used = |&j: &usize| table.columns[j].filled || !table.columns[j].name.is_empty();
        table.keep(&Vec::from_iter((0..width).filter(used)));
        Ok(table)
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.columns.len()
    }

    pub fn column(&self, j: usize) -> Vec<f64> {
        self.values[j..].iter().step_by(self.columns.len()).copied().collect()
    }

    /// Keeps these distinct columns, in this order.
    pub fn keep(&mut self, chosen: &[usize]) {
        let (rows, width, mut row) = (self.rows(), self.columns.len(), vec![]);
        if chosen.iter().copied().eq(0..width) {
            return;
        }
        for i in 0..rows {
            row.clear();
            row.extend(chosen.iter().map(|j| self.values[i * width + j]));
            self.values[i * row.len()..][..row.len()].copy_from_slice(&row);
        }
        self.values.truncate(rows * chosen.len());
        self.columns = chosen.iter().map(|&j| self.columns[j].clone()).collect();
    }

    /// Column `j`, for a message.
    pub fn label(&self, j: usize) -> String {
        let name = &self.columns[j].name;
        if name.is_empty() { format!("column {j}") } else { format!("column {name:?}") }
    }

    /// Refuses a column with text in it, and says what else to do.
    pub fn require_numbers(&self, path: &Path, j: usize, remedy: &str) -> Result<()> {
        let Some((line, text)) = &self.columns[j].text else { return Ok(()) };
        Err(at_line(path, *line, format!("{text:?} in {} is not a number; correct it, or {remedy}", self.label(j))))
    }

    fn named(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| !column.name.is_empty())
    }

    /// The whole table under this `name`, and then each column that has one.
    pub fn variables(&self, name: &str) -> Vec<Variable> {
        let describe = |name: &str, shape: &[usize], columns: &[Column]| match columns
            .iter()
            .find_map(|c| c.text.as_ref())
        {
            Some((line, text)) => Variable::new(name, shape, format!("text, such as {text:?} in line {line}"), false),
            None => Variable::new(name, shape, "float64", true),
        };
        let columns = self.named().map(|(j, column)| describe(&column.name, &[self.rows()], &self.columns[j..=j]));
        [describe(name, &[self.rows(), self.columns.len()], &self.columns)].into_iter().chain(columns).collect()
    }

    /// The values of one of those.
    pub fn variable<T: Real>(&self, path: &Path, index: usize) -> Result<Array<T>> {
        let (columns, values, shape) = match index.checked_sub(1).and_then(|index| self.named().nth(index)) {
            Some((j, _)) => (j..j + 1, self.column(j), vec![self.rows()]),
            None => (0..self.columns.len(), self.values.clone(), vec![self.rows(), self.columns.len()]),
        };
        columns.into_iter().try_for_each(|j| self.require_numbers(path, j, "remove the column"))?;
        rounded(values, shape)
    }
}

/// An array in the working precision. For `f64` it takes over the memory of `wide`.
pub(super) fn rounded<T: Real>(wide: Vec<f64>, shape: Vec<usize>) -> Result<Array<T>> {
    if size_of::<T>() == size_of::<f64>() {
        return Ok(Array::standard(wide.into_iter().map(T::of).collect(), shape));
    }
    let (mut values, mut rounding) = (vec![], Rounding::default());
    rounding.append(&wide, &mut values);
    rounding.check::<T>().map(|()| Array::standard(values, shape))
}
