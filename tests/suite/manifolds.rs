//! Diffusion maps, the intrinsic dimension, and the searches and eigensolvers under them.

use std::f64::consts::TAU;

use darboux::{
    Generator, Matrix, Real,
    linalg::{Cloud, largest_eigenpairs, norm, orthonormalize},
    rand::{RngExt, seq::SliceRandom},
    seeded,
    transform::*,
};

use crate::support::*;

in_both_precisions!(
    the_default_estimator_finds_known_dimensions,
    the_embedding_depends_on_distances_alone,
    a_circle_has_the_rates_of_its_laplacian,
    repeated_samples_count_once,
    separate_parts_are_reported,
    far_points_do_no_harm,
    tails_and_clumps_do_not_take_over,
);

/// Uniform samples of the unit sphere of this dimension.
pub fn sphere<T: Real>(dimension: usize, count: usize, rng: &mut Generator) -> Matrix<T> {
    let mut points = Matrix::<f64>::gaussian(count, dimension + 1, rng);
    points.scale_rows(&Vec::from_iter((0..count).map(|i| norm(&points.row(i)).recip())));
    points.cast()
}

fn roll<T: Real>(count: usize, rng: &mut Generator) -> Matrix<T> {
    let places =
        Vec::from_iter((0..count).map(|_| (0.75 * TAU * rng.random_range(1.0..3.0), rng.random_range(0.0..21.0))));
    Matrix::from_fn(count, 3, |i, j| {
        T::of([places[i].0 * places[i].0.cos(), places[i].1, places[i].0 * places[i].0.sin()][j])
    })
}

fn circle<T: Real>(count: usize, offset: impl Fn(usize) -> f64) -> Matrix<T> {
    Matrix::from_fn(count, 2, |i, j| T::of(offset(i) + (TAU * (i as f64 / count as f64 - j as f64 / 4.0)).cos()))
}

fn embed<T: Real>(data: &Matrix<T>, map: DiffusionMap) -> darboux::Result<(Pipeline<T>, Matrix<T>)> {
    Pipeline::fit(&[map.into()], &[data.view()]).map(|(pipeline, mut encoded)| (pipeline, encoded.remove(0)))
}

fn with(kernel: Kernel, neighbours: usize, dimensions: usize) -> DiffusionMap {
    DiffusionMap { kernel: Some(kernel), neighbours: Some(neighbours), ..DiffusionMap::new(dimensions) }
}

#[test]
fn searches_find_what_sorting_all_distances_finds() -> Result {
    property(40, (1..40usize, 1..400usize, 0.0..1.0), |(dimension, count, part), rng| {
        // On a coarse grid, many distances are equal.
        let mut points = Matrix::<f64>::gaussian(dimension, count, rng);
        points.as_mut_slice().iter_mut().for_each(|x| *x = (2.0 * *x).round());
        let (k, queries) = (1 + (part * part * count as f64) as usize, points.view().subcols(0, count.min(70)).into());
        let found = Cloud::new(points.clone())?.nearest(&queries, k)?;
        for i in 0..found.queries() {
            let square = |j: usize| (points.view().col(j) - queries.view().col(i)).iter().map(|x| x * x).sum::<f64>();
            let (mut all, (indices, squares)) = (Vec::from_iter((0..count).map(square)), found.of(i));
            all.sort_by(f64::total_cmp);
            assert_eq!(squares, &all[..k]);
            assert!(indices.iter().zip(squares).all(|(&j, &found)| square(j as usize) == found));
            assert_eq!(std::collections::BTreeSet::from_iter(indices).len(), k);
        }
        Ok(())
    })
}

#[test]
fn lanczos_finds_repeated_and_close_eigenvalues() -> Result {
    // The second has only three distinct eigenvalues, so that its Krylov space ends early.
    for spectrum in [|i: usize| 1.0 - 1e-3 * (i / 4) as f64, |i: usize| f64::from(i < 2) + f64::from(i < 7)] {
        let diagonal = Vec::from_iter((0..1500).map(spectrum));
        let (values, vectors) =
            largest_eigenpairs(1500, 9, &Matrix::zeros(1500, 0), 1e-10, |block| block.scale_rows(&diagonal))?;
        assert!(Matrix::from_row(&values).distance(&Matrix::from_row(&diagonal[..9])) < 1e-13);
        assert!(darboux::manifold::defect(&vectors) < 1e-13);
    }
    Ok(())
}

fn the_default_estimator_finds_known_dimensions<T: Real>() -> Result {
    let estimate =
        |data: darboux::faer::MatRef<T>| dimension(data, Estimator::default(), None).map(|estimate| estimate.dimension);
    assert_eq!(estimate(wake().cast().t())?, 1);
    assert_eq!(estimate(Matrix::from_fn(2500, 2, |i, j| T::of([i % 50, i / 50][j] as f64)).view())?, 2);
    property(5, 500..3000usize, |count, rng| {
        for dimension in 1..=5 {
            assert_eq!(estimate(sphere(dimension, count.max(1000), rng).view())?, dimension);
        }
        assert_eq!(estimate(roll(count, rng).view())?, 2);
        Ok(())
    })
}

fn the_embedding_depends_on_distances_alone<T: Real>() -> Result {
    let kernels = proptest::sample::select(vec![Kernel::Full, Kernel::Knn, Kernel::Variable]);
    property(9, (kernels, 3..60usize, -25..25i32), |(kernel, features, exponent), rng| {
        let (mut data, mut order) = (sphere::<f64>(2, 300, rng), Vec::from_iter(0..300));
        data.combine_row(&[3.0, 2.0, 1.0], |x, axis| x * axis);
        order.shuffle(rng);
        let turned = Matrix::of_product(data.view(), orthonormalize(&Matrix::gaussian(features, 3, rng)).t());
        let moved = Matrix::from_fn(300, features, |i, j| T::of((turned[(order[i], j)] + 2.0) * 10f64.powi(exponent)));
        let (z, other) = (embed(&data.cast::<T>(), with(kernel, 24, 3))?.1, embed(&moved, with(kernel, 24, 3))?.1);
        assert!(relative(&other, &Matrix::from_fn(300, 3, |i, j| z[(order[i], j)])) < 1e-9f64.max(1000.0 * T::EPS));
        Ok(())
    })
}

fn a_circle_has_the_rates_of_its_laplacian<T: Real>() -> Result {
    // Evenly spaced points have double eigenvalues. The second set is twice as dense on one side.
    let uneven = |i: usize| TAU * i as f64 / 800.0 + 0.3 * (TAU * i as f64 / 800.0).sin();
    let lopsided = Matrix::from_fn(800, 2, |i, j| T::of((uneven(i) - j as f64 * TAU / 4.0).cos()));
    for (data, kernel) in
        [(circle(800, |_| 0.0), Kernel::Knn), (lopsided.clone(), Kernel::Full), (lopsided, Kernel::Variable)]
    {
        let epsilon = Some(if kernel == Kernel::Full { 1e-3 } else { 2e-4 });
        let (pipeline, z) = embed(&data, DiffusionMap { epsilon, ..with(kernel, 64, 5) })?;
        let embedding = pipeline.find::<Embedding>().ok_or("no embedding")?;
        for (mu, expected) in embedding.eigenvalues().iter().zip([0.0, 1.0, 1.0, 4.0, 4.0]) {
            let rate = -mu.ln() / embedding.epsilon().ok_or("no bandwidth")?;
            assert!((rate - expected).abs() <= 0.05 * expected, "{kernel:?}: {rate} for {expected}");
        }
        assert!(relative(&z.cast(), &embedding.eigenvectors().ok_or("no vectors")?) < 1e-3);
    }
    Ok(())
}

fn repeated_samples_count_once<T: Real>() -> Result {
    let wave = |count: usize, step: f64| {
        Matrix::from_fn(count, 40, |t, i| T::of((TAU * (i as f64 / 40.0 - step * t as f64 / 30.0)).sin().exp()))
    };
    let (data, between) = (wave(600, 1.0), wave(50, 0.61));
    for estimator in [Estimator::Growth, Estimator::Kernel] {
        let estimate = dimension(data.view(), estimator, Some(10))?;
        assert_eq!((estimate.dimension, estimate.points), (1, 30));
    }
    for kernel in [Kernel::Full, Kernel::Knn] {
        let (pipeline, z) = embed(&data, DiffusionMap { kernel: Some(kernel), ..DiffusionMap::new(3) })?;
        let twice =
            Pipeline::fit(&[DiffusionMap { kernel: Some(kernel), ..DiffusionMap::new(3) }.into()], &[data.view(); 2])?
                .1;
        assert!(z.rows() == 600 && twice[0] == twice[1]);
        assert!(relative(&pipeline.decode(pipeline.encode(between.view(), ..)?.view(), ..)?, &between) < 0.01);
    }
    Ok(())
}

fn separate_parts_are_reported<T: Real>() -> Result {
    let data = circle::<T>(201, |i| 3.5 * (i % 2) as f64);
    for step in [
        with(Kernel::Knn, 10, 3).into(),
        with(Kernel::Full, 10, 3).into(),
        with(Kernel::Variable, 10, 3).into(),
        Isomap::default().into(),
    ] {
        assert_refused!(Pipeline::fit(&[step], &[data.view()]), "2 components", "[101, 100]");
    }
    Ok(())
}

fn far_points_do_no_harm<T: Real>() -> Result {
    let radii = |z: Matrix<T>| Matrix::from_fn(100, 1, |i, _| z[(i, 1)].hypot(z[(i, 2)]));
    let (pipeline, z) = embed(&circle::<T>(100, |_| 0.0), DiffusionMap::new(3))?;
    assert_eps!(relative(&radii(embed(&circle::<T>(100, |_| 1000.0), DiffusionMap::new(3))?.1), &radii(z)), 4000);
    for distance in [1e3, 1e30] {
        let z = pipeline.encode(Matrix::from_row(&[T::of(distance), T::zero()]).view(), ..)?;
        assert!((z[(0, 0)].wide() - 1.0).abs() < 1e-6 && z.norm() < 10.0);
    }
    let outlier = circle::<T>(500, |i| if i == 0 { 1e20 } else { 0.0 });
    assert_eq!(dimension(outlier.view(), Estimator::Kernel, Some(10))?.dimension, 1);
    // A cloud of five dimensions takes the solver without a factorisation, and has loose tails.
    let eigenvalues = embed(&Matrix::<T>::gaussian(3500, 5, &mut seeded(0)), DiffusionMap::new(3))?
        .0
        .find()
        .map(Embedding::eigenvalues);
    assert!(eigenvalues.is_some_and(|mu| 0.5 < mu[2] && mu[1] < 1.0 - 1e-4));
    Ok(())
}

fn tails_and_clumps_do_not_take_over<T: Real>() -> Result {
    property(4, 1..3usize, |dimensions, rng| {
        let z = embed(&Matrix::<T>::gaussian(500, dimensions, rng), DiffusionMap::new(3))?.1;
        assert!(T::largest(z.col(1)).wide() < 0.5 * norm(z.col(1)));
        Ok(())
    })?;
    assert_refused!(embed(&circle::<T>(300, |i| if i == 17 { 30.0 } else { 0.0 }), DiffusionMap::new(3)), "sample 17");
    let mut clumps = Matrix::from_fn(600, 2, |t, j| T::of((TAU * (t as f64 / 30.0 - j as f64 / 4.0)).cos()));
    clumps.add_scaled(T::of(1e-4), &Matrix::gaussian(600, 2, &mut seeded(0)));
    let z = embed(&clumps, DiffusionMap { neighbours: Some(15), ..DiffusionMap::new(3) })?.1;
    assert!((0..600).all(|t| (z[(t, 1)].hypot(z[(t, 2)]).wide() - 2f64.sqrt()).abs() < 0.01));
    assert_eq!(dimension(clumps.view(), Estimator::Growth, None)?.components, 30);
    let variable = embed(&circle::<T>(300, |_| 0.0), with(Kernel::Variable, 24, 3))?.0;
    assert!(
        variable
            .encode(Matrix::from_fn(2000, 2, |i, j| T::of((i * j) as f64 / 500.0)).view(), ..)?
            .view()
            .norm_max()
            .wide()
            < 6.0
    );
    Ok(())
}
