//! Adam in the tangent space of a frame.

use super::{
    Adam,
    optimizer::Scratch,
    rule::{Step, average},
};
use crate::{
    Real,
    linalg::Matrix,
    manifold::{Retraction, project_off},
};

/// Adam on frames, as in GeometricOptimizers.jl, followed by the Cayley retraction.
///
/// For a gradient `Y A + C`, the second moment has one entry for each entry of `A` and one for each
/// column of `C`, so that dividing by its root keeps the step tangent. The first moment is projected
/// onto each new tangent space. Unlike there, each step's rounding is taken out of the frame again.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "io", derive(serde::Serialize, serde::Deserialize))]
pub struct FactoredStiefelAdam {
    /// `β₁`, `β₂` and `δ`.
    pub adam: Adam,
    /// `α_max`, the greatest length of a step; 1.
    pub max_step: f64,
}

impl Default for FactoredStiefelAdam {
    fn default() -> Self {
        Self { adam: Adam::default(), max_step: 1.0 }
    }
}

impl FactoredStiefelAdam {
    /// `M_A`, `M_C`, `V_A` and `v_C` of an `m × k` frame before the first step.
    pub(super) fn state<T: Real>(m: usize, k: usize) -> Vec<Matrix<T>> {
        [(k, k), (m, k), (k, k), (1, k)].map(|(rows, cols)| Matrix::zeros(rows, cols)).into()
    }

    /// Steps along the Riemannian gradient in `scratch.tangent`.
    pub(super) fn step<T: Real>(
        &self,
        step: Step<T>,
        y: &mut Matrix<T>,
        state: &mut [Matrix<T>],
        scratch: &mut Scratch<T>,
    ) {
        let [m_a, m_c, v_a, v_c] = state else { unreachable!("`state` makes four matrices") };
        let Scratch { tangent, rotation, buffers: [before, inner], .. } = scratch;
        let [first, second] = step.weights;
        m_a.combine(&tangent.vertical, move |m, a| average(m, a, first));
        m_c.combine(&tangent.horizontal, move |m, c| average(m, c, first));
        v_a.combine(&tangent.vertical, move |v, a| average(v, a * a, second));
        for (j, v) in v_c.as_mut_slice().iter_mut().enumerate() {
            let column = tangent.horizontal.col(j);
            *v = average(*v, T::of(T::dot(column, column)), second);
        }

        // The floor keeps rounding noise in an entry with no real gradient from becoming a full step.
        let total: f64 = v_a.as_slice().iter().chain(v_c.as_slice()).map(|v| v.wide()).sum();
        let floor = T::of(self.adam.delta + (T::EPS * total).sqrt());
        tangent.vertical.assign(m_a).combine(v_a, move |m, v| m / (v.sqrt() + floor));
        for (j, v) in v_c.as_slice().iter().enumerate() {
            let factor = (v.sqrt() + floor).recip();
            tangent.horizontal.col_mut(j).iter_mut().zip(m_c.col(j)).for_each(|(c, &m)| *c = factor * m);
        }
        let length = tangent.squared_norm().sqrt();
        tangent.scale(T::of(-step.rate.min(self.max_step / (length + self.adam.delta))));

        before.set_product(y.view(), m_a.view());
        rotation.prepare(Retraction::Cayley, tangent);
        rotation.rotate(y, tangent);
        tangent.set_vertical(T::of(0.5), inner.set_product(y.t(), before.view()));
        m_a.assign(&tangent.vertical);
        project_off(y, m_c, inner);
        // Only a long step takes enough off M_C for the rounding of one projection to matter.
        if step.rate * length > 0.1 {
            project_off(y, m_c, inner);
        }
    }
}
