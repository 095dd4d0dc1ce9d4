//! The gap metric and the choice of a window.

use std::f64::consts::TAU;

use darboux::{
    Matrix, Real,
    dmd::{GapMap, gap},
    seeded,
    snapshots::Snapshots,
};

use crate::support::*;

in_both_precisions!(
    the_gap_is_the_sine_of_the_largest_angle,
    the_map_equals_the_gaps_of_explicit_windows,
    an_exact_period_ends_the_map,
    the_window_survives_noise_and_is_not_invented,
);

fn map_of<T: Real>(data: &Matrix<T>) -> Result<GapMap> {
    Ok(GapMap::of(&Snapshots::time_in_columns(data.view()))?)
}

fn the_gap_is_the_sine_of_the_largest_angle<T: Real>() -> Result {
    for angle in [0.0, 1e-5, 0.4, TAU / 4.0] {
        let a = Matrix::<T>::identity(3, 2);
        let b = Matrix::from_rows(3, 2, &[1e-9, 7.0, 0.0, angle.cos(), 0.0, angle.sin()])?.cast();
        assert_eps!((gap(a.view(), b.view())? - angle.sin()).abs(), 50);
        assert_eq!(gap(a.view(), b.view().subcols(0, 1))?, 1.0);
    }
    Ok(())
}

fn the_map_equals_the_gaps_of_explicit_windows<T: Real>() -> Result {
    property(20, (1..60usize, 2..24usize), |(m, count), rng| {
        let mut data = Matrix::<T>::gaussian(m, count, rng);
        data.combine_row(&Vec::from_iter((0..count).map(|t| T::of(3f64.powi(t as i32)))), |x, scale| x * scale);
        let (map, window) = (map_of(&data)?, |start, width| data.view().subcols(start, width));
        for (start, width) in (0..count).flat_map(|start| (1..=count).map(move |width| (start, width))) {
            assert_eq!(map.get(start, width).is_some(), start + width < count && width <= m);
            if let Some(found) = map.get(start, width) {
                let distance = map.denominators()[(width - 1, start)];
                assert_eps!((found - gap(window(start, width), window(start + 1, width))?).abs() * distance, 200);
            }
        }
        Ok(())
    })
}

fn an_exact_period_ends_the_map<T: Real>() -> Result {
    let period = Matrix::<T>::gaussian(400, 30, &mut seeded(0));
    for count in [31, 100] {
        let map = map_of(&Matrix::from_fn(400, count, |i, t| period[(i, t % 30)]))?;
        assert_eps!(map.get(0, 30).ok_or("undetermined")?, 10);
        assert!((31..count).all(|width| map.get(0, width).is_none()));
        assert_eq!(map.window().map(|window| window.width), Some(30));
    }
    assert_eq!(map_of(&Matrix::<T>::zeros(5, 4))?.gaps(), [None; 3]);
    Ok(())
}

fn the_window_survives_noise_and_is_not_invented<T: Real>() -> Result {
    let (rng, [m, count]) = (&mut seeded(1), wake().shape());
    for noise in [1e-5, 1e-4, 1e-3, 1e-2, 1e-1] {
        let mut data = wake().clone();
        data.add_scaled(noise, &Matrix::gaussian(m, count, rng));
        let window = map_of(&data.cast::<T>())?.window().ok_or("no window")?;
        assert!((29..=30).contains(&window.width), "{window:?} at noise {noise}");
    }
    property(40, (1..500usize, 2..120usize), |(m, count), rng| {
        assert_eq!(map_of(&Matrix::<T>::gaussian(m, count, rng))?.window(), None);
        Ok(())
    })
}
