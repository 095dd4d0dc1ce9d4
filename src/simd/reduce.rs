//! Sums of products over slices.

use pulp::{Simd, WithSimd};

use super::lanes::{Element, Lanes, Wide};

/// Entries summed in the working precision before the sum moves to `f64`: rounding then does not
/// grow with the length.
const BLOCK: usize = 2048;

/// `Σ aᵢ bᵢ`, or `Σ (aᵢ − s bᵢ)²` with `subtract = Some(s)`.
pub struct Products<'a, T> {
    pub a: &'a [T],
    pub b: &'a [T],
    pub subtract: Option<T>,
}

impl<T: Element + Into<f64>> WithSimd for Products<'_, T> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        assert_eq!(self.a.len(), self.b.len());
        let count = <Wide<S> as Lanes<T>>::COUNT;
        let mut total = 0.0;
        for (a, b) in self.a.chunks(BLOCK).zip(self.b.chunks(BLOCK)) {
            let mut sums = [T::splat(simd, T::zero()); 4];
            let mut at = 0;
            while at + 4 * count <= a.len() {
                for sum in &mut sums {
                    // SAFETY: the loop condition leaves four registers in both slices.
                    let (x, y) = unsafe { (Wide(simd).load(a.as_ptr().add(at)), Wide(simd).load(b.as_ptr().add(at))) };
                    *sum = self.term(simd, x, y, *sum);
                    at += count;
                }
            }
            for (a, b) in a[at..].chunks(count).zip(b[at..].chunks(count)) {
                sums[0] = self.term(simd, T::padded(simd, a), T::padded(simd, b), sums[0]);
            }
            let one = T::splat(simd, T::one());
            let pairs = (T::fused(simd, one, sums[0], sums[1]), T::fused(simd, one, sums[2], sums[3]));
            total += T::total(simd, T::fused(simd, one, pairs.0, pairs.1)).into();
        }
        total
    }
}

impl<T: Element> Products<'_, T> {
    #[inline(always)]
    fn term<S: Simd>(&self, simd: S, x: T::Register<S>, y: T::Register<S>, sum: T::Register<S>) -> T::Register<S> {
        match self.subtract {
            None => T::fused(simd, x, y, sum),
            Some(scale) => {
                let difference = T::fused(simd, T::splat(simd, -scale), y, x);
                T::fused(simd, difference, difference, sum)
            }
        }
    }
}
