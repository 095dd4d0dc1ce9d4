//! The transforms against what DyMAD gives for the same inputs.

use darboux::{Matrix, Real, io::DataFile, transform::*};

use crate::support::*;

in_both_precisions!(linear_stages_and_lifts_agree, the_tutorial_pipeline_agrees, the_neighbour_kernel_and_isomap_agree);

struct Reference(DataFile);

impl Reference {
    fn open(name: &str) -> Result<Self> {
        Ok(Self(DataFile::open(format!("{}/tests/fixtures/embedding_{name}.npz", env!("CARGO_MANIFEST_DIR")))?))
    }

    /// A vector becomes one row.
    fn get<T: Real>(&mut self, key: &str) -> Result<Matrix<T>> {
        let array = self.0.read::<T>(key)?;
        let cols = array.shape()[array.ndim() - 1];
        Ok(Matrix::from_rows(array.len() / cols, cols, &Vec::from_iter(array))?)
    }

    fn number(&mut self, key: &str) -> Result<f64> {
        Ok(self.get(key)?[(0, 0)])
    }

    /// Asserts that `ours` is within `tolerance` of the largest entry; in `f32`, within what rounding the inputs allows.
    fn expect<T: Real>(&mut self, key: &str, ours: &Matrix<T>, tolerance: f64) -> Result {
        let theirs = self.get::<f64>(key)?;
        let miss = (ours.cast::<f64>().view() - theirs.view()).norm_max() / theirs.view().norm_max();
        assert!(miss <= tolerance.max(1000.0 * T::EPS), "{key} is off by {miss:e}");
        Ok(())
    }

    /// The sign of each column of `ours` against the reference.
    fn signs<T: Real>(&mut self, key: &str, ours: &Matrix<T>) -> Result<Vec<T>> {
        let theirs = self.get::<T>(key)?;
        Ok((0..ours.cols()).map(|j| T::of(T::dot(ours.col(j), theirs.col(j)).signum())).collect())
    }

    /// Checks a pipeline that ends in a diffusion map, with the reference's `ε` and with its own.
    fn diffusion<T: Real>(&mut self, before: &[Step], map: DiffusionMap) -> Result {
        let (train, test) = (self.get::<T>("x_train")?, self.get::<T>("x_test")?);
        for (epsilon, tolerance) in [(Some(self.number("epsilon")?), 1e-9), (None, 1e-6)] {
            let (pipeline, encoded) =
                Pipeline::fit(&[before, &[DiffusionMap { epsilon, ..map }.into()]].concat(), &[train.view()])?;
            let (embedding, z) =
                (pipeline.find::<Embedding>().ok_or("no embedding")?, pipeline.encode(test.view(), ..)?);
            let (epsilon, signs) = (embedding.epsilon().ok_or("no bandwidth")?, self.signs("z_train", &encoded[0])?);
            let row = |values: Vec<f64>| Matrix::from_row(&values).cast::<T>();
            self.expect("epsilon", &row(vec![epsilon]), tolerance)?;
            self.expect("mu", &row(embedding.eigenvalues()), tolerance)?;
            self.expect(
                "rate",
                &row(embedding.eigenvalues().iter().map(|mu| -mu.ln() / epsilon).collect()),
                tolerance,
            )?;
            self.expect("x_rec", &pipeline.decode(z.view(), ..)?, tolerance)?;
            let at = self.number("mode_index")? as usize;
            let modes = [
                pipeline.forward_modes(&test.row(at), .., Derivative::Gmls)?,
                pipeline.backward_modes(&z.row(at), ..)?,
            ];
            for (key, mut modes) in ["forward", "backward"].into_iter().zip(modes) {
                modes.scale_rows(&signs);
                self.expect(key, &modes, tolerance)?;
            }
            for (key, mut ours) in [
                ("psi", embedding.eigenvectors().ok_or("no vectors")?.cast()),
                ("z_train", encoded[0].clone()),
                ("z_test", z),
            ] {
                ours.combine_row(&signs, |x, sign| x * sign);
                self.expect(key, &ours, tolerance)?;
            }
        }

        let estimate = dimension(train.view(), Estimator::Kernel, Some(self.number("dim_knn")? as usize))?;
        assert_eq!(estimate.dimension as f64, self.number("dim")?);
        let (slopes, pca) =
            ((-20..=5).map(|k| estimate.curve.slope(f64::from(k).exp2())).collect(), local_pca(train.view(), None)?);
        for (key, values, tolerance) in [
            ("dim_raw", vec![estimate.raw], 1e-9),
            ("dim_scale", vec![estimate.curve.peak().0], 1e-6),
            ("dim_dmax2", vec![estimate.curve.largest()], 1e-9),
            ("dim_slope", slopes, 1e-9),
            ("lpca_mean", pca.mean, 1e-9),
            ("lpca_std", pca.deviation, 1e-9),
        ] {
            self.expect(key, &Matrix::from_row(&values).cast::<T>(), tolerance)?;
        }
        Ok(())
    }
}

fn linear_stages_and_lifts_agree<T: Real>() -> Result {
    use Factor::*;
    let mut reference = Reference::open("basic")?;
    let lift = |factors: [Factor; 3]| Step::Lift { factors: factors.into() };
    for (input, key, step) in [
        ("x_scaler", "scaler_unit", Step::Scaler { mode: Scaling::Unit }),
        ("x_scaler", "scaler_sym", Step::Scaler { mode: Scaling::Symmetric }),
        ("x_scaler", "scaler_std", Step::Scaler { mode: Scaling::Std }),
        ("x", "delay2", Step::Delay { delays: 2 }),
        ("x", "poly", lift([Monomials(3), Monomials(2), Monomials(4)])),
        ("x", "mixed", lift([Monomials(3), Fourier(2), Monomials(2)])),
        ("x", "polar", lift([Radius { with: 1, terms: 3 }, Angle { with: 0, harmonics: 2 }, Monomials(2)])),
    ] {
        let x = reference.get::<T>(input)?;
        let (pipeline, encoded) = Pipeline::fit(&[step], &[x.view()])?;
        reference.expect(key, &encoded[0], 0.0)?;
        if ["poly", "mixed"].contains(&key) {
            reference.expect(
                &format!("{key}_forward"),
                &pipeline.forward_modes(&x.row(0), .., Derivative::Exact)?,
                0.0,
            )?;
        }
    }
    let x = reference.get::<T>("x_svd")?;
    for (&fraction, short) in
        reference.get::<f64>("fractions")?.as_slice().iter().zip(reference.get::<f64>("rank_upstream")?.as_slice())
    {
        // DyMAD keeps one direction less than the fraction needs.
        let pipeline = Pipeline::fit(
            &[Svd { center: true, energy: Some(fraction), rank: None, optimal: false }.into()],
            &[x.view()],
        )?
        .0;
        assert_eq!(pipeline.dims()[1] as f64, short + 1.0);
    }
    let centred = darboux::snapshots::Snapshots::time_in_rows(x.view()).centred();
    let svd = darboux::linalg::TruncatedSvd::<T>::of(&centred, darboux::linalg::Rank::GavishDonoho)?;
    assert_eq!(svd.sigma.len() as f64, reference.number("rank_optimal")?);
    reference.expect("sigma", &Matrix::from_row(&[svd.sigma, svd.rest].concat()).cast::<T>(), 0.0)
}

fn gmls(degree: usize, dimension: usize) -> Inverse {
    Inverse::Gmls { degree: Some(degree), manifold_dimension: Some(dimension) }
}

fn the_tutorial_pipeline_agrees<T: Real>() -> Result {
    let svd = Svd { center: true, rank: Some(13), energy: None, optimal: false };
    Reference::open("wave")?.diffusion::<T>(
        &[svd.into()],
        DiffusionMap { neighbours: Some(15), inverse: gmls(3, 1), ..DiffusionMap::new(3) },
    )
}

fn the_neighbour_kernel_and_isomap_agree<T: Real>() -> Result {
    let mut reference = Reference::open("roll")?;
    let map =
        DiffusionMap { kernel: Some(Kernel::Knn), neighbours: Some(24), inverse: gmls(2, 2), ..DiffusionMap::new(5) };
    reference.diffusion::<T>(&[], map)?;
    let (train, test) = (reference.get::<T>("x_train")?, reference.get::<T>("x_test")?);
    let linear = Pipeline::fit(
        &[DiffusionMap { inverse: Inverse::PseudoInverse { rcond: None }, ..map }.into()],
        &[train.view()],
    )?
    .0;
    reference.expect("x_rec_pinv", &linear.decode(linear.encode(test.view(), ..)?.view(), ..)?, 1e-6)?;
    let (isomap, encoded) = Pipeline::fit(&[Isomap::default().into()], &[train.view()])?;
    let signs = reference.signs("isomap_train", &encoded[0])?;
    for (key, mut ours) in [("isomap_train", encoded[0].clone()), ("isomap_test", isomap.encode(test.view(), ..)?)] {
        ours.combine_row(&signs, |x, sign| x * sign);
        reference.expect(key, &ours, 1e-9)?;
    }
    Ok(())
}
