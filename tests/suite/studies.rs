//! The claims of the reproductions.

use darboux::{Real, optim::Composite};
use rayon::prelude::*;
use reproduction::multimodal::{Experiment, Size};

use crate::support::*;

in_both_precisions!(multimodal_claims_hold_on_forty_seeds);

fn multimodal_claims_hold_on_forty_seeds<T: Real>() -> Result {
    let runs =
        Vec::from_iter([Size::Smoke, Size::Full].into_iter().flat_map(|size| (0..40).map(move |seed| (size, seed))));
    runs.into_par_iter().try_for_each(|(size, seed)| {
        let experiment = Experiment::<T>::new(size, seed)?;
        let (params, _) = experiment.trained(&experiment.loss(), Composite::default())?;
        let controls = if seed < 3 { experiment.controls(&params)?.to_vec() } else { vec![] };
        for claim in experiment.claims(&params)?.iter().chain(&controls) {
            assert!(claim.holds(), "{size:?}, seed {seed}: {claim:?}");
        }
        assert_eps!(params.orthonormality() * T::EPS, 10);
        Ok(())
    })
}
