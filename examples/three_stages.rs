//! The three stages: fit subspaces, train two modalities together, and integrate the reduced system.

use darboux::{
    manifold::nudge,
    optim::{Composite, train},
    problems::{Pendulums, Waves},
    size::Const,
    snapshots::Factors,
    symplectic::*,
};

darboux::modalities! {
    struct Plasma { grid: Grid => GridFrontend<Const<2>, Const<2>>, dlra: Dlra => LowRankFrontend }
}

fn main() -> darboux::Result<()> {
    let rng = &mut darboux::seeded(42);
    let waves = Waves::<f32>::new(32, 16, 2, rng)?;
    let (fields, factors) = (&waves.fluctuations, Factors::truncated(&waves.fluctuations, 4)?);
    let plasma = Plasma { grid: GridFrontend::new(16, 16, Const, Const)?, dlra: LowRankFrontend::new(16, 16, 2, 2)? };
    let model = MultiModal::new(plasma, Core::weight_tied(Const::<4>, 2, WeightTied::default())?)?;

    // Stage I: singular value decompositions. The low-rank bases start a little off.
    let mut params = model.init(rng)?;
    model.fit_subspaces(Grid, &mut params, fields)?;
    params.set("dlra.x", nudge(&params["grid.x"], 0.1, rng))?;
    params.set("dlra.v", nudge(&params["grid.v"], 0.1, rng))?;

    // Stage II: joint training.
    let (grid, dlra) = (model.observe(Grid, fields), model.observe(Dlra, &factors));
    let loss = Charbonnier::default().on(grid) + CrossModal::default().between(dlra, grid);
    let history = train(&mut params, &loss, Composite::default(), 1000)?;
    println!("loss: {:.4} before, {:.4} after", history.losses[0], loss.value(&params)?);

    // Stage III: pendulums on the frontend coordinates, reduced around the background.
    let reference = model.coordinates(Grid, &params, &waves.background)?.row(0);
    let start = model.coordinates(Grid, &params, &waves.snapshots()?)?.row(0);
    let mut system = model.reduce(&params, Pendulums(4))?.around(&reference)?;
    let run = system.integrate(&start, 0.1, 20)?;
    println!("energy error at t = 2: {:.1e}", run.energy_errors(&mut system)?[20]);
    println!("decoded trajectory: {:?}", model.decode(Grid, &params, &run.states)?.shape());
    Ok(())
}
