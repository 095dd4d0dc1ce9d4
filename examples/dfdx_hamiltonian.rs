//! A Hamiltonian written as a formula and differentiated by dfdx: a ring of masses on quartic springs.

use darboux::{
    Matrix,
    integrate::implicit_midpoint,
    nn::autodiff::{AutoHamiltonian, Traced, constant, dfdx::prelude::*},
    symplectic::*,
};

const MASSES: usize = 16;

fn main() -> darboux::Result<()> {
    let differences = Matrix::from_fn(MASSES, MASSES, |i, j| f64::from(i == (j + 1) % MASSES) - f64::from(i == j));
    // H = Σ p²/2 + s²/2 + s⁴/4, where s is the stretch of each spring.
    let energy = |_time, q: Traced<f64>, p: Traced<f64>| {
        let squares = q.matmul(constant(&differences)).square();
        (squares.with_empty_tape().square() * 0.25 + (squares + p.square()) * 0.5).sum()
    };
    let mut full = AutoHamiltonian::new(MASSES, energy);
    let wave = |i: usize| (std::f64::consts::TAU * i as f64 / MASSES as f64).sin();
    let start = Vec::from_iter((0..2 * MASSES).map(|i| if i < MASSES { wave(i) } else { 0.0 }));
    let run = implicit_midpoint(&mut full, &start, 0.1, 200)?;
    println!("energy error at t = 20: {:.1e}", run.energy_errors(&mut full)?[200]);

    let model = MultiModal::new(Single(Canonical(MASSES)), Core::psd(MASSES, 2)?)?;
    let mut params = model.init(&mut darboux::seeded(0))?;
    model.fit_subspaces(Only, &mut params, &run.states)?;
    let mut reduced = model.reduce(&params, full)?;
    let latent = reduced.integrate(&start, 0.1, 200)?.states;
    println!("projection error with 4 of 32 numbers: {:.1e}", reduced.projection_error(&run.states)?);
    println!("reduction error: {:.1e}", reduced.reduction_error(&run.states, &latent)?);
    Ok(())
}
