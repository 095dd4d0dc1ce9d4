//! Symplectic layers and the cores made of them.

use std::sync::Arc;

use darboux::{
    Matrix, Real,
    nn::{
        At, Layer, Leaf, Params, Workspace,
        autodiff::{AutoLayer, Traced, constant, dfdx::prelude::*},
        check,
    },
    seeded,
    symplectic::*,
};

use crate::support::{Result, *};

in_both_precisions!(
    each_layer_is_symplectic_and_has_an_inverse,
    deep_cores_are_symplectic_with_right_derivatives,
    a_layer_written_in_dfdx_joins_a_tied_core,
    the_checks_catch_wrong_layers,
);

fn apply<T: Real>(layer: &dyn Layer<T>, params: &Params<T>, x: &Matrix<T>) -> Matrix<T> {
    let mut y = Matrix::zeros(x.rows(), layer.dims()[1]);
    layer.forward(At { params: params.values(), x }, &mut y, &mut Workspace::default());
    y
}

fn each_layer_is_symplectic_and_has_an_inverse<T: Real>() -> Result {
    property(40, (1..9usize, 0..5usize, 1..40usize, cores()), |(m, more, batch, core), rng| {
        let gradient = GradientLayer::new(core.first, m, core.upscale * m + more, core.activation);
        for layer in [&gradient as &dyn Layer<T>, &PsdLayer::new(m, m + more)] {
            let (params, x) = (shaken(Params::new("", layer.leaves(), rng)?, rng), Matrix::gaussian(batch, 2 * m, rng));
            let (inverse, y) = (layer.inverse().ok_or("no inverse")?, apply(layer, &params, &x));
            assert_eps!(relative(&apply(&*inverse, &params, &y), &x), 10);
            for (layer, x) in [(layer, &x), (&*inverse, &y)] {
                assert_eps!(check::symplecticity(layer, params.values(), &x.row(0))?, 10);
                assert!(check::layer_derivatives(layer, rng)? < 100.0 * T::EPS.powf(0.7));
            }
        }
        Ok(())
    })
}

fn deep_cores_are_symplectic_with_right_derivatives<T: Real>() -> Result {
    property(30, (1..4usize, 2..6usize, cores(), cores()), |(n, more, encoder, decoder), rng| {
        for core in [Core::weight_tied(n + more, n, decoder)?, Core::untied(n + more, n, Untied { encoder, decoder })?]
        {
            let model = MultiModal::<T, _>::new(Single(Canonical(n + more)), core)?;
            let params = shaken(model.init(rng)?, rng);
            for side in [model.encoder(), model.decoder()] {
                let x = Matrix::gaussian(1, side.layer().dims()[0], rng);
                assert_eps!(check::symplecticity(side.layer(), side.own(&params)?, x.as_slice())?, 10);
                assert!(check::layer_derivatives(side.layer(), rng)? < 100.0 * T::EPS.powf(0.7));
            }
        }
        Ok(())
    })
}

/// `p ← p + sign · w sin(q)` for one degree of freedom.
fn kick<T: Real>(sign: f64) -> impl Fn([Traced<T>; 1], Traced<T>) -> Traced<T> {
    move |[w], z| {
        let [first, second] = [[1.0, 0.0], [0.0, sign]].map(|row| Matrix::from_row(&row.map(T::of)));
        let q = z.with_empty_tape().matmul(constant(&first.t().into()));
        z + q.sin().matmul(w).matmul(constant(&second))
    }
}

fn a_layer_written_in_dfdx_joins_a_tied_core<T: Real>() -> Result {
    let rng = &mut seeded(0);
    let layer = AutoLayer::<T>::new("kick", [2, 2], [Leaf::matrix("w", 1, 1)], kick(1.0));
    let blocks = |layer: AutoLayer<T>| vec![Block::Custom(Arc::new(layer)), Block::Psd(PsdLayer::new(1, 3))];
    assert_refused!(Core::tied_from(3, blocks(layer.clone())), "kick", "no inverse");
    let model = MultiModal::new(Single(Canonical(3)), Core::tied_from(3, blocks(layer.with_inverse(kick(-1.0))))?)?;
    let (params, latent) = (model.init(rng)?, Matrix::gaussian(5, 2, rng));
    assert_eps!(relative(&model.encode(Only, &params, &model.decode(Only, &params, &latent)?)?, &latent), 10);
    assert_eps!(check::symplecticity(model.decoder().layer(), model.decoder().own(&params)?, &latent.row(0))?, 10);
    assert!(check::layer_derivatives(model.encoder().layer(), rng)? < 100.0 * T::EPS.powf(0.7));
    Ok(())
}

/// Doubles its input, but claims a slope of 2.2.
struct Wrong;

impl<T: Real> Layer<T> for Wrong {
    fn dims(&self) -> [usize; 2] {
        [2, 2]
    }
    fn describe(&self) -> String {
        "Wrong".into()
    }
    fn forward(&self, at: At<T>, y: &mut Matrix<T>, _: &mut Workspace) {
        y.assign(at.x).scale(T::of(2.0));
    }
    fn pullback(
        &self,
        _: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        _: Option<&mut [Matrix<T>]>,
        _: &mut Workspace,
    ) {
        x_bar.assign(y_bar).scale(T::of(2.2));
    }
}

fn the_checks_catch_wrong_layers<T: Real>() -> Result {
    property(20, 0..1, |_, rng| {
        assert!(check::layer_derivatives::<T>(&Wrong, rng)? > 0.03);
        Ok(())
    })?;
    assert!(check::symplecticity::<T>(&Wrong, &[], &[T::one(); 2])? > 0.5);
    Ok(())
}

#[test]
fn layouts_have_the_published_sizes() -> Result {
    assert_eq!((ladder(3, 9, 1)?, ladder(3, 9, 2)?, ladder(4, 4, 2)?), (vec![3, 9], vec![3, 9], vec![4, 4, 4]));
    // The Toda autoencoder of GeometricMachineLearning.jl has 904 366 free parameters. We also count
    // the unit, and the k (k + 1) / 2 constraints of each frame, for k = 1, 67 and 133 on both sides.
    let side = WeightTied { blocks: 4, layers: 2, ambient_layers: 0, ..WeightTied::default() };
    let model = MultiModal::<f32, _>::new(
        Single(Canonical(200)),
        Core::untied(200, 1, Untied { encoder: side, decoder: side })?,
    )?;
    assert_eq!(model.parameter_count(), 904_366 + 1 + 2 + 67 * 68 + 133 * 134);
    assert_refused!(Core::<f32>::untied(3, 2, Untied::default()), "blocks", "2N − 2n");
    assert_refused!(Core::<f32>::psd(3, 4), "latent", "4", "3");
    Ok(())
}
