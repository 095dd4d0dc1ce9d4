//! The scalar types.

use std::{
    fmt::{Debug, Display, LowerExp},
    iter::Sum,
    ops::DerefMut,
};

use dfdx::{
    dtypes::Dtype,
    tensor::{Cpu, Storage},
    tensor_ops::Device,
};
use faer::traits::imply::Imply;
use num_traits::{Float, NumAssign};

use crate::simd::Kernels;

/// `f32` or `f64`. Under `T: Real` alone, code can use `Float`'s methods, faer and dfdx.
pub trait Real:
    Float
    + NumAssign
    + Sum
    + Display
    + LowerExp
    + Kernels
    + faer::traits::RealField
    + Dtype
    // A `where Cpu: Device<Self>` would have to be repeated by every user; `Imply` is inherited.
    + Imply<Cpu, Is: Device<Self> + Storage<Self, Vec = Self::Buffer>>
{
    /// dfdx's storage, named so that its gradients can be read.
    #[doc(hidden)]
    type Buffer: DerefMut<Target = Vec<Self>> + Clone + Debug + Send + Sync;
    /// `"f32"` or `"f64"`.
    const NAME: &'static str;
    /// The machine epsilon, 2⁻²³ or 2⁻⁵².
    const EPS: f64;
    /// The nearest value to `x`.
    fn of(x: f64) -> Self;
    /// The same value as an `f64`.
    fn wide(self) -> f64;
}

macro_rules! real {
    ($t:ident) => {
        impl Real for $t {
            type Buffer = <Cpu as Storage<$t>>::Vec;
            const NAME: &'static str = stringify!($t);
            const EPS: f64 = $t::EPSILON as f64;
            #[inline(always)]
            fn of(x: f64) -> Self {
                x as $t
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
        }
    };
}
real!(f32);
real!(f64);
