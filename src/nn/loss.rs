//! What training minimises.

use std::{
    ops::{Add, Mul},
    rc::Rc,
};

use super::{Graph, Params, Program, Scalar};
use crate::{Error, Real, Result};

/// A function of the parameters, with its gradient, that an optimizer can minimise.
///
/// A closure `|params, gradient| value` that fills in the Euclidean gradient is one.
pub trait Objective<T: Real>: Send {
    /// The number of samples that mini-batches are drawn from.
    fn samples(&self) -> usize {
        1
    }

    /// An error unless `params` can be evaluated.
    fn accepts(&self, _params: &Params<T>) -> Result<()> {
        Ok(())
    }

    /// The value on the samples in `batch`. Overwrites `gradient`, if given, with the Euclidean gradient.
    fn evaluate(&mut self, params: &Params<T>, batch: &[usize], gradient: Option<&mut Params<T>>) -> f64;
}

impl<T: Real, F: FnMut(&Params<T>, &mut Params<T>) -> f64 + Send> Objective<T> for F {
    fn evaluate(&mut self, params: &Params<T>, _: &[usize], gradient: Option<&mut Params<T>>) -> f64 {
        match gradient {
            Some(gradient) => {
                gradient.values_mut().iter_mut().for_each(|g| g.as_mut_slice().fill(T::zero()));
                self(params, gradient)
            }
            None => self(params, &mut params.zeros_like()),
        }
    }
}

type Recipe<'a, T> = dyn Fn(&mut Graph<'a, T>) -> Result<Scalar> + 'a;

/// A loss on data borrowed for `'a`. Losses add with `+` and take weights with `*`.
///
/// ```
/// use darboux::{Matrix, nn::{Loss, Params, Space}};
///
/// let mut params = Params::default();
/// params.insert("w", Space::Array, Matrix::from_row(&[3.0, 4.0]))?;
/// let ridge = Loss::new(|graph| {
///     let w = graph.leaf("w")?;
///     Ok(graph.traced([w], |[w]| dfdx::prelude::SumTo::sum(w.square())))
/// });
/// assert_eq!((ridge.clone() * 2.0 + ridge).value(&params)?, 75.0);
/// # Ok::<(), darboux::Error>(())
/// ```
#[derive(Clone)]
pub struct Loss<'a, T>(Rc<Recipe<'a, T>>);

impl<'a, T: Real> Loss<'a, T> {
    /// A loss of your own: `recipe` adds its steps to the graph and returns the formula.
    pub fn new(recipe: impl Fn(&mut Graph<'a, T>) -> Result<Scalar> + 'a) -> Self {
        Self(Rc::new(recipe))
    }

    /// A function of this loss, such as [`Scalar::sqrt`].
    pub fn map(self, f: impl Fn(Scalar) -> Scalar + 'a) -> Self {
        Self::new(move |graph| self.0(graph).map(&f))
    }

    /// Checks all sizes and settings, and prepares to evaluate parameters like `params`.
    /// Fixed parameters are read now.
    pub fn compile(&self, params: &Params<T>) -> Result<Program<'a, T>> {
        let mut graph = Graph::new(params);
        let formula = self.0(&mut graph)?;
        Ok(Program::new(graph, formula))
    }

    /// The value on all samples.
    pub fn value(&self, params: &Params<T>) -> Result<f64> {
        self.on_all(params, None)
    }

    /// The value on all samples, and its Euclidean gradient.
    pub fn gradient(&self, params: &Params<T>) -> Result<(f64, Params<T>)> {
        let mut gradient = params.zeros_like();
        Ok((self.on_all(params, Some(&mut gradient))?, gradient))
    }

    fn on_all(&self, params: &Params<T>, gradient: Option<&mut Params<T>>) -> Result<f64> {
        let mut program = self.compile(params)?;
        let value = program.evaluate(params, &Vec::from_iter(0..program.samples()), gradient);
        value.is_finite().then_some(value).ok_or(Error::Overflow { what: "the loss", precision: T::NAME })
    }
}

impl<'a, T: Real> Add for Loss<'a, T> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::new(move |graph| Ok(self.0(graph)? + other.0(graph)?))
    }
}

impl<'a, T: Real> Mul<f64> for Loss<'a, T> {
    type Output = Self;
    fn mul(self, weight: f64) -> Self {
        self.map(move |value| value * weight)
    }
}

impl<'a, T: Real> Mul<Loss<'a, T>> for f64 {
    type Output = Loss<'a, T>;
    fn mul(self, loss: Loss<'a, T>) -> Loss<'a, T> {
        loss * self
    }
}
