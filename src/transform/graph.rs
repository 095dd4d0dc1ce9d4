//! The graph of nearest neighbours.

use rayon::prelude::*;

use crate::{
    Error, Result,
    linalg::{Neighbours, Symmetric},
};

/// The squared lengths of the links from each point to its `count` nearest, itself included, and back.
/// A link that only one of its ends has chosen is marked by a negative sign.
pub(super) fn links(neighbours: &Neighbours, count: usize) -> Symmetric {
    let (points, chosen) = (neighbours.queries(), |i: usize| &neighbours.of(i).0[..count]);
    let mutual: Vec<bool> = (0..points * count)
        .into_par_iter()
        .map(|k| chosen(chosen(k / count)[k % count] as usize).contains(&((k / count) as u32)))
        .collect();
    let mut starts = vec![count as u32; points + 1];
    starts[0] = 0;
    (0..points)
        .flat_map(chosen)
        .zip(&mutual)
        .filter(|(_, mutual)| !**mutual)
        .for_each(|(&j, _)| starts[j as usize + 1] += 1);
    (0..points).for_each(|i| starts[i + 1] += starts[i]);
    let (mut rows, mut values) = (vec![0; starts[points] as usize], vec![0.0; starts[points] as usize]);
    let mut free = Vec::from_iter(starts.iter().map(|&start| start as usize + count));
    for (i, mutual) in mutual.chunks(count).enumerate() {
        for (k, ((&j, &square), &mutual)) in
            (starts[i] as usize..).zip(chosen(i).iter().zip(neighbours.of(i).1).zip(mutual))
        {
            (rows[k], values[k]) = (j, if mutual { square } else { -square });
            if !mutual {
                (rows[free[j as usize]], values[free[j as usize]]) = (i as u32, -square);
                free[j as usize] += 1;
            }
        }
    }
    Symmetric::Sparse { starts, rows, values }
}

/// The sizes of the parts that are joined by the entries which `link(row, column, value)` admits, largest first.
pub(super) fn components(graph: &Symmetric, link: impl Fn(usize, usize, f64) -> bool) -> Vec<usize> {
    let (mut seen, mut sizes, mut open) = (vec![false; graph.order()], vec![], vec![]);
    for start in 0..graph.order() {
        if !std::mem::replace(&mut seen[start], true) {
            open.push(start);
            let mut size = 0;
            while let Some(j) = open.pop() {
                size += 1;
                graph.column(j, |i, value| {
                    if !seen[i] && link(i, j, value) {
                        seen[i] = true;
                        open.push(i);
                    }
                });
            }
            sizes.push(size);
        }
    }
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    sizes
}

/// [`Error::Disconnected`] unless these are the sizes of one part.
pub(super) fn require_connected(sizes: &[usize]) -> Result<()> {
    if sizes.len() == 1 {
        Ok(())
    } else {
        Err(Error::Disconnected { components: sizes.len(), largest: sizes[..sizes.len().min(5)].into() })
    }
}
