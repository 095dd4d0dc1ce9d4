//! Land masks, gaps and the values that stand for them.

use std::f64::consts::TAU;

use darboux::{dmd::Dmd, io};

use super::{darboux, load, number};
use crate::{files::writers::*, support::*};

const LAND: [usize; 3] = [0, 7, 23];

/// Snapshots of a wave on a 4 × 6 grid, with `land` at the points of `LAND`.
fn sea(snapshots: std::ops::Range<usize>, land: f64) -> Vec<f64> {
    let at = |t: usize, i: usize| if LAND.contains(&i) { land } else { (0.7 * i as f64 - TAU * t as f64 / 20.0).sin() };
    snapshots.flat_map(|t| (0..24).map(move |i| at(t, i))).collect()
}

#[test]
fn land_is_left_out_and_comes_back_as_nan() -> Result {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    io::write_npy(folder.join("w.npy"), &[4, 6], &sea(0..1, f64::NAN).iter().map(|x| 2.0 + x).collect::<Vec<_>>())?;
    for (land, option) in [(f64::NAN, ""), (1e20, " --fill-value 1e20"), (-999.0, " --fill-value -999")] {
        io::write_npy(folder.join("u.npy"), &[30, 4, 6], &sea(0..30, land))?;
        let fit = darboux(folder, &format!("dmd u.npy --time-axis 0 --weights w.npy --out fit{option}"))?;
        assert!(fit["features"] == 21 && (number(&fit["frequencies"][0]) - 0.05).abs() < 1e-13);
        darboux(folder, &format!("svd u.npy --time-axis 0 --out svd{option}"))?;
        for modes in ["fit/modes.npy", "svd/modes.npy"] {
            let (modes, _) = io::DataFile::open(folder.join(modes))?.read_parts::<f64>(0)?;
            assert_eq!(modes.shape(), [2, 4, 6]);
            assert!(modes.iter().enumerate().all(|(i, x)| x.is_nan() == LAND.contains(&(i % 24))));
        }
        for (input, first) in [(String::new(), 30), (format!(" u.npy --range :7{option}"), 7)] {
            darboux(folder, &format!("forecast fit/model.safetensors{input} --steps 3 --out next.npy"))?;
            let (shape, found) = load(&folder.join("next.npy"))?;
            let agrees = |(a, b): (&f64, f64)| (a - b).abs() < 1e-12 || (a.is_nan() && b.is_nan());
            assert!(shape == [3, 4, 6] && found.as_slice().iter().zip(sea(first..first + 3, f64::NAN)).all(agrees));
        }
        assert_refused!(darboux(folder, &format!("autoencoder u.npy{option}")), "Some(2)", "lacks 3 of its 24");
    }
    io::write_npy(folder.join("v.npy"), &[30, 4, 6], &sea(0..30, 0.0))?;
    assert_refused!(
        darboux(folder, "forecast fit/model.safetensors v.npy --steps 1 --out x.npy"),
        "the model",
        "[0, 0]"
    );
    assert_refused!(darboux(folder, "svd u.npy v.npy --runs --time-axis 0 --fill-value -999"), "the first run");

    let path = folder.join("fit/model.safetensors");
    let mut bytes = std::fs::read(&path)?;
    let place = bytes.windows(8).position(|list| list == b"[0,7,23]").ok_or("no mask")?;
    bytes[place + 6] = b'4';
    std::fs::write(&path, bytes)?;
    assert_refused!(Dmd::<f64>::load(&path), "do not fit together");
    Ok(())
}

#[test]
fn sentinels_and_scattered_gaps_are_refused() -> Result {
    let file = |values: &[f64]| npy("'<f8'", false, "30, 4, 6", &doubles(values));
    for (land, shown) in [(1e20, "1e20"), (1e20f32.into(), "1e20"), (-9999.0, "-9.999e3"), (-1.234e15, "-1.234e15")] {
        let (file, option) = (file(&sea(0..30, land)), format!("--fill-value {shown}"));
        assert_refused!(read(&file, "--time-axis 0"), "90 place", &option);
        assert_eq!(read(&file, &format!("--time-axis 0 {option}"))?.mask().left_out(), LAND);
        assert_eq!(read(&file, "--time-axis 0 --fill-value nan")?.view().nrows(), 24);
    }
    // Large values are no sentinels where the others are large too.
    let dense = Vec::from_iter(sea(0..30, 1.0).iter().map(|x| 1e20 * x));
    assert_eq!(values(&read(file(&dense), "--time-axis 0")?), dense);

    let mut gaps = sea(0..30, f64::NAN);
    (gaps[5 * 24 + 8], gaps[9 * 24 + 1]) = (f64::NAN, f64::INFINITY);
    assert_refused!(read(file(&gaps), "--time-axis 0 --range 3:"), "2 NaN", "[5, 1, 2]");
    assert_refused!(read(file(&[f64::NAN; 720]), "--time-axis 0"), "not missing is 0");
    Ok(())
}
