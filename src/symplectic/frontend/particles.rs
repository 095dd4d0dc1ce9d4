//! The frontend of particle states.

use std::marker::PhantomData;

use faer::MatRef;

use super::LayerFrontend;
use crate::{
    Real, Result,
    error::require,
    linalg::{Matrix, add_product, product},
    nn::{At, Layer, Leaf, Workspace},
    simd::dispatch,
    size::{self, Size},
};

/// The frontend of `M` particles in `d` dimensions, which it reduces to `K` canonical slots: `N = K · d`.
///
/// A sample is one row `(vec q, vec p)`, with the `d` coordinates of each particle together. It is
///
/// 1. ordered by the first coordinate of `q`, ascending;
/// 2. split into its centre of mass `Σ q / √M` and `M − 1` relative modes, by the Helmert matrix;
/// 3. the modes ordered by `‖q‖² + ‖p‖²`, descending, and projected on the `(M−1) × (K−1)` frame `relative`.
///
/// Both sorts are stable, so relabelling changes nothing as long as the first coordinates differ.
/// Derivatives hold the two orders fixed. The inverse is a linear symplectic embedding that undoes
/// neither sort, so encoding a decoded state does not give the same slots.
#[derive(Clone, Copy, Debug)]
pub struct ParticleFrontend<D = usize, K = usize> {
    sizes: Sizes,
    slots: PhantomData<(D, K)>,
}

impl<D: Size, K: Size> ParticleFrontend<D, K> {
    /// For `particles ≥ 2`, `dimensions ≥ 1` and `1 ≤ slots ≤ particles`.
    pub fn new(particles: usize, dimensions: D, slots: K) -> Result<Self> {
        require::at_least("the number of particles", particles, 2)?;
        require::at_least("the number of dimensions", dimensions.get(), 1)?;
        require::up_to("the number of slots", slots.get(), particles, "the number of particles")?;
        Ok(Self { sizes: Sizes { particles, d: dimensions.get(), slots: slots.get() }, slots: PhantomData })
    }
}

impl<D: Size, K: Size> LayerFrontend for ParticleFrontend<D, K> {
    const STATIC_HALF_DIM: Option<usize> = size::product(D::STATIC, K::STATIC);
    fn encoder<T: Real>(&self) -> impl Layer<T> + 'static {
        Encoder(self.sizes)
    }
    fn decoder<T: Real>(&self) -> impl Layer<T> + 'static {
        Decoder(self.sizes)
    }
}

/// In a batch, one particle or mode of `q` or of `p` is a contiguous *block* of `B · d` entries.
#[derive(Clone, Copy, Debug)]
struct Sizes {
    particles: usize,
    d: usize,
    slots: usize,
}

#[derive(Default)]
struct Buffers<T> {
    /// The centre of mass and the relative modes, in the order in which the frame meets them.
    modes: Matrix<T>,
    spare: [Matrix<T>; 2],
    helmert: Helmert<T>,
    /// For each sample, the order of its particles; and of its centre of mass and modes.
    orders: [Vec<usize>; 2],
    keys: Vec<(f64, usize)>,
}

/// The orthogonal matrix `[1/√M, H]`, applied by running sums. Column `k` of it has `1/√(k(k+1))` in
/// the rows above `k`, and `−k` times that in row `k`.
#[derive(Default)]
struct Helmert<T> {
    weights: Vec<T>,
    sum: Vec<T>,
}

impl<T: Real> Helmert<T> {
    /// From particles to modes or, if `transposed`, back.
    fn apply(&mut self, m: usize, transposed: bool, from: &Matrix<T>, to: &mut Matrix<T>) {
        if self.weights.len() != m {
            self.weights = (0..m).map(|k| T::of(1.0 / (if k == 0 { m } else { k * (k + 1) } as f64).sqrt())).collect();
        }
        let block = from.as_slice().len() / (2 * m);
        self.sum.resize(block, T::zero());
        let (weights, sum) = (&self.weights[..], &mut self.sum[..]);
        let to = to.resize(from.rows(), from.cols()).as_mut_slice();
        dispatch(
            #[inline(always)]
            move || {
                for (from, to) in from.as_slice().chunks_exact(m * block).zip(to.chunks_exact_mut(m * block)) {
                    let ((first, from), (first_out, to)) = (from.split_at(block), to.split_at_mut(block));
                    let others = from.chunks_exact(block).zip(to.chunks_exact_mut(block)).zip(1..m);
                    let (start, end) = if transposed { (weights[0], T::one()) } else { (T::one(), weights[0]) };
                    sum.iter_mut().zip(first).for_each(|(sum, &x)| *sum = start * x);
                    if transposed {
                        for ((from, to), k) in others.rev() {
                            for ((to, &x), sum) in to.iter_mut().zip(from).zip(&mut *sum) {
                                (*to, *sum) = (*sum - T::of(k as f64) * weights[k] * x, *sum + weights[k] * x);
                            }
                        }
                    } else {
                        for ((from, to), k) in others {
                            for ((to, &x), sum) in to.iter_mut().zip(from).zip(&mut *sum) {
                                (*to, *sum) = (weights[k] * (*sum - T::of(k as f64) * x), *sum + x);
                            }
                        }
                    }
                    first_out.iter_mut().zip(&*sum).for_each(|(x, &sum)| *x = end * sum);
                }
            },
        );
    }
}

impl Sizes {
    fn describe(&self) -> String {
        format!("Particles({}, {}, {})", self.particles, self.d, self.slots)
    }

    fn leaves<T: Real>(&self) -> Vec<Leaf<T>> {
        Vec::from_iter((self.slots > 1).then(|| Leaf::frame("relative", self.particles - 1, self.slots - 1)))
    }

    /// `Φ`, which has no columns if there is only one slot.
    fn frame<'a, T: Real>(&self, params: &'a [Matrix<T>]) -> MatRef<'a, T> {
        params.first().map_or(MatRef::from_column_major_slice(&[], self.particles - 1, 0), Matrix::view)
    }

    /// Copies the first block of `q` and of `p`, and multiplies the others by `factor`.
    fn mix<T: Real>(&self, from: &Matrix<T>, factor: MatRef<T>, to: &mut Matrix<T>) {
        let (m, n) = (factor.nrows() + 1, factor.ncols() + 1);
        to.resize(from.rows(), 2 * n * self.d);
        for half in 0..2 {
            let (centre, others) = from.reshaped(2 * m).subcols(half * m, m).split_at_col(1);
            let (mut centre_out, others_out) = to.reshaped_mut(2 * n).subcols_mut(half * n, n).split_at_col_mut(1);
            centre_out.copy_from(centre);
            product(others_out, others, factor);
        }
    }

    /// `Φ̄ += modesᵀ slots`, over the relative blocks of both halves.
    fn add_gradient<T: Real>(&self, modes: &Matrix<T>, slots: &Matrix<T>, grads: Option<&mut [Matrix<T>]>) {
        let (m, n) = (self.particles, self.slots);
        if let Some([frame_bar]) = grads {
            for half in 0..2 {
                let modes = modes.reshaped(2 * m).subcols(half * m + 1, m - 1);
                add_product(
                    frame_bar.view_mut(),
                    T::one(),
                    modes.transpose(),
                    slots.reshaped(2 * n).subcols(half * n + 1, n - 1),
                );
            }
        }
    }

    /// Lists for each sample the indices `0..M` by ascending `key(row, index)`, ties in their order.
    fn sort(
        &self,
        rows: usize,
        keys: &mut Vec<(f64, usize)>,
        order: &mut Vec<usize>,
        key: impl Fn(usize, usize) -> f64,
    ) {
        order.clear();
        for row in 0..rows {
            keys.clear();
            // Adding zero makes −0 equal to +0.
            keys.extend((0..self.particles).map(|i| (key(row, i) + 0.0, i)));
            keys.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            order.extend(keys.iter().map(|&(_, i)| i));
        }
    }

    /// Puts each sample's blocks in their `order` or, if `undo`, back.
    fn permute<T: Real>(&self, order: &[usize], undo: bool, from: &Matrix<T>, to: &mut Matrix<T>) {
        let (m, d) = (self.particles, self.d);
        to.resize(from.rows(), from.cols());
        for (row, order) in order.chunks_exact(m).enumerate() {
            for (place, &i) in order.iter().enumerate() {
                let (target, source) = if undo { (i, place) } else { (place, i) };
                for offset in (0..d).chain(m * d..m * d + d) {
                    to[(row, target * d + offset)] = from[(row, source * d + offset)];
                }
            }
        }
    }
}

struct Encoder(Sizes);

impl<T: Real> Layer<T> for Encoder {
    fn dims(&self) -> [usize; 2] {
        [self.0.particles, self.0.slots].map(|count| 2 * self.0.d * count)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn leaves(&self) -> Vec<Leaf<T>> {
        self.0.leaves()
    }

    fn forward(&self, at: At<T>, y: &mut Matrix<T>, work: &mut Workspace) {
        let (sizes @ Sizes { particles: m, d, .. }, rows) = (self.0, at.x.rows());
        let Buffers { modes, spare: [sorted, unsorted], helmert, orders, keys } = work.get::<Buffers<T>>();
        sizes.sort(rows, keys, &mut orders[0], |row, i| at.x[(row, i * d)].wide());
        sizes.permute(&orders[0], false, at.x, sorted);
        helmert.apply(m, false, sorted, unsorted);
        sizes.sort(rows, keys, &mut orders[1], |row, i| {
            let entries = (0..d).chain(m * d..m * d + d).map(|offset| unsorted[(row, i * d + offset)].wide());
            if i == 0 { f64::NEG_INFINITY } else { -entries.map(|x| x * x).sum::<f64>() }
        });
        sizes.permute(&orders[1], false, unsorted, modes);
        sizes.mix(modes, sizes.frame(at.params), y);
    }

    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        grads: Option<&mut [Matrix<T>]>,
        work: &mut Workspace,
    ) {
        let (sizes, Buffers { modes, spare: [first, second], helmert, orders, .. }) =
            (self.0, work.get::<Buffers<T>>());
        sizes.add_gradient(modes, y_bar, grads);
        sizes.mix(y_bar, sizes.frame(at.params).transpose(), first);
        sizes.permute(&orders[1], true, first, second);
        helmert.apply(sizes.particles, true, second, first);
        sizes.permute(&orders[0], true, first, x_bar);
    }

    fn tangent(&self, at: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        let (sizes, Buffers { spare: [first, second], helmert, orders, .. }) = (self.0, work.get::<Buffers<T>>());
        sizes.permute(&orders[0], false, dx, first);
        helmert.apply(sizes.particles, false, first, second);
        sizes.permute(&orders[1], false, second, first);
        sizes.mix(first, sizes.frame(at.params), dy);
    }
}

struct Decoder(Sizes);

impl<T: Real> Layer<T> for Decoder {
    fn dims(&self) -> [usize; 2] {
        [self.0.slots, self.0.particles].map(|count| 2 * self.0.d * count)
    }

    fn describe(&self) -> String {
        format!("-{}", self.0.describe())
    }

    fn leaves(&self) -> Vec<Leaf<T>> {
        self.0.leaves()
    }

    fn forward(&self, at: At<T>, y: &mut Matrix<T>, work: &mut Workspace) {
        let Buffers { modes, helmert, .. } = work.get::<Buffers<T>>();
        self.0.mix(at.x, self.0.frame(at.params).transpose(), modes);
        helmert.apply(self.0.particles, true, modes, y);
    }

    fn pullback(
        &self,
        at: At<T>,
        y_bar: &Matrix<T>,
        x_bar: &mut Matrix<T>,
        grads: Option<&mut [Matrix<T>]>,
        work: &mut Workspace,
    ) {
        let Buffers { modes, helmert, .. } = work.get::<Buffers<T>>();
        helmert.apply(self.0.particles, false, y_bar, modes);
        self.0.add_gradient(modes, at.x, grads);
        self.0.mix(modes, self.0.frame(at.params), x_bar);
    }

    fn tangent(&self, at: At<T>, dx: &Matrix<T>, dy: &mut Matrix<T>, work: &mut Workspace) {
        self.forward(At { x: dx, ..at }, dy, work);
    }
}
