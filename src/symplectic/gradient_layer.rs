//! The gradient layer of SympNets.

use std::sync::Arc;

use faer::MatRef;

use crate::{
    Real,
    linalg::{Matrix, add_product},
    nn::{At, Layer, Leaf, Workspace},
};

/// One half of a state `(q, p)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub enum Half {
    /// The positions.
    #[default]
    Q,
    /// The momenta.
    P,
}

impl Half {
    /// The other half.
    pub fn other(self) -> Self {
        if self == Self::Q { Self::P } else { Self::Q }
    }
}

/// The function `σ` of a gradient layer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub enum Activation {
    /// `tanh x`.
    #[default]
    Tanh,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
}

/// The shear `q ← q + g(p)`, or `p ← p + g(q)`, with `g(u) = Kᵀ (a ∘ σ(K u + b))`.
///
/// `∂g/∂u` is symmetric, so the layer is symplectic for all parameters (Jin, Zhang, Zhu, Tang and
/// Karniadakis, Neural Networks 132, 2020). They are `k` (`width × m`), `b` and `a` (`1 × width`).
#[derive(Clone, Copy, Debug)]
pub struct GradientLayer {
    half_dim: usize,
    width: usize,
    changes: Half,
    activation: Activation,
    subtracts: bool,
}

#[derive(Default)]
struct Buffers<T> {
    /// `σ(K u + b)`, and that times `a`.
    activated: Matrix<T>,
    weighted: Matrix<T>,
    /// A derivative at the hidden units.
    hidden: Matrix<T>,
    by_scale: Matrix<T>,
    ones: Vec<T>,
}

impl GradientLayer {
    /// The layer on `2 · half_dim` numbers that changes the given half.
    pub fn new(changes: Half, half_dim: usize, width: usize, activation: Activation) -> Self {
        Self { half_dim, width, changes, activation, subtracts: false }
    }

    fn sign<T: Real>(&self) -> T {
        if self.subtracts { -T::one() } else { T::one() }
    }

    #[inline]
    fn part<'a, T: Real>(&self, z: &'a Matrix<T>, half: Half) -> MatRef<'a, T> {
        z.view().subcols(half as usize * self.half_dim, self.half_dim)
    }

    /// `out ← from`, and then its half `to` gains `± hidden · K`.
    #[inline]
    fn shear<T: Real>(&self, from: &Matrix<T>, to: Half, hidden: &Matrix<T>, k: &Matrix<T>, out: &mut Matrix<T>) {
        let half = out.assign(from).view_mut().subcols_mut(to as usize * self.half_dim, self.half_dim);
        add_product(half, self.sign(), hidden.view(), k.view());
    }

    /// Multiplies a derivative at the hidden units by `a ∘ σ′`.
    #[inline]
    fn times_slope<T: Real>(&self, a: &Matrix<T>, buffers: &mut Buffers<T>) {
        buffers.hidden.combine_row(a.as_slice(), |d, a| d * a);
        match self.activation {
            Activation::Tanh => buffers.hidden.combine(&buffers.activated, |d, s| d * (T::one() - s * s)),
            Activation::Sigmoid => buffers.hidden.combine(&buffers.activated, |d, s| d * s * (T::one() - s)),
        }
    }
}

impl<T: Real> Layer<T> for GradientLayer {
    fn dims(&self) -> [usize; 2] {
        [2 * self.half_dim; 2]
    }

    fn describe(&self) -> String {
        let sign = if self.subtracts { "-" } else { "" };
        format!("{sign}{:?}({}, {}, {:?})", self.changes, self.half_dim, self.width, self.activation)
    }

    fn leaves(&self) -> Vec<Leaf<T>> {
        let width = self.width;
        vec![Leaf::matrix("k", width, self.half_dim), Leaf::vector("b", width).filled(0.0), Leaf::vector("a", width)]
    }

    fn forward(&self, at: At<T>, y: &mut Matrix<T>, work: &mut Workspace) {
        let (k, b, a) = (&at.params[0], at.params[1].as_slice(), at.params[2].as_slice());
        let Buffers { activated, weighted, .. } = work.get::<Buffers<T>>();
        activated.set_product(self.part(at.x, self.changes.other()), k.t());
        let half = T::of(0.5);
        match self.activation {
            Activation::Tanh => activated.combine_row(b, |x, b| x + b),
            Activation::Sigmoid => activated.combine_row(b, move |x, b| half * (x + b)),
        }
        T::tanh_in_place(activated.as_mut_slice());
        if self.activation == Activation::Sigmoid {
            activated.as_mut_slice().iter_mut().for_each(|s| *s = half + half * *s);
        }
        weighted.assign(activated).combine_row(a, |s, a| s * a);
        self.shear(at.x, self.changes, weighted, k, y);
    }

    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        grads: Option<&mut [Matrix<T>]>,
        work: &mut Workspace,
    ) {
        let (k, a, buffers) = (&at.params[0], &at.params[2], work.get::<Buffers<T>>());
        let g_bar = self.part(y_bar, self.changes);
        buffers.hidden.set_product(g_bar, k.t());
        if grads.is_some() {
            buffers.by_scale.assign(&buffers.hidden).combine(&buffers.activated, |d, s| d * s);
        }
        self.times_slope(a, buffers);
        self.shear(y_bar, self.changes.other(), &buffers.hidden, k, x_bar);
        if let Some([k_bar, b_bar, a_bar]) = grads {
            buffers.ones.resize(at.x.rows(), T::one());
            let ones = MatRef::from_row_major_slice(&buffers.ones, 1, at.x.rows());
            add_product(k_bar.view_mut(), self.sign(), buffers.weighted.t(), g_bar);
            add_product(k_bar.view_mut(), self.sign(), buffers.hidden.t(), self.part(at.x, self.changes.other()));
            add_product(b_bar.view_mut(), self.sign(), ones, buffers.hidden.view());
            add_product(a_bar.view_mut(), self.sign(), ones, buffers.by_scale.view());
        }
    }

    fn tangent(&self, at: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        let (k, a, buffers) = (&at.params[0], &at.params[2], work.get::<Buffers<T>>());
        buffers.hidden.set_product(self.part(dx, self.changes.other()), k.t());
        self.times_slope(a, buffers);
        self.shear(dx, self.changes, &buffers.hidden, k, dy);
    }

    fn inverse(&self) -> Option<Arc<dyn Layer<T>>> {
        Some(Arc::new(Self { subtracts: !self.subtracts, ..*self }))
    }
}
