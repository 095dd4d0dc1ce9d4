//! What a file says of its arrays, and which of them are meant.

use super::array::size_of_shape;

/// The names that a vector of times goes by, in any letter case, beside those of [`names_time`].
const CLOCK_NAMES: [&str; 6] = ["ts", "tt", "times", "seconds", "hours", "days"];

/// An array in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name; that of the file, for a file with one unnamed array. The first cell of the cell array `Y`
    /// is `Y/0`.
    pub name: String,
    /// Its shape, as NumPy shows it or, in a MAT file, as MATLAB does.
    pub shape: Vec<usize>,
    /// The stored type, in words.
    pub kind: String,
    /// Whether it holds numbers that can be read.
    pub real: bool,
    /// For a cell, its index and the number of cells in its array.
    pub(super) cell: Option<[usize; 2]>,
}

/// Whether this is `t` or `time` in any letter case, perhaps with a unit: `t [s]`, `Time (ms)`, `time_s`.
pub(super) fn names_time(name: &str) -> bool {
    let name = name.to_lowercase();
    matches!(name.split(['[', '(', '/']).next().map(str::trim), Some("t" | "time")) || name.starts_with("time_")
}

impl Variable {
    pub(super) const CELLS: &str = "a cell array";
    pub(super) const STRUCT: &str = "a struct";
    pub(super) const SPARSE: &str = "a sparse matrix";

    pub(super) fn new(name: &str, shape: &[usize], kind: impl ToString, real: bool) -> Self {
        Self { name: name.into(), shape: shape.into(), kind: kind.to_string(), real, cell: None }
    }

    /// The same array as cell `index` of `array`.
    pub(super) fn within(self, array: &Self, index: usize) -> Self {
        Self { name: format!("{}/{index}", array.name), cell: Some([index, size_of_shape(&array.shape)]), ..self }
    }

    pub(super) fn is_vector(&self) -> bool {
        self.shape.iter().filter(|&&side| side != 1).count() <= 1
    }

    /// Whether it is a vector of times, or a cell array of such.
    pub(super) fn is_time(&self) -> bool {
        let name = self.name.rsplit('/').nth(usize::from(self.cell.is_some())).unwrap_or_default();
        self.is_vector() && (names_time(name) || CLOCK_NAMES.contains(&name.to_lowercase().as_str()))
    }

    /// How to save it so that it can be read.
    pub(super) fn remedy(&self) -> String {
        let name = &self.name;
        match self.kind.as_str() {
            Self::STRUCT => format!("save its fields as variables, with save('new.mat', '-struct', '{name}')"),
            Self::SPARSE => format!("save full({name})"),
            Self::CELLS if self.cell.is_none() => format!("name one cell, as in --var {name}/0"),
            _ => "save it as a plain array of float64".into(),
        }
    }
}

/// The indices of the cells of variable `index`, which follow it.
pub(super) fn cells(variables: &[Variable], index: usize) -> std::ops::Range<usize> {
    let following = variables[index + 1..].iter().take_while(|cell| cell.cell.is_some());
    index + 1..index + 1 + if variables[index].cell.is_none() { following.count() } else { 0 }
}

/// The one array that can be meant: vectors beside it are coordinates, and a time vector is no data.
pub(super) fn only_candidate(variables: &[Variable]) -> Option<usize> {
    let filters: [fn(&Variable) -> bool; 4] = [
        |v| v.real && !v.is_vector() && !v.shape.contains(&0),
        |v| !v.real && !v.is_vector() && v.kind != "text",
        |v| v.real && !v.is_time() && size_of_shape(&v.shape) > 1,
        |v| !v.is_time(),
    ];
    let whole = Vec::from_iter((0..variables.len()).filter(|&i| variables[i].cell.is_none()));
    // A cell array is judged by its cells.
    let judged = |i: usize| if cells(variables, i).is_empty() { i..i + 1 } else { cells(variables, i) };
    let groups = filters.map(|fits| Vec::from_iter(whole.iter().filter(|&&i| variables[judged(i)].iter().any(fits))));
    match groups.iter().find(|group| !group.is_empty()).unwrap_or(&Vec::from_iter(&whole))[..] {
        [&index] => Some(index),
        _ => None,
    }
}

/// The time vectors that can belong to the arrays `data`, the nearest by path first. That of a cell is the
/// same cell of another array.
pub(super) fn clocks(variables: &[Variable], data: &[usize]) -> Vec<usize> {
    let first = &variables[data[0]];
    let belongs =
        |clock: &Variable| (clock.cell.is_none() || clock.cell == first.cell) && clock.real && clock.is_time();
    let mut clocks = Vec::from_iter((0..variables.len()).filter(|&i| belongs(&variables[i]) && !data.contains(&i)));
    clocks.sort_by_key(|&i| {
        let Variable { name, cell, .. } = &variables[i];
        let shared = name.split('/').zip(first.name.split('/')).take_while(|(a, b)| a == b).count();
        (cell.is_none(), std::cmp::Reverse(shared), name.matches('/').count())
    });
    clocks
}

/// Names and shapes, for a message.
pub(super) fn listing<'a>(variables: impl IntoIterator<Item = &'a Variable>) -> String {
    shortened(variables.into_iter().filter(|variable| variable.cell.is_none()).map(|variable| {
        let kind = if variable.real { String::new() } else { format!(" ({})", variable.kind) };
        format!("{:?} {:?}{kind}", variable.name, variable.shape)
    }))
}

/// The first entries of a list, for a message.
pub(super) fn shortened(mut entries: impl Iterator<Item = String>) -> String {
    let shown = Vec::from_iter(entries.by_ref().take(20)).join(", ");
    match entries.count() {
        0 if shown.is_empty() => "nothing".into(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
