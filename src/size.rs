//! Sizes that are known when compiling, or only when running.

pub use nalgebra::{Const, Dyn};

/// A size: `Const::<4>` for the compiler to check, `4` or `Dyn(4)` to be checked at run time.
pub trait Size: Copy + Send + Sync + 'static {
    /// The size, if the compiler knows it.
    const STATIC: Option<usize>;
    /// The size.
    fn get(self) -> usize;
}

impl<const N: usize> Size for Const<N> {
    const STATIC: Option<usize> = Some(N);
    fn get(self) -> usize {
        N
    }
}

impl Size for Dyn {
    const STATIC: Option<usize> = None;
    fn get(self) -> usize {
        self.0
    }
}

impl Size for usize {
    const STATIC: Option<usize> = None;
    fn get(self) -> usize {
        self
    }
}

/// The product of two sizes, if the compiler knows both.
pub const fn product(a: Option<usize>, b: Option<usize>) -> Option<usize> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a * b),
        _ => None,
    }
}

/// False only if the compiler knows both sizes and they differ.
pub const fn may_agree(a: Option<usize>, b: Option<usize>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => a == b,
        _ => true,
    }
}
