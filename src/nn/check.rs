//! Numerical checks of derivatives and of symplecticity, for your own layers, losses and systems.
//!
//! Derivatives are compared with fourth-order central differences along random directions. Each
//! check returns a relative error, which for right code is of the order `eps^(4/5)`: expect less
//! than `1e-8` in `f64`, and less than `1e-2` in `f32`.

use rand::Rng;

use super::{At, Layer, Objective, Params, Space, Workspace};
use crate::{Real, Result, error::require, integrate::Hamiltonian, linalg::Matrix};

/// `|f′(0) − slope| / size`, at the best of several steps: the scale on which `f` bends is unknown.
fn mismatch<T: Real>(slope: f64, size: f64, mut f: impl FnMut(T) -> f64) -> f64 {
    let errors = [1.0, 0.1, 0.01, 0.001].map(|shrink| {
        let h = shrink * T::EPS.powf(0.2);
        let [a, b, c, d] = [h, -h, 2.0 * h, -2.0 * h].map(|step| f(T::of(step)));
        let measured = (8.0 * (a - b) - (c - d)) / (12.0 * h);
        if measured == slope { 0.0 } else { (measured - slope).abs() / size.max(measured.abs()) }
    });
    errors.into_iter().filter(|error| !error.is_nan()).fold(f64::INFINITY, f64::min)
}

/// A direction whose entries have about the size of those of `x`. It is random, but leans towards
/// the claimed `gradient`, so that a wrong factor cannot hide in a right angle.
fn direction<T: Real>(x: &Matrix<T>, gradient: &Matrix<T>, rng: &mut impl Rng) -> Matrix<T> {
    let mut direction = Matrix::gaussian(x.rows(), x.cols(), rng);
    if T::of(gradient.norm()).is_normal() {
        direction.add_scaled(T::of(gradient.norm().recip().copysign(inner(gradient, &direction))), gradient);
    }
    if x.norm() > 0.0 {
        direction.scale(T::of(x.norm() / direction.norm()));
    }
    direction
}

fn moved<T: Real>(x: &Matrix<T>, step: T, direction: &Matrix<T>) -> Matrix<T> {
    let mut moved = x.clone();
    moved.add_scaled(step, direction);
    moved
}

fn inner<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> f64 {
    T::dot(a.as_slice(), b.as_slice())
}

/// The size that the inner product of `gradient` and a random `direction` typically has.
fn typical<T: Real>(gradient: &Matrix<T>, direction: &Matrix<T>) -> f64 {
    gradient.norm() * direction.norm() / (direction.as_slice().len().max(1) as f64).sqrt()
}

/// The error of an objective's gradient at `params`: the worst among the parameters, each measured
/// against the size of the whole gradient.
pub fn gradient<T: Real>(objective: &mut impl Objective<T>, params: &Params<T>, rng: &mut impl Rng) -> Result<f64> {
    objective.accepts(params)?;
    let (batch, mut gradient) = (Vec::from_iter(0..objective.samples()), params.zeros_like());
    objective.evaluate(params, &batch, Some(&mut gradient));
    let trained = (0..params.leaves().len()).filter(|&i| !matches!(params.leaves()[i].space, Space::Fixed));
    let directions: Vec<_> = trained.map(|i| (i, direction(&params.values()[i], &gradient.values()[i], rng))).collect();
    let size = directions.iter().map(|(i, direction)| typical(&gradient.values()[*i], direction)).fold(0.0, f64::max);
    let errors = directions.iter().map(|(i, direction)| {
        let mut trial = params.clone();
        mismatch(inner(&gradient.values()[*i], direction), size, |step| {
            trial.values_mut()[*i] = moved(&params.values()[*i], step, direction);
            objective.evaluate(&trial, &batch, None)
        })
    });
    Ok(errors.fold(0.0, f64::max))
}

/// The worst error of a layer's pullback, by input and parameters, and of its tangent rule, at
/// freshly drawn parameters and standard normal inputs.
pub fn layer_derivatives<T: Real>(layer: &dyn Layer<T>, rng: &mut impl Rng) -> Result<f64> {
    let ([input, output], rows) = (layer.dims(), 3);
    let mut params = Params::new("layer", layer.leaves(), rng)?;
    let count = params.values().len();
    params.insert("the input", Space::Array, Matrix::gaussian(rows, input, rng))?;
    let y_bar = Matrix::gaussian(rows, output, rng);
    let (mut y, mut work) = (y_bar.clone(), Workspace::default());
    let mut objective = |params: &Params<T>, gradient: &mut Params<T>| {
        let at = At { params: &params.values()[..count], x: &params.values()[count] };
        let (grads, x_bar) = gradient.values_mut().split_at_mut(count);
        layer.forward(at, &mut y, &mut work);
        layer.pullback(at, &y_bar, &mut x_bar[0], Some(grads), &mut work);
        inner(&y, &y_bar)
    };
    let pullback_error = gradient(&mut objective, &params, rng)?;

    // The tangent rule is right if it is the adjoint of a right pullback.
    let mut slopes = params.zeros_like();
    objective(&params, &mut slopes);
    let (x_bar, dx) = (&slopes.values()[count], Matrix::gaussian(rows, input, rng));
    layer.tangent(At { params: &params.values()[..count], x: &params.values()[count] }, &dx, &mut y, &mut work);
    let tangent_error = (inner(&y, &y_bar) - inner(x_bar, &dx)).abs() / typical(x_bar, &dx).max(f64::MIN_POSITIVE);
    Ok(if tangent_error.is_nan() { f64::INFINITY } else { pullback_error.max(tangent_error) })
}

/// The error of a Hamiltonian's gradient at the state `z`.
pub fn hamiltonian<T: Real>(system: &mut impl Hamiltonian<T>, time: f64, z: &[T], rng: &mut impl Rng) -> Result<f64> {
    require::size("the length of the state", z.len(), 2 * system.half_dim())?;
    let z = Matrix::from_row(z);
    let mut gradient = z.clone();
    system.gradient(time, &z, &mut gradient);
    let direction = direction(&z, &gradient, rng);
    let energy = |step| system.energy(time, moved(&z, step, &direction).as_slice()).wide();
    Ok(mismatch(inner(&gradient, &direction), typical(&gradient, &direction), energy))
}

/// The matrix `∂f/∂x` of a layer at the sample `x`, outputs by inputs, from its tangent rule.
pub fn jacobian<T: Real>(layer: &dyn Layer<T>, params: &[Matrix<T>], x: &[T]) -> Result<Matrix<T>> {
    let ([input, output], leaves) = (layer.dims(), layer.leaves());
    require::size("the length of the sample", x.len(), input)?;
    require::size("the number of parameters", params.len(), leaves.len())?;
    leaves.iter().zip(params).try_for_each(|(leaf, value)| require::shape(&leaf.name, &value.shape(), &leaf.shape))?;
    let at = At { params, x: &Matrix::from_fn(input, input, |_, j| x[j]) };
    let (mut y, mut work) = (Matrix::zeros(input, output), Workspace::default());
    layer.forward(at, &mut y, &mut work);
    layer.tangent(at, &Matrix::identity(input, input), &mut y, &mut work);
    Ok(y.t().into())
}

/// `‖SᵀJS − J‖ / ‖S‖²` for the Jacobian `S` at `x`, or the same with `S J Sᵀ` if the layer lowers
/// the dimension. It is a few eps for a symplectic map.
pub fn symplecticity<T: Real>(layer: &dyn Layer<T>, params: &[Matrix<T>], x: &[T]) -> Result<f64> {
    layer.dims().into_iter().try_for_each(|dim| require::even("the dimension of a phase space", dim))?;
    let s = jacobian(layer, params, x)?.cast::<f64>();
    let tall = if s.rows() >= s.cols() { s.view() } else { s.t() };
    let ((q, p), n) = (tall.split_at_row(tall.nrows() / 2), tall.ncols() / 2);
    let half = Matrix::of_product(q.transpose(), p);
    let j = |row: usize, col: usize| f64::from(col == row + n) - f64::from(row == col + n);
    let excess = Matrix::from_fn(2 * n, 2 * n, |row, col| half[(row, col)] - half[(col, row)] - j(row, col));
    Ok(excess.norm() / s.norm().powi(2))
}
