//! Arithmetic on sums over the batch.

use std::ops::{Add, Div, Mul, Sub};

use super::Var;

/// One step of a formula in postfix order. The right operand is the step before, and the left one
/// lies the given number of steps back.
#[derive(Clone, Copy, Debug)]
enum Step {
    Constant(f64),
    Total(Var),
    Add(usize),
    Sub(usize),
    Mul(usize),
    Div(usize),
    /// A function that returns its value and its derivative.
    Map(fn(f64) -> [f64; 2]),
}

/// A formula in sums over the batch, such as a ratio of norms. It is evaluated in `f64`, and
/// combines with others and with numbers by `+`, `-`, `*` and `/`.
#[derive(Clone, Debug)]
pub struct Scalar(Vec<Step>);

impl Scalar {
    /// The sum of a `1 × 1` value over the parts that the batch is divided into.
    pub(super) fn total(var: Var) -> Self {
        Self(vec![Step::Total(var)])
    }

    /// Applies a function that returns its value and its derivative.
    pub fn map(mut self, f: fn(f64) -> [f64; 2]) -> Self {
        self.0.push(Step::Map(f));
        self
    }

    /// The square root. Its slope at 0 counts as 0, so that a perfect fit has a finite gradient.
    pub fn sqrt(self) -> Self {
        self.map(|x| [x.sqrt(), if x == 0.0 { 0.0 } else { 0.5 / x.sqrt() }])
    }

    /// The square.
    pub fn squared(self) -> Self {
        self.map(|x| [x * x, 2.0 * x])
    }

    /// The value. `tape` keeps each step's value, and room for its adjoint.
    pub(super) fn evaluate(&self, tape: &mut Vec<[f64; 2]>, total: impl Fn(Var) -> f64) -> f64 {
        tape.clear();
        for (i, step) in self.0.iter().enumerate() {
            let back = |steps: usize| tape[i - steps][0];
            let value = match *step {
                Step::Constant(x) => x,
                Step::Total(var) => total(var),
                Step::Add(left) => back(left) + back(1),
                Step::Sub(left) => back(left) - back(1),
                Step::Mul(left) => back(left) * back(1),
                Step::Div(left) => back(left) / back(1),
                Step::Map(f) => f(back(1))[0],
            };
            tape.push([value, 0.0]);
        }
        tape[self.0.len() - 1][0]
    }

    /// After [`evaluate`](Self::evaluate), lists the derivative by each use of a total.
    pub(super) fn differentiate(&self, tape: &mut [[f64; 2]], slopes: &mut Vec<(Var, f64)>) {
        slopes.clear();
        tape[self.0.len() - 1][1] = 1.0;
        for (i, step) in self.0.iter().enumerate().rev() {
            let [value, adjoint] = tape[i];
            let (left, by_left, by_right) = match *step {
                Step::Constant(_) => continue,
                Step::Total(var) => {
                    slopes.push((var, adjoint));
                    continue;
                }
                Step::Add(left) => (left, 1.0, 1.0),
                Step::Sub(left) => (left, 1.0, -1.0),
                Step::Mul(left) => (left, tape[i - 1][0], tape[i - left][0]),
                Step::Div(left) => (left, 1.0 / tape[i - 1][0], -value / tape[i - 1][0]),
                Step::Map(f) => (1, 0.0, f(tape[i - 1][0])[1]),
            };
            tape[i - left][1] += adjoint * by_left;
            tape[i - 1][1] += adjoint * by_right;
        }
    }
}

impl From<f64> for Scalar {
    fn from(x: f64) -> Self {
        Self(vec![Step::Constant(x)])
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl<Right: Into<Scalar>> $name<Right> for Scalar {
            type Output = Scalar;
            fn $method(self, right: Right) -> Scalar {
                self.join(right.into(), Step::$name)
            }
        }
        impl $name<Scalar> for f64 {
            type Output = Scalar;
            fn $method(self, right: Scalar) -> Scalar {
                Scalar::from(self).$method(right)
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Scalar {
    fn join(mut self, right: Self, step: fn(usize) -> Step) -> Self {
        self.0.extend(&right.0);
        self.0.push(step(right.0.len() + 1));
        self
    }
}
