//! Sets of frontends, told apart by type.

use super::Frontend;
use crate::{Real, nn::Leaf};

/// What a network needs to know of one of its frontends.
pub struct Member<T> {
    pub(super) name: &'static str,
    pub(super) half_dim: usize,
    pub(super) description: String,
    pub(super) leaves: Vec<Leaf<T>>,
}

impl<T: Real> Member<T> {
    /// `name` comes before the names of the frontend's parameters.
    pub fn new(name: &'static str, frontend: &impl Frontend) -> Self {
        Self { name, half_dim: frontend.half_dim(), description: frontend.describe(), leaves: frontend.leaves() }
    }
}

/// The frontends of a network. [`modalities!`](crate::modalities) declares such a set.
pub trait Modalities: Sync {
    /// Each frontend's `N`, if the compiler knows it.
    const HALF_DIMS: &'static [Option<usize>];
    /// The frontends, in their declared order.
    fn members<T: Real>(&self) -> Vec<Member<T>>;
}

/// A set of frontends that has one for the modality `Tag`.
#[diagnostic::on_unimplemented(message = "this network has no modality `{Tag}`")]
pub trait Has<Tag>: Modalities {
    /// That frontend's type.
    type Frontend: Frontend;
    /// Its name among the [`members`](Modalities::members).
    const NAME: &'static str;
    /// That frontend.
    fn get(&self) -> &Self::Frontend;
}

/// The data that the modality `Tag` of `Set` takes.
pub type Data<Set, Tag, T> = <<Set as Has<Tag>>::Frontend as Frontend>::Data<T>;

/// A set of one frontend. Its modality is [`Only`], and its parameters are named `frontend.…`.
#[derive(Clone, Debug)]
pub struct Single<F>(pub F);

/// The modality of a [`Single`].
#[derive(Clone, Copy, Debug)]
pub struct Only;

impl<F: Frontend> Modalities for Single<F> {
    const HALF_DIMS: &'static [Option<usize>] = &[F::HALF_DIM];
    fn members<T: Real>(&self) -> Vec<Member<T>> {
        vec![Member::new(Self::NAME, &self.0)]
    }
}

impl<F: Frontend> Has<Only> for Single<F> {
    type Frontend = F;
    const NAME: &'static str = "frontend";
    fn get(&self) -> &F {
        &self.0
    }
}

/// Declares a struct of frontends, and for each a unit struct that names its modality.
///
/// ```
/// use darboux::{Matrix, size::Const, symplectic::*};
///
/// darboux::modalities! {
///     struct Plasma { grid: Grid => GridFrontend<Const<2>, Const<2>>, particles: Particles => ParticleFrontend }
/// }
/// let plasma = Plasma { grid: GridFrontend::new(16, 16, Const, Const)?, particles: ParticleFrontend::new(8, 1, 4)? };
/// let model = MultiModal::new(plasma, Core::psd(Const::<4>, 2)?)?;
/// let params = model.init(&mut darboux::seeded(0))?;
/// let fields = model.translate(Particles, Grid, &params, &Matrix::<f32>::zeros(3, 16))?;
/// assert_eq!(fields.shape(), [3, 16, 16]);
/// # Ok::<(), darboux::Error>(())
/// ```
///
/// A modality that the network does not have fails to compile,
///
/// ```compile_fail,E0277
/// # use darboux::{Matrix, nn::Params, symplectic::*};
/// # darboux::modalities! { struct Plasma { grid: Grid => GridFrontend } }
/// struct Particles;
/// fn f(model: MultiModal<f32, Plasma>, params: Params<f32>, latent: Matrix<f32>) {
///     model.decode(Particles, &params, &latent);
/// }
/// ```
///
/// as does the wrong data for a modality,
///
/// ```compile_fail,E0308
/// # use darboux::{nn::Params, snapshots::Factors, symplectic::*};
/// # darboux::modalities! { struct Plasma { grid: Grid => GridFrontend } }
/// fn f(model: MultiModal<f32, Plasma>, params: Params<f32>, factors: Factors<f32>) {
///     model.encode(Grid, &params, &factors);
/// }
/// ```
///
/// and a frontend that does not fit the core, where both sizes are constants. `cargo build` shows
/// this one, and `cargo check` does not.
///
/// ```compile_fail,E0080
/// # use darboux::{size::Const, symplectic::*};
/// let grid = GridFrontend::new(16, 16, Const::<2>, Const::<2>)?;
/// MultiModal::<f32, _>::new(Single(grid), Core::psd(Const::<5>, 2)?)?;
/// # Ok::<(), darboux::Error>(())
/// ```
#[macro_export]
macro_rules! modalities {
    ($(#[$attribute:meta])* $visibility:vis struct $set:ident { $($field:ident: $tag:ident => $frontend:ty),+ $(,)? }) => {
        $(#[$attribute])*
        $visibility struct $set {
            $(
                #[doc = concat!("The frontend of [`", stringify!($tag), "`].")]
                $visibility $field: $frontend,
            )+
        }

        impl $crate::symplectic::Modalities for $set {
            const HALF_DIMS: &'static [Option<usize>] = &[$(<$frontend as $crate::symplectic::Frontend>::HALF_DIM),+];
            fn members<T: $crate::Real>(&self) -> Vec<$crate::symplectic::Member<T>> {
                vec![$($crate::symplectic::Member::new(stringify!($field), &self.$field)),+]
            }
        }

        $(
            #[doc = concat!("A modality of [`", stringify!($set), "`].")]
            #[derive(Clone, Copy, Debug)]
            $visibility struct $tag;

            impl $crate::symplectic::Has<$tag> for $set {
                type Frontend = $frontend;
                const NAME: &'static str = stringify!($field);
                fn get(&self) -> &$frontend {
                    &self.$field
                }
            }
        )+
    };
}
