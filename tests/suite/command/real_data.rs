//! What numpy finds in other people's files.

use darboux::io::DataFile;

use super::{darboux, number};
use crate::{files::writers::*, support::*};

const CYLINDER: &str = "cylinder_pod_re100.mat --var alpha --time-axis 0 --range 15499::10 --dt 0.02";
const SEA: &str = "sst_tropics_monthly.npz --fill-value 1e20";

#[test]
fn real_data_have_the_listed_singular_values() -> Result {
    let Some(folder) = external("real") else { return Ok(()) };
    for (input, expected) in [
        (CYLINDER, &[1299.3267, 1278.5653, 466.85543, 463.90497, 365.76589, 358.01091, 146.11457, 145.00341][..]),
        ("cavity_limit_cycle.mat --time-axis 1", &[21.44159, 0.18798238, 0.18118372, 0.02160882]),
        ("piv_jet.npz --var u --var v --time-axis 0", &[1310.5932, 142.35148, 113.40567, 108.72048]),
        (SEA, &[167197.68, 369.92502, 242.37494, 135.38087]),
        ("daymet_tmax_2015.npz --time-axis 1", &[30014.579, 6257.5324, 4151.729, 2679.4556]),
        ("pic_beam_plasma.npz --var electron", &[1.0082305e16, 1.6135932e15, 1.5923209e15]),
        ("double_pendulum.mat --var Y_id/0", &[384.48023, 237.2796, 188.08879, 42.501583]),
        ("md_dimer.npy --time-axis 0", &[35.28692, 15.393975, 14.918714]),
        ("kuramoto_sivashinsky.mat", &[347.14095, 208.08431, 187.55938, 174.26974]),
        ("burgers.mat", &[30.584584, 12.996019, 6.663946, 3.6098494]),
        ("heat_90.npy --time-axis 1", &[21.360532, 8.9856811, 0.12500745, 0.061137696]),
    ] {
        for precision in ["f32", "f64"] {
            let fit = darboux(&folder, &format!("svd {input} --rank {} --precision {precision}", expected.len()))?;
            for (j, sigma) in expected.iter().enumerate() {
                let scale = if precision == "f32" { expected[0] } else { *sigma };
                assert!((number(&fit["singular_values"][j]) - sigma).abs() < 1e-7 * scale, "{input}: {fit}");
            }
        }
    }
    Ok(())
}

#[test]
fn real_data_have_the_listed_frequencies() -> Result {
    let Some(folder) = external("real") else { return Ok(()) };
    for (input, expected, rounding) in [
        (format!("{CYLINDER} --rank 8"), &[0.165399, 0.330788, 0.496315, 0.661648][..], 5e-7),
        ("cavity_limit_cycle.mat --time-axis 1 --rank 7".into(), &[0.47941], 5e-6),
        (format!("{SEA} --dt 1 --rank 8"), &[0.080257], 5e-7),
    ] {
        let fit = darboux(&folder, &format!("dmd {input}"))?;
        let found = Vec::from_iter(fit["frequencies"].as_array().into_iter().flatten().map(number));
        assert!(expected.iter().all(|f| found.iter().any(|g| (f - g).abs() < rounding)), "{input}: {found:?}");
    }
    assert_refused!(darboux(&folder, "svd sst_tropics_monthly.npz"), "Some(2)", "--fill-value 1e20");
    assert_refused!(darboux(&folder, &format!("dmd {SEA}")), "Some(2)", "not evenly spaced");
    assert_eq!(darboux(&folder, &format!("svd {SEA}"))?["features"], 5721);
    let fit = darboux(&folder, "dmd double_pendulum.mat --var Y_id")?;
    assert!(fit["snapshots"] == 26 * 2667 && (number(&fit["dt"]) - 0.001).abs() < 1e-12);
    Ok(())
}

#[test]
fn real_data_have_the_other_listed_facts() -> Result {
    let Some(folder) = external("real") else { return Ok(()) };
    let series = |file: &str, options: &str| input(options).read::<f64>(folder.join(file));
    let sums =
        |file, options| -> Result<_> { Ok(Vec::from_iter(series(file, options)?.view().col_iter().map(|x| x.sum()))) };
    assert!((sums("piv_jet_frame1.dat", "--columns U[m/s]")?.iter().sum::<f64>() - 3856.2505139).abs() < 1e-7);
    assert!((sums("openfoam_frame.csv", "--columns U:0")?.iter().sum::<f64>() - 27905.53531983).abs() < 1e-7);
    assert_eq!(series("piv_jet_frame1.dat", "")?.view().shape(), (4, 6840));
    assert_eq!(series("openfoam_frame.csv", "")?.view().shape(), (10, 7219));
    assert!(
        sums("pic_beam_plasma.npz", "--var electron")?.iter().all(|sum| (sum / 5.5151975753e16 - 1.0).abs() < 1e-10)
    );
    let days = sums("daymet_tmax_2015.npz", "--time-axis 1")?;
    assert!(days.iter().all(|&day| day <= days[211]));
    assert_eq!(DataFile::open(folder.join("double_pendulum.mat"))?.read::<f64>("dt")?[[0, 0]], 0.001);
    let atoms = values(&series("md_dimer.npy", "--time-axis 0")?);
    let bonds = || atoms.chunks(6).map(|x| (0..3).map(|i| (x[i] - x[i + 3]).powi(2)).sum::<f64>().sqrt());
    assert!(
        (bonds().fold(9.0, f64::min) - 1.19274).abs() < 5e-6 && (bonds().fold(0.0, f64::max) - 3.95183).abs() < 5e-6
    );

    let energy = series("vlasov_two_stream_energy.csv", "")?;
    assert_refused!(energy.step(), "row 1 is 0");
    let points = Vec::from_iter(energy.times.iter().zip(values(&energy)).filter(|(t, _)| 20.0 < **t && **t < 35.0));
    let mean = points.iter().map(|(t, _)| *t).sum::<f64>() / points.len() as f64;
    let [rise, run] =
        points.iter().fold([0.0; 2], |[a, b], (t, e)| [a + (*t - mean) * e.ln(), b + (*t - mean).powi(2)]);
    assert!((rise / run - 0.640353).abs() < 5e-7);
    Ok(())
}
