//! A frontend defined outside the crate: probes that read a field at a few points.

use darboux::{
    Matrix, Real,
    nn::{
        Layer, Leaf,
        autodiff::{AutoLayer, dfdx::prelude::*},
    },
    optim::{Composite, train},
    problems::Waves,
    snapshots::Samples,
    symplectic::*,
};

/// Maps this many readings to 8 coordinates by a learned matrix, and back by another.
struct ProbeFrontend(usize);

impl ProbeFrontend {
    fn leaves<T: Real>(&self) -> [Leaf<T>; 2] {
        [Leaf::matrix("gain", self.0, 8), Leaf::matrix("response", 8, self.0)]
    }
}

impl LayerFrontend for ProbeFrontend {
    fn encoder<T: Real>(&self) -> impl Layer<T> + 'static {
        AutoLayer::new("probes", [self.0, 8], self.leaves(), |[gain, _], readings| readings.matmul(gain))
    }
    fn decoder<T: Real>(&self) -> impl Layer<T> + 'static {
        AutoLayer::new("readings", [8, self.0], self.leaves(), |[_, response], z| z.matmul(response))
    }
}

darboux::modalities! {
    struct Device { grid: Grid => GridFrontend, probes: Probes => ProbeFrontend }
}

fn main() -> darboux::Result<()> {
    let rng = &mut darboux::seeded(1);
    let fields = Waves::<f64>::new(32, 16, 2, rng)?.fluctuations;
    let readings = Matrix::from_fn(32, 12, |b, probe| fields.field(b)[(probe, 3 + probe * 5 % 11)]);
    let device = Device { grid: GridFrontend::new(16, 16, 2, 2)?, probes: ProbeFrontend(12) };
    let model = MultiModal::new(device, Core::psd(4, 2)?)?;
    let mut params = model.init(rng)?;
    model.fit_subspaces(Grid, &mut params, &fields)?;

    let (grid, probes) = (model.observe(Grid, &fields), model.observe(Probes, &readings));
    let loss = relative_squared_error(probes, grid) + relative_squared_error(grid, probes);
    train(&mut params, &loss, Composite::default().with_rate(0.02), 3000)?;
    let errors = model.translate(Probes, Grid, &params, &readings)?.distances(&fields)?;
    println!("first field from 12 probes: relative error {:.3}", errors[0] / fields.norms()[0]);
    Ok(())
}
