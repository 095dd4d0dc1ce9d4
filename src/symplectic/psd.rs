//! Linear symplectic changes of dimension.

use std::sync::Arc;

use faer::MatRef;

use crate::{
    Real, Result,
    error::require,
    linalg::{Matrix, Stack, add_product, leading_right_vectors, product},
    manifold::nearest_frame,
    nn::{At, Layer, Leaf, Workspace},
};

/// `(q, p) ↦ (Φq, Φp)` to a higher dimension and `(Φᵀq, Φᵀp)` to a lower or equal one, for a frame `Φ`
/// named `frame`. Its inverse applies the transpose.
#[derive(Clone, Copy, Debug)]
pub struct PsdLayer {
    half_dims: [usize; 2],
    transposes: bool,
}

impl PsdLayer {
    /// From `2 · from` numbers to `2 · to`.
    pub fn new(from: usize, to: usize) -> Self {
        Self { half_dims: [from, to], transposes: to <= from }
    }

    /// The matrix that multiplies a row `q` or `p` from the right.
    #[inline]
    fn factor<'a, T: Real>(&self, frame: &'a Matrix<T>) -> MatRef<'a, T> {
        if self.transposes { frame.view() } else { frame.t() }
    }

    /// The frame that makes this layer map between its smaller space and the span of `basis`.
    pub(super) fn frame_for<T: Real>(&self, basis: Matrix<T>, decodes: bool) -> Matrix<T> {
        if decodes == self.transposes { basis.t().into() } else { basis }
    }
}

/// Each row of `out` becomes `(q · factor, p · factor)`.
#[inline]
pub(super) fn on_both_halves<T: Real>(z: MatRef<T>, factor: MatRef<T>, out: &mut Matrix<T>) {
    let ((q, p), (q_out, p_out)) = (z.split_at_col(factor.nrows()), out.view_mut().split_at_col_mut(factor.ncols()));
    product(q_out, q, factor);
    product(p_out, p, factor);
}

impl<T: Real> Layer<T> for PsdLayer {
    fn dims(&self) -> [usize; 2] {
        self.half_dims.map(|half| 2 * half)
    }

    fn describe(&self) -> String {
        format!("Psd({}, {})", self.half_dims[0], self.half_dims[1])
    }

    fn leaves(&self) -> Vec<Leaf<T>> {
        let [from, to] = self.half_dims;
        vec![Leaf::frame("frame", from.max(to), from.min(to))]
    }

    fn forward(&self, at: At<T>, y: &mut Matrix<T>, _: &mut Workspace) {
        on_both_halves(at.x.view(), self.factor(&at.params[0]), y);
    }

    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        grads: Option<&mut [Matrix<T>]>,
        _: &mut Workspace,
    ) {
        on_both_halves(y_bar.view(), self.factor(&at.params[0]).transpose(), x_bar);
        if let Some([frame_bar]) = grads {
            let (wide, narrow) = if self.transposes { (at.x, y_bar) } else { (y_bar, at.x) };
            let [m, k] = frame_bar.shape();
            for half in 0..2 {
                let (wide, narrow) = (wide.view().subcols(half * m, m), narrow.view().subcols(half * k, k));
                add_product(frame_bar.view_mut(), T::one(), wide.transpose(), narrow);
            }
        }
    }

    fn tangent(&self, at: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        self.forward(At { x: dx, ..at }, dy, work);
    }

    fn inverse(&self) -> Option<Arc<dyn Layer<T>>> {
        Some(Arc::new(Self { half_dims: [self.half_dims[1], self.half_dims[0]], transposes: !self.transposes }))
    }
}

/// The `N × n` frame of the cotangent lift (Peng and Mohseni, SIAM J. Sci. Comput. 38, 2016): the
/// leading left singular vectors of all `q` and all `p` side by side, not centred.
///
/// `states` is `B × 2N`, one state a row.
pub fn cotangent_lift<T: Real>(states: &Matrix<T>, n: usize) -> Result<Matrix<T>> {
    require::at_least("the number of states", states.rows(), 1)?;
    require::even("the length of a state", states.cols())?;
    require::up_to("the latent half dimension", n, states.cols() / 2, "half the length of a state")?;
    states.require_finite("the states")?;
    let (q, p) = states.view().split_at_col(states.cols() / 2);
    leading_right_vectors(&Stack::new(vec![q, p]), n).map(nearest_frame)
}
