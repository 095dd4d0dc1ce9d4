//! The training loop, saved runs, and the autoencoder of fields.

use std::ops::ControlFlow::{self, Break, Continue};

use darboux::{
    Matrix, Real, io,
    nn::{Leaf, Objective, Params},
    optim::*,
    seeded,
    snapshots::Fields,
    symplectic::*,
};

use crate::support::*;

in_both_precisions!(
    a_resumed_run_equals_an_uninterrupted_one,
    results_do_not_depend_on_the_threads,
    each_epoch_visits_every_sample_once,
    runs_say_why_they_stopped,
    training_bends_a_linear_fit_in_any_units,
    training_never_returns_a_worse_model,
);

fn silent<T>(_: Progress<T>) -> ControlFlow<()> {
    Continue(())
}

fn a_resumed_run_equals_an_uninterrupted_one<T: Real>() -> Result {
    let (setup, folder) = (Setup::<T>::new(DEEP, 2, &mut seeded(0))?, tempfile::tempdir()?);
    let path = folder.path().join("run.safetensors");
    for method in [Composite::default(), Rule::adam().into(), Rule::Momentum(0.3).into()] {
        let method = Composite { clip: Some(0.7), weight_decay: 0.1, ..method }.with_rate(Schedule::decaying(100));
        let settings = Training { method, batch_size: Some(8), seed: 5, target: None };
        let mut whole = setup.params.clone();
        let history = train(&mut whole, &setup.loss(), settings, 50)?;

        let (mut params, mut trainer) = (setup.params.clone(), Trainer::new(settings, &setup.params)?);
        let first = trainer.run(&mut params, &mut setup.loss().compile(&setup.params)?, 17, silent)?;
        io::save_training(&path, &params, &trainer)?;
        let mut params = setup.model.init(&mut seeded(9))?;
        let mut resumed = io::load_training(&path, &mut params)?;
        assert_eq!(resumed.best(), trainer.best());
        let second = resumed.run(&mut params, &mut setup.loss().compile(&setup.params)?, 33, silent)?;
        assert_eq!([first.losses, second.losses].concat(), history.losses);
        assert_eq!(params, whole);
    }
    Ok(())
}

fn results_do_not_depend_on_the_threads<T: Real>() -> Result {
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| -> Result<_> {
            let setup = Setup::<T>::new(Sizes { batch: 3000, ..DEEP }, 3, &mut seeded(1))?;
            let mut params = setup.params.clone();
            setup.model.fit_subspaces(Grid, &mut params, &setup.fields)?;
            train(&mut params, &setup.loss(), Composite::default(), 3)?;
            Ok(params)
        })
    });
    assert_eq!(one?, three?);
    Ok(())
}

struct Recorder(Vec<Vec<usize>>);

impl<T: Real> Objective<T> for Recorder {
    fn samples(&self) -> usize {
        10
    }
    fn evaluate(&mut self, _: &Params<T>, batch: &[usize], _: Option<&mut Params<T>>) -> f64 {
        self.0.push(batch.into());
        0.0
    }
}

fn each_epoch_visits_every_sample_once<T: Real>() -> Result {
    let (mut params, mut recorder) = (Params::<T>::default(), Recorder(vec![]));
    Trainer::new(Training { batch_size: Some(4), ..Training::default() }, &params)?.run(
        &mut params,
        &mut recorder,
        6,
        silent,
    )?;
    assert_eq!(Vec::from_iter(recorder.0.iter().map(Vec::len)), [4, 4, 2, 4, 4, 2]);
    assert_ne!(recorder.0[..3], recorder.0[3..]);
    for mut epoch in recorder.0.chunks(3).map(<[_]>::concat) {
        epoch.sort_unstable();
        assert_eq!(epoch, Vec::from_iter(0..10));
    }
    Ok(())
}

fn runs_say_why_they_stopped<T: Real>() -> Result {
    let start = Params::<T>::new("", vec![Leaf::vector("x", 1).filled(1.0)], &mut seeded(0))?;
    let run = |rate: f64, target, last: usize| -> Result<_> {
        let mut parabola = |params: &Params<T>, gradient: &mut Params<T>| {
            gradient.values_mut()[0].assign(&params["x"]);
            params["x"].norm().powi(2)
        };
        let settings = Training { target, ..Composite::from(Rule::Gradient).with_rate(rate).into() };
        let (mut params, report) =
            (start.clone(), |progress: Progress<T>| if progress.step == last { Break(()) } else { Continue(()) });
        let history = Trainer::new(settings, &params)?.run(&mut params, &mut parabola, 1000, report)?;
        Ok((history.stop, history.losses.len(), params["x"][(0, 0)].wide()))
    };
    assert_eq!(run(1.0, None, 0)?, (Stop::Steps, 1000, 0.0));
    assert_eq!(run(0.5, Some(0.02), 0)?, (Stop::Target, 3, 0.125));
    assert_eq!(run(0.5, None, 2)?, (Stop::Interrupted, 2, 0.25));
    let (stop, steps, best) = run(11.0, None, 0)?;
    assert_eq!((stop, best), (Stop::NonFinite(steps), 1.0));
    Ok(())
}

/// A bump that travels in `x`: a curve that no plane holds.
fn travelling<T: Real>(scale: f64) -> Result<Fields<T>> {
    let bump = |b: usize, i: usize, j: usize| {
        (-(i as f64 - 3.0 - 0.2 * b as f64).powi(2) / 6.0 - (j as f64 - 2.0).powi(2) / 4.0).exp()
    };
    Ok(Fields::from_fn([24, 12, 8], |b, i, j| T::of(scale * bump(b, i, j)))?)
}

const SETTINGS: FieldSettings = FieldSettings { modes: [4, 1], latent: 2, core: DEEP.core };

fn training_bends_a_linear_fit_in_any_units<T: Real>() -> Result {
    let fits = [1.0, 6e14, 3e-25].map(|scale| -> Result<_> {
        let fields = travelling::<T>(scale)?;
        let mut model = FieldAutoencoder::fit(&fields, SETTINGS, Background::Mean, 0)?;
        let early = model.train(&fields, Composite::default(), 5, silent)?;
        let late = model.train(&fields, Composite::default().with_rate(0.01), 800, silent)?;
        assert!(late.after.fluctuation < 0.7 * early.before.fluctuation, "{:?} to {:?}", early.before, late.after);
        assert_eq!(model.errors(&fields)?, late.after);
        Ok(Matrix::from_row(&early.history.losses))
    });
    let [plain, huge, tiny] = fits;
    let plain = plain?;
    // Adam turns rounding noise in a vanishing gradient into steps, so agreement is to √eps only.
    assert!(relative(&huge?, &plain).max(relative(&tiny?, &plain)) < T::EPS.sqrt());
    Ok(())
}

fn training_never_returns_a_worse_model<T: Real>() -> Result {
    let fields = travelling::<T>(1.0)?;
    for rate in [1e-3, 1.0, 1e3, 1e30] {
        let mut model = FieldAutoencoder::fit(&fields, SETTINGS, Background::None, 0)?;
        let before = model.errors(&fields)?;
        model.train(&fields, Composite::default().with_rate(rate), 40, silent)?;
        let after = model.errors(&fields)?;
        assert!(after.projection <= before.projection && after.fluctuation <= before.fluctuation);
    }
    Ok(())
}
