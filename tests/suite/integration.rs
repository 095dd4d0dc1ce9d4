//! The implicit midpoint rule and reduced systems.

use darboux::{
    Matrix, Real,
    integrate::{Hamiltonian, implicit_midpoint},
    nn::{
        autodiff::{AutoHamiltonian, Traced, dfdx::prelude::*},
        check,
    },
    problems::Pendulums,
    seeded,
    symplectic::*,
};

use crate::support::{Result, *};

in_both_precisions!(
    an_oscillator_turns_by_the_known_angle_in_any_units,
    each_step_solves_its_equation,
    a_driven_system_converges_at_second_order,
    a_step_without_solution_is_reported,
    both_modes_give_the_gradient_of_the_reduced_energy,
    a_system_in_an_invariant_subspace_is_reduced_exactly,
);

/// One degree of freedom, given by its gradient `(t, q, p) ↦ ∇H`.
struct Planar<F>(F);

impl<T: Real, F: Fn(f64, f64, f64) -> [f64; 2]> Hamiltonian<T> for Planar<F> {
    fn half_dim(&self) -> usize {
        1
    }
    fn energy(&mut self, _: f64, _: &[T]) -> T {
        T::nan()
    }
    fn gradient(&mut self, time: f64, z: &Matrix<T>, gradient: &mut Matrix<T>) {
        *gradient = Matrix::from_fn(z.rows(), 2, |i, j| T::of(self.0(time, z[(i, 0)].wide(), z[(i, 1)].wide())[j]));
    }
}

fn an_oscillator_turns_by_the_known_angle_in_any_units<T: Real>() -> Result {
    for (length, mass, dt) in [(1.0, 1.0, 0.1), (1e-10, 1e-15, 0.3), (1e12, 1e6, -0.2), (1.0, 1.0, 50.0)] {
        let run = implicit_midpoint(&mut Planar(|_, q, p| [mass * q, p / mass]), &[T::of(length), T::zero()], dt, 100)?;
        let angle = 200.0 * f64::atan(dt / 2.0);
        let (q, p) = (run.states[(100, 0)].wide() / length, run.states[(100, 1)].wide() / (length * mass));
        assert_eps!((q - angle.cos()).hypot(p + angle.sin()), 200);
    }
    Ok(())
}

fn each_step_solves_its_equation<T: Real>() -> Result {
    property(30, (1..60usize, 0.01..1.0), |(n, dt), rng| {
        let start = Matrix::<T>::gaussian(1, 2 * n, rng);
        let states = implicit_midpoint(&mut Pendulums(n), start.as_slice(), dt, 40)?.states.cast::<f64>();
        let residual = Matrix::from_fn(40, 2 * n, |k, j| {
            let middle = |j| (states[(k, j)] + states[(k + 1, j)]) / 2.0;
            states[(k + 1, j)] - states[(k, j)] - dt * if j < n { middle(j + n) } else { -middle(j - n).sin() }
        });
        assert_eps!(residual.norm() / states.norm(), 4);
        Ok(())
    })
}

fn a_driven_system_converges_at_second_order<T: Real>() -> Result {
    // q̈ = cos t from rest gives q = 1 − cos t.
    let mut system = AutoHamiltonian::new(1, |t: f64, q: Traced<T>, p: Traced<T>| {
        (p.square() * T::of(0.5) - q * T::of(t.cos())).sum()
    });
    let mut error = |steps: usize| -> Result<f64> {
        let run = implicit_midpoint(&mut system, &[T::zero(); 2], 2.0 / steps as f64, steps)?;
        Ok(run.states[(steps, 0)].wide() - (1.0 - 2f64.cos()))
    };
    assert!((error(10)? / error(20)? - 4.0).abs() < 0.05);
    assert!(check::hamiltonian(&mut system, 0.3, &[T::one(); 2], &mut seeded(0))? < 100.0 * T::EPS.powf(0.7));
    Ok(())
}

fn a_step_without_solution_is_reported<T: Real>() -> Result {
    // q̇ = q² blows up at t = 1, and the midpoint equation loses its real roots before that.
    let mut system = Planar(|_, q: f64, p: f64| [2.0 * q * p, q * q]);
    assert_refused!(implicit_midpoint(&mut system, &[T::one(), T::zero()], 0.1, 20), "Newton", "step 8");
    assert_refused!(
        implicit_midpoint(&mut Planar(|_, _, _| [f64::NAN; 2]), &[T::one(); 2], 0.1, 1),
        "Newton",
        "step 0"
    );
    assert_refused!(implicit_midpoint(&mut system, &[T::one(); 3], 0.1, 1), "is 3", "be 2");
    assert_refused!(implicit_midpoint(&mut system, &[T::one(); 2], 0.0, 1), "time step");
    Ok(())
}

fn both_modes_give_the_gradient_of_the_reduced_energy<T: Real>() -> Result {
    property(30, (1..4usize, 0..4usize, cores(), 0.5..2.0), |(n, more, core, unit), rng| {
        let model = MultiModal::<T, _>::new(Single(Canonical(n + more)), Core::weight_tied(n + more, n, core)?)?;
        let mut params = shaken(model.init(rng)?, rng);
        params.set("unit", Matrix::from_row(&[T::of(unit)]))?;
        let (reference, latent) = (Matrix::gaussian(1, 2 * (n + more), rng), Matrix::gaussian(5, 2 * n, rng));
        let mut gradients = [latent.clone(), latent.clone()];
        for (mode, gradient) in [PullbackMode::Vjp, PullbackMode::Jacobian].into_iter().zip(&mut gradients) {
            let mut system = model.reduce(&params, Pendulums(n + more))?.around(reference.as_slice())?.with_mode(mode);
            system.gradient(0.0, &latent, gradient);
            assert!(check::hamiltonian(&mut system, 0.0, &latent.row(0), rng)? < 100.0 * T::EPS.powf(0.7));
            assert_eps!(relative(&system.project(&system.lift(&latent)?)?, &latent), 200);
        }
        assert_eps!(relative(&gradients[0], &gradients[1]), 20);
        Ok(())
    })
}

fn a_system_in_an_invariant_subspace_is_reduced_exactly<T: Real>() -> Result {
    // Equal pendulums stay equal, so one of them stands for all; a different one is lost.
    for (odd_one, exact) in [(1.0, true), (-0.3, false)] {
        let start = [1.0, 1.0, odd_one, 0.0, 0.0, 0.0].map(T::of);
        let states = implicit_midpoint(&mut Pendulums(3), &start, 0.1, 100)?.states;
        let model = MultiModal::new(Single(Canonical(3)), Core::psd(3, 1)?)?;
        let mut params = model.init(&mut seeded(0))?;
        model.fit_subspaces(Only, &mut params, &states)?;
        let mut system = model.reduce(&params, Pendulums(3))?;
        let latent = system.integrate(&start, 0.1, 100)?.states;
        let (projection, reduction) = (system.projection_error(&states)?, system.reduction_error(&states, &latent)?);
        if exact {
            assert_eps!(projection.max(reduction), 100);
        } else {
            assert!(0.01 < projection && projection < reduction);
        }
    }
    Ok(())
}
