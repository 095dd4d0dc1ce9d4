//! Pipelines, and the properties of their stages.

use darboux::{Matrix, Real, faer::MatRef, seeded, transform::*};
use proptest::sample::select;

use crate::{manifolds::sphere, support::*};

in_both_precisions!(
    invertible_stages_decode_what_they_encode,
    a_saved_pipeline_does_the_same,
    stages_of_your_own_join_a_pipeline,
    scalers_do_not_depend_on_units,
    bad_pipelines_are_refused,
);

fn invertible() -> Vec<Step> {
    vec![
        Svd { center: true, energy: Some(1.0), rank: None, optimal: false }.into(),
        Step::Scaler { mode: Scaling::Std },
        Step::Scaler { mode: Scaling::Symmetric },
        Step::AddOne {},
        Step::Delay { delays: 2 },
        Step::Polynomial { terms: 3 },
        Step::Fourier { harmonics: 2 },
        Step::Polar { terms: 3, harmonics: 1 },
    ]
}

fn kernel_stages() -> Vec<Step> {
    let map = |kernel| DiffusionMap { kernel: Some(kernel), neighbours: Some(20), ..DiffusionMap::new(4) }.into();
    vec![
        map(Kernel::Full),
        map(Kernel::Knn),
        map(Kernel::Variable),
        Isomap { dimensions: 3, ..Isomap::default() }.into(),
    ]
}

fn invertible_stages_decode_what_they_encode<T: Real>() -> Result {
    property(
        60,
        (select(invertible()), select(invertible()[..5].to_vec()), 8..40usize),
        |(first, second, rows), rng| {
            let runs = [rows, 9].map(|rows| {
                Matrix::from_fn(rows, 2, |_, _| T::of(darboux::rand::RngExt::random_range(rng, -2.0..2.0)))
            });
            let (pipeline, encoded) = Pipeline::fit(&[first, second], &runs.each_ref().map(Matrix::view))?;
            for (run, z) in runs.iter().zip(&encoded) {
                assert_eps!(relative(&pipeline.encode(run.view(), ..)?, z), 200);
                assert_eps!(relative(&pipeline.decode(z.view(), ..)?, run), 500);
            }
            Ok(())
        },
    )
}

#[test]
fn modes_match_finite_differences() -> Result {
    let slopes = |point: &[f64], f: &dyn Fn(MatRef<f64>) -> darboux::Result<Matrix<f64>>| -> Result<Matrix<f64>> {
        let at = |i: usize, step: f64| {
            f(Matrix::from_fn(3, point.len(), |_, j| point[j] + step * f64::from(i == j)).view())
                .map(|rows| rows.row(0))
        };
        let pairs = (0..point.len()).map(|i| Ok([at(i, 1e-6)?, at(i, -1e-6)?])).collect::<Result<Vec<_>>>()?;
        Ok(Matrix::from_fn(point.len(), pairs[0][0].len(), |i, j| (pairs[i][0][j] - pairs[i][1][j]) / 2e-6))
    };
    let linear = DiffusionMap { inverse: Inverse::PseudoInverse { rcond: None }, ..DiffusionMap::new(3) };
    for (index, step) in invertible().into_iter().chain([linear.into()]).chain(kernel_stages()).enumerate() {
        let data = sphere::<f64>(if index < 8 { 1 } else { 2 }, 300, &mut seeded(1));
        let (train, x) = (data.view().subrows(1, 299), data.row(0));
        let pipeline = Pipeline::fit(&[Step::Scaler { mode: Scaling::Std }, step.clone()], &[train])?.0;
        let forward = pipeline.forward_modes(&x, .., Derivative::Exact)?;
        assert!(relative(&forward.t().into(), &slopes(&x, &|x| pipeline.encode(x, ..))?) < 1e-7, "{step:?}");
        let z = pipeline.encode(data.view().subrows(0, 3), ..)?.row(0);
        // The modes of GMLS ignore how its tangents move, and so are only near its derivative.
        let tolerance = if index > 8 { 0.1 } else { 1e-7 };
        assert!(
            relative(&pipeline.backward_modes(&z, ..)?, &slopes(&z, &|z| pipeline.decode(z, ..))?) < tolerance,
            "{step:?}"
        );
    }
    Ok(())
}

fn a_saved_pipeline_does_the_same<T: Real>() -> Result {
    let (data, folder) = (sphere::<T>(2, 150, &mut seeded(0)), tempfile::tempdir()?);
    let path = folder.path().join("model");
    for steps in kernel_stages()
        .into_iter()
        .map(|step| [&invertible()[..2], &[step, Step::Polynomial { terms: 2 }], &invertible()[3..5]].concat())
    {
        let pipeline = Pipeline::fit(&steps, &[data.view()])?.0;
        pipeline.save(&path)?;
        let (loaded, z) = (Pipeline::<T>::load(&path)?, pipeline.encode(data.view(), ..)?);
        assert_eq!(loaded.encode(data.view(), ..)?, z);
        assert_eq!(loaded.decode(z.view(), ..)?, pipeline.decode(z.view(), ..)?);
    }
    Ok(())
}

/// `z = exp x`, with nothing but its two maps.
struct Exponential(usize);

impl<T: Real> Stage<T> for Exponential {
    fn dims(&self) -> [usize; 2] {
        [self.0; 2]
    }
    fn encode(&self, x: MatRef<T>) -> darboux::Result<Matrix<T>> {
        Ok(Matrix::from_fn(x.nrows(), self.0, |i, j| x[(i, j)].exp()))
    }
    fn decode(&self, z: MatRef<T>) -> darboux::Result<Matrix<T>> {
        Ok(Matrix::from_fn(z.nrows(), self.0, |i, j| z[(i, j)].ln()))
    }
}

impl<T: Real> Transform<T> for Exponential {
    fn fit(&self, runs: &[MatRef<T>]) -> darboux::Result<Fitted<T>> {
        Fitted::new(Self(runs[0].ncols()), runs)
    }
}

fn stages_of_your_own_join_a_pipeline<T: Real>() -> Result {
    let data = sphere::<T>(1, 50, &mut seeded(0));
    let lift = FunctionLift::new(|x: &[T]| vec![x[0] + x[1], x[0] - x[1], x[0] * x[1]]);
    let (pipeline, encoded) = Pipeline::fit_any(&[&Exponential(0), &lift, &Step::AddOne {}], &[data.view()])?;
    assert_eps!(relative(&pipeline.decode(encoded[0].view(), ..)?, &data), 200);
    let (forward, backward) = (
        pipeline.forward_modes(&data.row(0), .., Derivative::Exact)?,
        pipeline.backward_modes(&encoded[0].row(0), ..)?,
    );
    assert!(
        relative(&Matrix::of_product(backward.t(), forward.view()), &Matrix::identity(2, 2))
            < 100.0 * T::EPS.powf(2.0 / 3.0)
    );
    assert_refused!(pipeline.save(tempfile::tempdir()?.path().join("model")), "stage 0", "not built in");
    Ok(())
}

fn scalers_do_not_depend_on_units<T: Real>() -> Result {
    for mode in [Scaling::Unit, Scaling::Symmetric, Scaling::Std] {
        let [plain, tiny] = [1.0, 1e-25].map(|unit| {
            let x = Matrix::from_fn(9, 2, |i, j| {
                T::of(unit * if j == 0 { i as f64 } else { 0.3 * (1.0 + T::EPS * (i % 2) as f64) })
            });
            Pipeline::fit(&[Step::Scaler { mode }], &[x.view()]).map(|mut fit| fit.1.remove(0))
        });
        assert_eps!(relative(&tiny?, &plain?), 10);
    }
    Ok(())
}

fn bad_pipelines_are_refused<T: Real>() -> Result {
    let mut data = sphere::<T>(2, 5, &mut seeded(0));
    let fit = |step: Step, data: &Matrix<T>| Pipeline::fit(&[step], &[data.view()]).map(|fit| fit.0);
    assert_refused!(fit(DiffusionMap::new(6).into(), &data), "coordinates is 6", "at most 5");
    assert_refused!(
        fit(DiffusionMap { neighbours: Some(15), ..DiffusionMap::new(2) }.into(), &data),
        "neighbours is 15",
        "at most 5"
    );
    assert_refused!(fit(Step::Delay { delays: 5 }, &data), "is 5", "at least 6");
    assert_refused!(fit(Step::Polynomial { terms: 200 }, &data), "8000000");
    assert_refused!(fit(Step::Polar { terms: 2, harmonics: 1 }, &data), "is 3", "be 2");
    assert_refused!(
        fit(Svd { rank: Some(2), energy: Some(0.5), center: false, optimal: false }.into(), &data),
        "not both"
    );
    assert_refused!(fit(DiffusionMap::new(2).into(), &Matrix::zeros(9, 2)), "distinct samples is 1");
    let full = DiffusionMap { kernel: Some(Kernel::Full), ..DiffusionMap::new(2) };
    assert_refused!(fit(full.into(), &Matrix::zeros(1_000_000, 1)), "1000000", "full kernel");
    let pipeline = fit(Svd { rank: Some(-1), ..Svd::default() }.into(), &data)?;
    assert_eq!(pipeline.dims(), [3, 2]);
    assert_refused!(pipeline.encode(data.view(), 1..2), "1 stages");
    assert_refused!(pipeline.decode(data.view(), ..), "is 3", "be 2");
    data[(3, 1)] = T::nan();
    assert_refused!(pipeline.encode(data.view(), ..), "NaN", "[3, 1]");
    for step in invertible()[..7].iter().cloned().chain(kernel_stages()) {
        assert_refused!(fit(step, &data), "NaN", "[3, 1]");
    }
    Ok(())
}

#[test]
fn toml_as_people_save_it_gives_the_same_steps() -> Result {
    let folder = tempfile::tempdir()?;
    let read = |text: &str| {
        std::fs::write(folder.path().join("p.toml"), text).expect("a temporary file");
        Step::from_toml(folder.path().join("p.toml"))
    };
    let clean = "[[stage]]\ntype = \"svd\"\ncenter = true\nenergy = 0.9999\n\n[[stage]]\ntype = \"diffusion-map\"\ndimensions = 3\nalpha = 1.0\n\
                 kernel = \"full\"\nneighbours = 15\ninverse = { type = \"gmls\", degree = 3, manifold_dimension = 1 }\n";
    let respelt =
        clean.replace("neighbours", "neighbors").replace("1.0", "1").replace("0.9999", "9.999e-1").replace('"', "'");
    for text in
        [clean.into(), format!("\u{feff}# Title\r\n{}", clean.replace('\n', "\r\n")), clean.to_uppercase(), respelt]
    {
        assert_eq!(read(&text)?, reproduction::manifold::steps());
    }
    assert_refused!(read(&clean.replace("alpha", "alfa")), "alfa", "alpha");
    assert_refused!(read(&clean.replace("0.9999", "0,9999")), "line 4");
    Ok(())
}
