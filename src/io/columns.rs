//! Which columns of a table are features, and which is the time.

use std::path::Path;

use super::{
    Error, Input, Result,
    array::Array,
    table::{Table, rounded},
    variable::{names_time, shortened},
};
use crate::Real;

/// The label of a column, and its times.
type Clock = (String, Vec<f64>);

/// The column of this name or, failing that, of this index.
fn find(table: &Table, path: &Path, key: &str) -> Result<usize> {
    let (key, columns) = (key.trim(), &table.columns);
    let named = Vec::from_iter((0..columns.len()).filter(|&j| columns[j].name == key));
    if let [first, second, ..] = named[..] {
        let reason = format!("columns {first} and {second} are both named {key:?}; give the index");
        return Err(Error::Unsuited { path: path.into(), reason });
    }
    named.first().copied().or(key.parse().ok().filter(|&j| j < columns.len())).ok_or_else(|| {
        let known = shortened(columns.iter().enumerate().map(|(j, column)| format!("{j} {:?}", column.name)));
        Error::UnknownColumn { path: path.into(), name: key.into(), known }
    })
}

/// Whether values never fall, and nine in ten of their steps are within 10% of the median: times may have been
/// rounded for printing, or have a gap.
fn rises_evenly(values: &[f64]) -> bool {
    let mut steps = Vec::from_iter(values.windows(2).map(|pair| pair[1] - pair[0]));
    if steps.len() < 2 || !values.is_sorted() {
        return false;
    }
    let middle = steps.len() / 2;
    let usual = *steps.select_nth_unstable_by(middle, f64::total_cmp).1;
    let uneven = steps.iter().filter(|step| (*step - usual).abs() > 0.1 * usual).count();
    usual > 0.0 && uneven <= (steps.len() + 5) / 10
}

impl Input {
    fn time_column_of(&self, table: &Table, path: &Path) -> Result<Option<usize>> {
        let doubt = |doubt: String| Err(Error::WhichColumn { path: path.into(), doubt });
        match self.time_column.as_deref() {
            Some("none") => return Ok(None),
            Some(key) => return find(table, path, key).map(Some),
            None => {}
        }
        match Vec::from_iter((0..table.columns.len()).filter(|&j| names_time(&table.columns[j].name)))[..] {
            [] => Ok(None),
            // `T` may as well be a temperature.
            [j] if table.column(j).windows(2).any(|pair| pair[1] < pair[0]) => {
                doubt(format!("{} is named as the time, but its values fall", table.label(j)))
            }
            [j] => Ok(Some(j)),
            [a, b, ..] => doubt(format!("both {} and {} are named as the time", table.label(a), table.label(b))),
        }
    }

    /// The chosen features of the table `name` as rows × columns, and its times if it has any.
    pub(super) fn columns_of<T: Real>(
        &self,
        mut table: Table,
        path: &Path,
        name: &str,
        remarks: &mut Vec<String>,
    ) -> Result<(Array<T>, Option<Clock>)> {
        let (time, width) = (self.time_column_of(&table, path)?, table.columns.len());
        let keys = self.columns.iter().chain(self.variables.iter().filter(|variable| *variable != name));
        let mut chosen = keys.map(|key| find(&table, path, key)).collect::<Result<Vec<_>>>()?;
        if chosen.is_empty() {
            chosen.extend(0..width);
            let told = self.time_column.is_some() || self.time_axis == Some(1);
            if !told && time != Some(0) && width > 1 && rises_evenly(&table.column(0)) {
                if table.columns[0].name.is_empty() || table.commented {
                    let doubt = "the first column rises evenly, so it may be the time, an index or a feature".into();
                    return Err(Error::WhichColumn { path: path.into(), doubt });
                }
                remarks.push(format!("{} rises evenly, and is used as a feature", table.label(0)));
            }
        }
        let mut unused = vec![true; width];
        chosen.retain(|&j| std::mem::take(&mut unused[j]) && Some(j) != time);
        crate::error::require::at_least("the number of columns beside the time", chosen.len(), 1)?;
        chosen.iter().try_for_each(|&j| table.require_numbers(path, j, "choose other columns with --columns"))?;
        if width > 2 && table.columns[0].name.is_empty() && (0..width).all(|j| table.values[j] == j as f64) {
            remarks.push("the first row is 0, 1, 2, …, so if that is a header, skip it with --range 1:".into());
        }
        // With a step given, the times are not needed, and may be dates.
        let clock = time.filter(|_| self.dt.is_none()).map(|j| {
            table.require_numbers(path, j, "give the step with --dt").map(|()| (table.label(j), table.column(j)))
        });
        let (clock, rows) = (clock.transpose()?, table.rows());
        table.keep(&chosen);
        Ok((rounded(table.values, vec![rows, chosen.len()])?, clock))
    }
}
