//! How a text table is written: its separator, its numbers, and where its header and its rows begin.

use super::variable::names_time;

/// The first that reads a line as well as any other is preferred. A space stands for any run of blanks.
pub(super) const SEPARATORS: [u8; 5] = *b",;\t |";
/// What statistics programs and spreadsheets write for a missing value.
const MISSING: [&[u8]; 6] = [b"", b"NA", b"N/A", b"#N/A", b"null", b"None"];

/// The value of a field, with a decimal point or comma and any of Fortran's exponents; NaN if it is missing.
#[inline]
pub(super) fn number(field: &[u8]) -> Option<f64> {
    fast_float2::parse(field).ok().or_else(|| unusual_number(field))
}

fn unusual_number(field: &[u8]) -> Option<f64> {
    if MISSING.iter().any(|word| word.eq_ignore_ascii_case(field)) {
        return Some(f64::NAN);
    }
    let (sign, field) = field.strip_prefix("−".as_bytes()).map_or((1.0, field), |rest| (-1.0, rest));
    let mut buffer = [0; 64];
    let (mut length, mut previous) = (0, 0u8);
    for (i, &byte) in field.iter().enumerate() {
        // Fortran drops the letter from an exponent of three digits.
        if matches!(byte, b'+' | b'-') && previous.is_ascii_digit() && i + 4 == field.len() && field.contains(&b'.') {
            *buffer.get_mut(length)? = b'e';
            length += 1;
        }
        *buffer.get_mut(length)? = match byte {
            b',' if field.get(i + 1).is_some_and(u8::is_ascii_digit) => b'.',
            b'D' | b'd' | b'Q' | b'q' => b'e',
            _ => byte,
        };
        (length, previous) = (length + 1, byte);
    }
    fast_float2::parse::<f64, _>(&buffer[..length]).ok().map(|x| sign * x)
}

/// The text of a comment line, if this is one. A spreadsheet's `#N/A` or `#DIV/0!` is a value, not a comment.
pub(super) fn comment(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii_start();
    let text = ["#", "%", "//", "!"].iter().find_map(|mark| line.strip_prefix(mark.as_bytes()))?;
    let value = ["#N/A", "#DIV/", "#NUM!", "#REF!", "#VALUE!"].iter().any(|error| line.starts_with(error.as_bytes()));
    (!value).then_some(text)
}

/// The fields of a line, without their quotes and without a comment that follows them.
pub(super) fn fields(line: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let remark = |at: &[u8]| at[0].is_ascii_whitespace() && at[1..] == *b"# ";
    let end = if line.contains(&b'#') { line.windows(3).position(remark) } else { None };
    let (mut quoted, other) = (false, if separator == b' ' { b'\t' } else { separator });
    let parts = line[..end.unwrap_or(line.len())].split(move |&byte| {
        quoted ^= byte == b'"';
        (byte == separator || byte == other) && !quoted
    });
    parts.filter(move |field| separator != b' ' || !field.is_empty()).map(|field| match field.trim_ascii() {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner.trim_ascii(),
        field => field,
    })
}

/// A line of the start of a file, split.
struct Row<'a> {
    /// Its place among those lines.
    place: usize,
    fields: Vec<&'a [u8]>,
    commented: bool,
}

impl Row<'_> {
    /// The number of fields up to the last that is not empty.
    fn width(&self) -> usize {
        self.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1)
    }

    fn filled(&self) -> impl Iterator<Item = &&[u8]> {
        self.fields.iter().filter(|field| !field.is_empty())
    }

    fn has_numbers(&self) -> bool {
        !self.commented && self.filled().any(|field| number(field).is_some())
    }

    fn starts_with_text(&self) -> bool {
        self.filled().next().is_some_and(|field| number(field).is_none())
    }

    /// Whether it is the `,0,1,2` that pandas writes above unnamed columns.
    fn is_numbering(&self) -> bool {
        let counts = self.fields[1..].iter().enumerate().all(|(i, field)| *field == i.to_string().as_bytes());
        self.fields[0].is_empty() && counts
    }

    /// The fields as names. Between blanks, a unit in brackets belongs to the name before it.
    fn names(&self, separator: u8) -> Vec<String> {
        let mut names: Vec<String> = vec![];
        for field in &self.fields[..self.width()] {
            let name = String::from_utf8_lossy(field).replace("\"\"", "\"");
            match names.last_mut() {
                Some(last) if separator == b' ' && name.starts_with(['[', '(']) => *last += &format!(" {name}"),
                _ => names.push(name),
            }
        }
        names
    }
}

/// What the start of a file shows of its table.
pub(super) struct Dialect {
    pub separator: u8,
    /// The number of lines before the first row.
    pub preamble: usize,
    /// One for each column; empty where it has none.
    pub names: Vec<String>,
    /// Whether they come from a comment, which may just happen to have as many words.
    pub commented: bool,
}

/// The separator under which the most lines have the most digits in numbers.
fn separator(lines: &[&[u8]]) -> u8 {
    let mut votes = [0; SEPARATORS.len()];
    for line in lines.iter().filter(|line| comment(line).is_none()) {
        let digits = SEPARATORS.map(|separator| {
            let numbers = fields(line, separator).filter(|field| number(field).is_some());
            numbers.flatten().filter(|byte| byte.is_ascii_digit()).count()
        });
        let most = digits.into_iter().max().unwrap_or(0);
        votes.iter_mut().zip(digits).for_each(|(votes, digits)| *votes += usize::from(most > 0 && digits == most));
    }
    SEPARATORS[(0..votes.len()).rev().max_by_key(|&i| votes[i]).unwrap_or(0)]
}

impl Dialect {
    /// From the first `lines` of a file. A refusal gives its reason, and the place of the line at fault.
    pub fn of(lines: &[&[u8]]) -> Result<Self, (Option<usize>, String)> {
        let separator = separator(lines);
        let rows = Vec::from_iter(lines.iter().enumerate().map(|(place, line)| Row {
            place,
            fields: fields(comment(line).unwrap_or(line), separator).collect(),
            commented: comment(line).is_some(),
        }));
        let mut numeric = Vec::from_iter(rows.iter().filter(|row| row.has_numbers()));
        // Rows that start with a number are surely data, where there are any; the one in the middle is typical.
        if numeric.iter().any(|row| !row.starts_with_text()) {
            numeric.retain(|row| !row.starts_with_text());
        }
        numeric.sort_by_key(|row| row.fields.len());
        let none = "it has no rows of numbers that are separated by commas, semicolons, tabs or blanks";
        let typical = *numeric.get(numeric.len() / 2).ok_or((None, none.into()))?;
        let count = typical.fields.len();
        let width = numeric.iter().filter(|row| row.fields.len() == count).map(|row| row.width()).max().unwrap_or(0);

        // A full line of numbers with some text in it is a row, so that a typing error in the first is reported.
        let is_data = |row: &Row| {
            let short = row.fields.len() != count || (row.width() < width && !typical.starts_with_text());
            let heading = row.starts_with_text() && (short || names_time(&String::from_utf8_lossy(row.fields[0])));
            row.has_numbers() && !heading && !row.is_numbering()
        };
        let preamble = rows.iter().position(is_data).ok_or((None, none.into()))?;
        let above = Vec::from_iter(rows[..preamble].iter().map(|row| (row, row.names(separator))));
        let is_unit = |name: &String| name.is_empty() || name.starts_with(['[', '(']);
        let headers = above.iter().filter(|(_, names)| (width..=count).contains(&names.len()));
        // Of several, a title comes before the header and units after it; only the header names the time.
        let header = headers
            .filter(|(_, names)| !names.iter().all(is_unit))
            .max_by_key(|(row, names)| (!row.commented, names.iter().any(|name| names_time(name))));
        if let Some((row, names)) = header {
            return Ok(Self { separator, preamble, names: names[..width].into(), commented: row.commented });
        }
        if let Some((row, names)) = above.iter().rfind(|(row, names)| !row.commented && !names.is_empty()) {
            // Decimal commas between commas split each number in two.
            let halves = separator == b',' && width == 2 && numeric.iter().all(|row| !lines[row.place].contains(&b'.'));
            let one_word = !names[0].contains(' ');
            if (separator != b' ' && row.filled().count() > 1 && !row.has_numbers()) || (halves && one_word) {
                let reason = format!(
                    "the header has {} name(s), but the rows have {width} columns; if it is a title, start it with #, \
                     and if the numbers have decimal commas, separate them by semicolons",
                    names.len()
                );
                return Err((Some(row.place), reason));
            }
        }
        Ok(Self { separator, preamble, names: vec![String::new(); width], commented: false })
    }
}
