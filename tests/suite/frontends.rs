//! Each frontend and its inverse.

use darboux::{
    Matrix, Real,
    manifold::defect,
    nn::{Params, check},
    rand::seq::SliceRandom,
    seeded,
    snapshots::{Factors, Fields, Samples},
    symplectic::*,
};

use crate::support::*;

in_both_precisions!(
    encoding_a_decoded_state_gives_it_back,
    low_rank_equals_grid_in_any_gauge,
    low_rank_inverse_is_the_truncated_svd_of_the_grid_inverse,
    errors_are_those_of_the_reconstruction,
    both_fits_find_the_same_subspaces,
    fit_reproduces_data_of_low_rank,
    coordinates_of_a_known_field,
    relabelling_particles_changes_nothing,
    particle_layers_have_right_derivatives_and_are_symplectic,
    bad_sizes_and_data_are_refused,
);

fn with_equal_bases<T: Real>(mut setup: Setup<T>) -> Result<Setup<T>> {
    for name in ["x", "v"] {
        setup.params.set(&format!("dlra.{name}"), setup.params[&format!("grid.{name}")].clone())?;
    }
    Ok(setup)
}

fn encoding_a_decoded_state_gives_it_back<T: Real>() -> Result {
    property(40, sizes(), |sizes, rng| {
        let Setup { model, params, .. } = Setup::<T>::new(sizes, usize::MAX, rng)?;
        let latent = Matrix::gaussian(sizes.batch, 2 * sizes.latent, rng);
        assert_eps!(relative(&model.encode(Grid, &params, &model.decode(Grid, &params, &latent)?)?, &latent), 200);
        assert_eps!(relative(&model.encode(Dlra, &params, &model.decode(Dlra, &params, &latent)?)?, &latent), 200);
        Ok(())
    })
}

fn low_rank_equals_grid_in_any_gauge<T: Real>() -> Result {
    property(40, sizes(), |sizes, rng| {
        use darboux::faer::linalg::solvers::DenseSolveCore;
        let Setup { model, params, factors, .. } = with_equal_bases(Setup::<T>::new(sizes, 1, rng)?)?;
        let regauged = (0..sizes.batch).map(|b| {
            let [x, s, v] = factors.sample(b).map(|part| Matrix::from(part).cast::<f64>());
            let [g, h] = [1e3, 1e-2].map(|scale| factor(sizes.rank, rng).view() * scale);
            let s = g.full_piv_lu().inverse() * s.view() * h.full_piv_lu().inverse().transpose();
            [x.view() * g, s, v.view() * h].map(|part| Matrix::from(part.as_ref()).cast())
        });
        let (regauged, fields) = (Factors::new(&Vec::from_iter(regauged))?, factors.assemble()?);
        let (expected, size) = (model.coordinates(Grid, &params, &fields)?, flat(&fields).norm());
        for factors in [&factors, &regauged] {
            assert_eps!(model.coordinates(Dlra, &params, factors)?.distance(&expected) / size, 20);
        }
        assert_eps!(darboux::linalg::norm(&factors.distances(&regauged)?) / size, 100);
        Ok(())
    })
}

fn low_rank_inverse_is_the_truncated_svd_of_the_grid_inverse<T: Real>() -> Result {
    property(40, (sizes(), 1..5usize), |(sizes, rank), rng| {
        let full = sizes.modes[0].min(2 * sizes.modes[1]);
        // The cut is made in the metric, so it equals the plain one only without a metric.
        let sizes = Sizes { metric: if rank < full { 0 } else { sizes.metric }, ..sizes };
        let Setup { model, params, .. } = with_equal_bases(Setup::<T>::new(sizes, rank, rng)?)?;
        let z = Matrix::gaussian(sizes.batch, 2 * sizes.modes[0] * sizes.modes[1], rng);
        let factors = model.expand(Dlra, &params, &z)?;
        assert_eq!(factors.rank(), rank.min(full));
        for side in [0, 2] {
            assert_eps!(defect(&factors.sample(0)[side].into()), 20);
        }
        let expected = Factors::truncated(&model.expand(Grid, &params, &z)?, factors.rank())?;
        assert_eps!(relative(&flat(&factors.assemble()?), &flat(&expected.assemble()?)), 200);
        Ok(())
    })
}

fn errors_are_those_of_the_reconstruction<T: Real>() -> Result {
    fn check<T: Real, M: Copy>(setup: &Setup<T>, tag: M, data: &Data<Plasma, M, T>) -> Result
    where
        Plasma: Has<M>,
    {
        let rebuilt = setup.model.translate(tag, tag, &setup.params, data)?;
        let [errors, expected] =
            [setup.model.errors(tag, &setup.params, data)?, data.distances(&rebuilt)?].map(|x| Matrix::from_row(&x));
        assert_eps!(errors.distance(&expected) / darboux::linalg::norm(&data.norms()), 100);
        Ok(())
    }
    property(40, (sizes(), 1..4usize), |(sizes, rank), rng| {
        let setup = Setup::<T>::new(Sizes { grid: [sizes.grid[0] + 1, sizes.grid[1]], ..sizes }, rank, rng)?;
        check(&setup, Grid, &setup.fields)?;
        check(&setup, Dlra, &setup.factors)?;
        check(&setup, Particles, &setup.particles)
    })
}

fn both_fits_find_the_same_subspaces<T: Real>() -> Result {
    property(30, sizes(), |sizes, rng| {
        let Setup { model, mut params, factors, .. } =
            Setup::<T>::new(Sizes { batch: sizes.batch + 3, ..sizes }, 1, rng)?;
        let fields = factors.assemble()?;
        model.fit_frontend(Grid, &mut params, &fields)?;
        model.fit_frontend(Dlra, &mut params, &factors)?;
        // The energy that a subspace captures is well conditioned even where the subspace is not.
        let captured =
            model.coordinates(Dlra, &params, &factors)?.norm() / model.coordinates(Grid, &params, &fields)?.norm();
        assert_eps!((captured - 1.0).abs(), 100);
        Ok(())
    })
}

fn fit_reproduces_data_of_low_rank<T: Real>() -> Result {
    property(40, sizes(), |sizes, rng| {
        let linear = Setup::<T>::new(
            Sizes { core: WeightTied { layers: 0, ambient_layers: 0, ..sizes.core }, ..sizes },
            1,
            rng,
        )?;
        let fields =
            linear.model.decode(Grid, &linear.params, &Matrix::gaussian(sizes.batch, 2 * sizes.latent, rng))?;
        let [nx, nv] = sizes.grid;
        let mut grid = GridFrontend::new(nx, nv, sizes.modes[0], sizes.modes[1])?;
        if let Some([rx, rv]) = &linear.metric {
            grid = grid.with_metric(rx, rv)?;
        }
        let full = sizes.modes[0] * sizes.modes[1];
        let mut cores = vec![Core::weight_tied(full, sizes.latent, sizes.core)?];
        cores.extend(Core::untied(full, sizes.latent, Untied { encoder: sizes.core, decoder: sizes.core }));
        for core in cores {
            let model = MultiModal::new(Single(grid.clone()), core)?;
            let mut params = model.init(rng)?;
            model.fit_subspaces(Only, &mut params, &fields)?;
            assert_eps!(params.orthonormality() * T::EPS, 10);
            assert_eps!(darboux::linalg::norm(&model.errors(Only, &params, &fields)?) / flat(&fields).norm(), 200);
        }
        Ok(())
    })
}

fn coordinates_of_a_known_field<T: Real>() -> Result {
    let model = MultiModal::<T, _>::new(Single(GridFrontend::new(2, 4, 2, 2)?), Core::psd(4, 1)?)?;
    let mut params = model.init(&mut seeded(0))?;
    params.set("frontend.x", Matrix::identity(2, 2))?;
    params.set("frontend.v", Matrix::identity(2, 2))?;
    let numbers = |values: &[f64]| Vec::from_iter(values.iter().map(|x| T::of(x / 2f64.sqrt())));
    let field = Fields::new([1, 2, 4], [1.0, 2.0, 4.0, 8.0, 3.0, 5.0, 7.0, 13.0].map(T::of).into())?;
    let expected = Matrix::from_row(&numbers(&[9.0, 16.0, 6.0, 12.0, -7.0, -10.0, -2.0, -2.0]));
    assert_eps!(relative(&model.coordinates(Only, &params, &field)?, &expected), 2);
    let [even, odd] =
        [[9.0, 6.0, 16.0, 12.0], [-7.0, -2.0, -10.0, -2.0]].map(|part| Fields::new([1, 2, 2], numbers(&part)));
    assert_eps!(relative(&flat(&Fields::from_parity(&even?, &odd?)?), &flat(&field)), 2);
    Ok(())
}

fn relabelling_particles_changes_nothing<T: Real>() -> Result {
    property(40, (2..12usize, 1..4usize, 0..12usize, 1..9usize), |(m, d, slots, batch), rng| {
        let slots = 1 + slots % m;
        let model = MultiModal::<T, _>::new(Single(ParticleFrontend::new(m, d, slots)?), Core::psd(d * slots, 1)?)?;
        let (params, x) = (model.init(rng)?, Matrix::gaussian(batch, 2 * d * m, rng));
        let mut labels = Vec::from_iter(0..m);
        labels.shuffle(rng);
        let relabelled =
            Matrix::from_fn(batch, 2 * d * m, |b, j| x[(b, j / (d * m) * d * m + labels[j / d % m] * d + j % d)]);
        let z = model.coordinates(Only, &params, &x)?;
        assert_eq!(model.coordinates(Only, &params, &relabelled)?, z);
        // The first slot is the centre of mass, and the inverse keeps it.
        let back = model.expand(Only, &params, &z)?;
        for (source, axis) in [&x, &back].into_iter().flat_map(|source| (0..d).map(move |axis| (source, axis))) {
            let centre = (0..m).map(|i| source[(0, i * d + axis)].wide()).sum::<f64>() / (m as f64).sqrt();
            assert_eps!((centre - z[(0, axis)].wide()).abs(), 20);
        }
        Ok(())
    })
}

fn particle_layers_have_right_derivatives_and_are_symplectic<T: Real>() -> Result {
    property(40, (2..7usize, 1..4usize, 0..12usize), |(m, d, slots), rng| {
        let frontend = ParticleFrontend::new(m, d, 1 + slots % m)?;
        for layer in [&frontend.encoder::<T>() as &dyn darboux::nn::Layer<T>, &frontend.decoder()] {
            let (params, x) = (Params::new("", layer.leaves(), rng)?, Matrix::gaussian(1, layer.dims()[0], rng));
            assert_eps!(check::symplecticity(layer, params.values(), x.as_slice())?, 10);
            assert!(check::layer_derivatives(layer, rng)? < 100.0 * T::EPS.powf(0.6));
        }
        Ok(())
    })
}

fn bad_sizes_and_data_are_refused<T: Real>() -> Result {
    assert_refused!(GridFrontend::new(8, 7, 2, 2), "Nv", "7", "even");
    assert_refused!(GridFrontend::new(8, 8, 9, 2), "mx", "9", "8");
    assert_refused!(LowRankFrontend::new(8, 8, 2, 5), "mv", "5", "4");
    assert_refused!(ParticleFrontend::new(3, 1, 4), "slots", "4", "3");
    let grid = || GridFrontend::new(2, 4, 1, 1).expect("valid sizes");
    assert_refused!(grid().with_metric(&Matrix::<T>::zeros(2, 2), &Matrix::identity(2, 2)), "Rx", "singular");
    assert_refused!(grid().with_metric(&Matrix::<T>::identity(2, 2), &Matrix::identity(3, 3)), "Rv", "[3, 3]");
    assert_refused!(MultiModal::<T, _>::new(Single(grid()), Core::psd(2, 1)?), "gives 2", "takes 4");
    assert_refused!(Fields::new([1, 2, 2], vec![T::zero(), T::zero(), T::nan(), T::zero()]), "NaN", "[0, 1, 0]");

    let rng = &mut seeded(0);
    let Setup { model, mut params, fields, .. } = Setup::<T>::new(DEEP, 1, rng)?;
    assert_refused!(model.encode(Grid, &params, &random_fields([2, 7, 8], rng)?), "[7, 8]", "[7, 10]");
    assert_refused!(model.decode(Grid, &params, &Matrix::zeros(1, 3)), "is 3", "be 4");
    assert_refused!(model.encode(Particles, &params, &Matrix::zeros(0, 16)), "samples");
    assert_refused!(model.encode(Grid, &Setup::new(Sizes { latent: 1, ..DEEP }, 1, rng)?.params, &fields), "belong to");
    assert_refused!(params.set("grid.x", Matrix::gaussian(7, 3, rng)), "orthonormal");
    assert_refused!(params.get("grid.y"), "grid.y", "grid.x");
    Ok(())
}
