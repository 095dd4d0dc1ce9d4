//! The losses, against their formulas and against finite differences.

use darboux::{
    Matrix, Real,
    nn::{
        Loss, Scalar,
        autodiff::{AutoLayer, constant, dfdx::prelude::*},
        check,
    },
    seeded,
    snapshots::{Fields, Samples},
    symplectic::*,
};

use crate::support::{Result, *};

in_both_precisions!(
    rollout_follows_its_formula,
    charbonnier_vanishes_at_a_perfect_fit,
    charbonnier_takes_a_given_reconstruction,
    a_divided_batch_gives_what_a_whole_one_does,
    bad_settings_are_refused,
);

/// dfdx has no SVD, so finite differences check the truncated output, and a user's term with it.
#[test]
fn gradients_match_finite_differences() -> Result {
    property(30, (sizes(), 1..3usize), |(sizes, rank), rng| {
        let mut setup = Setup::<f64>::new(Sizes { grid: [sizes.grid[0] + 1, sizes.grid[1]], ..sizes }, rank, rng)?;
        setup.model.fit_unit(Grid, &mut setup.params, &setup.fields)?;
        let grid = setup.model.observe(Grid, &setup.fields);
        let own = Loss::new(move |graph| {
            let (latent, frame) = (grid.latent(graph)?, graph.leaf("grid.x")?);
            Ok(graph.traced([latent, frame], |[latent, frame]| {
                latent.cos().sum::<Rank0, _>() * frame.exp().sum::<Rank0, _>()
            }))
        });
        let loss = setup.loss().map(Scalar::sqrt) + 1e-3 * own;
        assert!(check::gradient(&mut loss.compile(&setup.params)?, &setup.params, rng)? < 1e-8);
        Ok(())
    })
}

fn rollout_follows_its_formula<T: Real>() -> Result {
    let rng = &mut seeded(3);
    let Setup { model, mut params, .. } = Setup::<T>::new(DEEP, 1, rng)?;
    params.set("unit", Matrix::from_row(&[T::of(2.0)]))?;
    let step = params.attach("step", GradientLayer::new(Half::P, 2, 3, Activation::Tanh), rng)?;
    let squares = |[]: [_; 0], z: darboux::nn::autodiff::Traced<T>| {
        z.square().matmul(constant(&Matrix::from_fn(4, 1, |_, _| T::one())))
    };
    let energy = params.attach("energy", AutoLayer::new("squares", [4, 1], [], squares), rng)?;
    let states = (0..4).map(|_| random_fields::<T>([3, 7, 10], rng)).collect::<Result<Vec<_>>>()?;
    let rollout =
        Rollout { latent: 0.5, reconstruction: 0.25, energy: Some((0.01, energy)), ..Rollout::new(step.clone()) };
    let loss = rollout.along(states.iter().map(|state| model.observe(Grid, state)).collect());

    let start = model.encode(Grid, &params, &states[0])?;
    let (mut current, mut expected) = (start.clone(), 0.0);
    for state in &states[1..] {
        current = model.advance(&step, &params, &current)?;
        expected += 0.5 * (current.distance(&model.encode(Grid, &params, state)?) / 2.0).powi(2);
        expected += 0.25 * (flat(&model.decode(Grid, &params, &current)?).distance(&flat(state)) / 2.0).powi(2);
        expected += 0.01 * ((current.norm().powi(2) - start.norm().powi(2)) / 4.0).powi(2);
    }
    assert_eps!((3.0 * loss.value(&params)? / expected - 1.0).abs(), 50);
    assert!(check::gradient(&mut loss.compile(&params)?, &params, rng)? < 100.0 * T::EPS.powf(0.7));
    Ok(())
}

fn charbonnier_vanishes_at_a_perfect_fit<T: Real>() -> Result {
    let model = MultiModal::<T, _>::new(
        Single(GridFrontend::new(4, 4, 2, 2)?),
        Core::weight_tied(4, 2, WeightTied::default())?,
    )?;
    let (params, zero) = (model.init(&mut seeded(0))?, Fields::from_fn([2, 4, 4], |_, _, _| T::zero())?);
    let (value, gradient) = Charbonnier::default().on(model.observe(Only, &zero)).gradient(&params)?;
    assert_eq!((value, gradient), (0.0, params.zeros_like()));
    Ok(())
}

fn charbonnier_takes_a_given_reconstruction<T: Real>() -> Result {
    let Setup { model, params, fields, .. } = Setup::<T>::new(DEEP, 1, &mut seeded(1))?;
    let (rebuilt, x) = (model.translate(Grid, Grid, &params, &fields)?, model.observe(Grid, &fields));
    let loss = Charbonnier { lambda: 0.5, epsilon: 0.1 };
    assert_eps!(
        (loss.against(x, model.observe(Grid, &rebuilt)).value(&params)? / loss.on(x).value(&params)? - 1.0).abs(),
        20
    );
    assert_eq!(loss.against(x, x).value(&params)?, 0.0);
    Ok(())
}

fn a_divided_batch_gives_what_a_whole_one_does<T: Real>() -> Result {
    let setup = Setup::<T>::new(Sizes { batch: 1001, ..DEEP }, 2, &mut seeded(2))?;
    // A term in dfdx keeps the batch in one piece.
    let nothing = Loss::new(|graph| {
        let unit = graph.leaf("unit")?;
        Ok(0.0 * graph.traced([unit], |[unit]| unit.sum()))
    });
    let (divided, whole) = (setup.loss().gradient(&setup.params)?, (setup.loss() + nothing).gradient(&setup.params)?);
    assert_ne!(divided.1, whole.1, "the sums were taken in another order");
    assert_eps!((divided.0 / whole.0 - 1.0).abs(), 20);
    let size = whole.1.values().iter().map(Matrix::norm).fold(0.0, f64::max);
    for (a, b) in divided.1.values().iter().zip(whole.1.values()) {
        assert_eps!(a.distance(b) / size, 50);
    }
    Ok(())
}

#[test]
fn a_penalty_on_parameters_counts_once_in_a_large_batch() -> Result {
    let setup = Setup::<f64>::new(Sizes { batch: 1001, ..DEEP }, 2, &mut seeded(2))?;
    let penalty = Loss::new(|graph| {
        let (grid, dlra) = (graph.leaf("grid.x")?, graph.leaf("dlra.x")?);
        graph.squared_distance(grid, dlra)
    });
    let expected = setup.params["grid.x"].distance(&setup.params["dlra.x"]).powi(2);
    assert!(((0.0 * setup.loss() + penalty).value(&setup.params)? - expected).abs() < 1e-13);
    Ok(())
}

fn bad_settings_are_refused<T: Real>() -> Result {
    let rng = &mut seeded(0);
    let Setup { model, mut params, fields, .. } = Setup::<T>::new(DEEP, 1, rng)?;
    let (x, fewer, zeros) =
        (model.observe(Grid, &fields), fields.select(0..2)?, Matrix::zeros(fields.norms().len(), 16));
    assert_refused!(Charbonnier { epsilon: 0.0, lambda: 1.0 }.on(x).value(&params), "ε", "positive");
    assert_refused!(CrossModal { align: -1.0, cross: 1.0 }.between(x, x).value(&params), "β_align", "-1");
    assert_refused!(CrossModal::default().between(x, model.observe(Grid, &fewer)).value(&params), "paired", "2", "21");
    assert_refused!(relative_squared_error(x, model.observe(Particles, &zeros)).value(&params), "norm of the target");
    let step = params.attach("step", PsdLayer::new(2, 2), rng)?;
    assert_refused!(Rollout::new(step.clone()).along(vec![x]).value(&params), "at least 2");
    assert_refused!(
        Rollout { energy: Some((0.0, step.clone())), ..Rollout::new(step) }.along(vec![x, x]).value(&params),
        "α_H"
    );
    assert_refused!(params.attach("step", PsdLayer::new(2, 2), rng), "two parameters", "step.frame");
    Ok(())
}
