//! Entrywise rules on frames, through a global section `Λ = [Y Y⊥]`.

use rand::Rng;

use super::{Rule, optimizer::Scratch, rule::Step};
use crate::{
    Real, Result,
    error::require,
    linalg::{Matrix, orthonormalize},
    manifold::{Restorer, Retraction, project_off},
};

/// The section has `m²` entries, and is made orthonormal in `O(m³)`.
const MAX_ROWS: usize = 4096;

/// `Y⊥`, then the moments of `A`, then those of `Ĉ = Y⊥ᵀ C`. The plain gradient needs none of them.
pub(super) fn state<T: Real>(rule: Rule, y: &Matrix<T>, rng: &mut impl Rng) -> Result<Vec<Matrix<T>>> {
    let [m, k] = y.shape();
    if rule == Rule::Gradient {
        return Ok(vec![]);
    }
    require::at_most("the number of rows of a frame", m, MAX_ROWS, "for a global section; use FactoredStiefelAdam")?;
    let mut both = Matrix::gaussian(m, m, rng);
    both.columns_mut(0..k).copy_from_slice(y.as_slice());
    let complement = orthonormalize(&both).view().subcols(k, m - k).into();
    Ok([vec![complement], rule.moments(k, k), rule.moments(m - k, k)].concat())
}

/// Steps along the Riemannian gradient in `scratch.tangent`.
pub(super) fn step<T: Real>(
    (rule, retraction): (Rule, Retraction),
    step: Step<T>,
    y: &mut Matrix<T>,
    state: &mut [Matrix<T>],
    (scratch, restorer): (&mut Scratch<T>, &mut Restorer<T>),
) {
    let Scratch { tangent, rotation, buffers: [c_hat, inner] } = scratch;
    let Some((complement, moments)) = state.split_first_mut() else {
        tangent.scale(T::of(-step.rate));
        rotation.prepare(retraction, tangent);
        return rotation.rotate(y, tangent);
    };
    let (of_vertical, of_horizontal) = moments.split_at_mut(moments.len() / 2);
    rule.increment(step, &mut tangent.vertical, of_vertical);
    rule.increment(step, c_hat.set_product(complement.t(), tangent.horizontal.view()), of_horizontal);
    tangent.horizontal.set_product(complement.view(), c_hat.view());
    rotation.prepare(retraction, tangent);
    rotation.rotate_complement(y, tangent, complement, c_hat);
    rotation.rotate(y, tangent);
    project_off(y, complement, inner);
    // Restoring Y⊥ costs as much as m/k steps, and its drift over so many is far below √eps.
    if step.t == 1 || step.t.is_multiple_of(16 * y.rows() / y.cols().max(1)) {
        restorer.restore(complement);
    }
}
