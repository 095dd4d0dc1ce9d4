//! The network written out once more from its definition, on dense fields and in dfdx. Every built-in
//! value and pullback must agree with it.

use std::cell::RefCell;

use darboux::{
    Matrix, Real,
    nn::{
        Params,
        autodiff::{self, Traced, dfdx::prelude::*},
    },
    snapshots::Samples,
    symplectic::*,
};

use crate::support::{Result, *};

in_both_precisions!(every_loss_and_gradient_agrees_with_dfdx);

type Value<T> = Tensor<(usize, usize), T, Cpu>;
/// `q` and `p` of one sample, as rows.
type State<T> = [Value<T>; 2];

/// Keeps one tape for all operations, so that values can be used any number of times.
struct Oracle<'a, T: Real> {
    tape: RefCell<OwnedTape<T, Cpu>>,
    leaves: Vec<Value<T>>,
    setup: &'a Setup<T>,
    sizes: Sizes,
}

fn table<T: Real>(rows: usize, cols: usize, f: impl Fn(usize, usize) -> f64) -> Value<T> {
    autodiff::constant(&Matrix::from_fn(rows, cols, |i, j| T::of(f(i, j))))
}

fn taped<T: Real>(x: &Value<T>) -> Traced<T> {
    x.clone().put_tape(OwnedTape::default())
}

/// The matrix that puts the entries of a row in ascending order of `keys`.
fn sorting<T: Real>(keys: Vec<f64>) -> Value<T> {
    let mut order = Vec::from_iter(0..keys.len());
    order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
    table(keys.len(), keys.len(), |i, j| f64::from(order[j] == i))
}

impl<T: Real> Oracle<'_, T> {
    fn keep(&self, x: Traced<T>) -> Value<T> {
        let (value, tape) = x.split_tape();
        self.tape.replace(self.tape.take().merge(tape));
        value
    }
    fn mul(&self, a: &Value<T>, b: &Value<T>) -> Value<T> {
        // dfdx cannot differentiate a product of a tensor with itself, so one factor is copied.
        self.keep(taped(a).matmul(taped(b) * T::one()))
    }
    fn t(&self, a: &Value<T>) -> Value<T> {
        self.keep(taped(a).permute::<_, Axes2<1, 0>>().contiguous())
    }
    fn add(&self, a: &Value<T>, weight: f64, b: &Value<T>) -> Value<T> {
        self.keep(taped(a) + taped(&self.keep(taped(b) * table(b.shape().0, b.shape().1, |_, _| weight))))
    }
    fn reshaped(&self, a: &Value<T>, shape: (usize, usize)) -> Value<T> {
        self.keep(taped(a).reshape_like(&shape))
    }
    /// `‖a − b‖²`, as a `1 × 1` matrix.
    fn distance(&self, a: &Value<T>, b: &Value<T>) -> Value<T> {
        let row = self.reshaped(&self.add(a, -1.0, b), (1, a.shape().0 * a.shape().1));
        self.mul(&row, &self.t(&row))
    }
    fn leaf(&self, name: &str) -> &Value<T> {
        &self.leaves[self.setup.params.position(name).expect("a leaf")]
    }

    /// What multiplies a field from the left, and from the right for each parity; inverted if asked.
    fn weights(&self, inverted: bool) -> (Value<T>, [Value<T>; 2]) {
        use darboux::faer::linalg::solvers::DenseSolveCore;
        let [nx, nv] = self.sizes.grid;
        let [rx, rv] = self.setup.metric.clone().unwrap_or([nx, nv].map(|n| Matrix::identity(n, n)));
        let [rx, rv] = [rx.view(), rv.t()]
            .map(|r| if inverted { r.full_piv_lu().inverse().transpose().to_owned() } else { r.to_owned() });
        let [rx, rv] = [rx, rv].map(|r| table(r.nrows(), r.ncols(), |i, j| r[(i, j)]));
        let parts = [1.0, -1.0].map(|sign| {
            let split = table(nv, nv / 2, |i, j| (f64::from(i == j) + sign * f64::from(i == nv - 1 - j)) / 2f64.sqrt());
            if rv.shape().0 == nv { self.mul(&rv, &split) } else { self.mul(&split, &rv) }
        });
        (rx, parts)
    }

    fn field_in(&self, name: &str, field: &Value<T>) -> State<T> {
        let ((rx, parts), [mx, mv]) = (self.weights(false), self.sizes.modes);
        let left = self.mul(&self.t(self.leaf(&format!("{name}.x"))), &self.mul(&rx, field));
        parts.map(|part| {
            self.reshaped(&self.t(&self.mul(&self.mul(&left, &part), self.leaf(&format!("{name}.v")))), (1, mx * mv))
        })
    }

    fn field_out(&self, name: &str, z: &State<T>) -> Value<T> {
        let ((rx, parts), [mx, mv]) = (self.weights(true), self.sizes.modes);
        let [even, odd] = [0, 1].map(|half| {
            let profiles =
                self.mul(&self.mul(&parts[half], self.leaf(&format!("{name}.v"))), &self.reshaped(&z[half], (mv, mx)));
            self.mul(&self.mul(&self.t(&rx), self.leaf(&format!("{name}.x"))), &self.t(&profiles))
        });
        self.add(&even, 1.0, &odd)
    }

    /// The centre-of-mass row, the Helmert matrix, and what puts the relative slots after the first.
    fn particle_tables(&self) -> [Value<T>; 3] {
        let (m, slots) = (self.sizes.particles, self.sizes.modes[0] * self.sizes.modes[1]);
        let helmert = |i: usize, c: usize| {
            (f64::from(i <= c) - (c + 1) as f64 * f64::from(i == c + 1)) / (((c + 1) * (c + 2)) as f64).sqrt()
        };
        let centre = table(m, slots, |_, k| f64::from(k == 0) / (m as f64).sqrt());
        let relative = match slots {
            1 => table(m - 1, 1, |_, _| 0.0),
            _ => self.mul(self.leaf("particles.relative"), &table(slots - 1, slots, |i, j| f64::from(i + 1 == j))),
        };
        [centre, table(m, m - 1, helmert), relative]
    }

    fn particles_in(&self, x: &State<T>) -> State<T> {
        let [centre, helmert, relative] = self.particle_tables();
        let by_position = sorting(x[0].as_vec().into_iter().map(T::wide).collect());
        let modes = x.each_ref().map(|half| self.mul(&self.mul(half, &by_position), &helmert));
        let by_size =
            sorting(modes[0].as_vec().iter().zip(modes[1].as_vec()).map(|(q, p)| -q.wide().hypot(p.wide())).collect());
        [0, 1].map(|half| {
            self.add(&self.mul(&x[half], &centre), 1.0, &self.mul(&self.mul(&modes[half], &by_size), &relative))
        })
    }

    fn particles_out(&self, z: &State<T>) -> State<T> {
        let [centre, helmert, relative] = self.particle_tables();
        let basis = self.t(&self.add(&centre, 1.0, &self.mul(&helmert, &relative)));
        z.each_ref().map(|half| self.mul(half, &basis))
    }

    /// The decoder, or its layers inverted in reverse order.
    fn core(&self, mut z: State<T>, decodes: bool) -> State<T> {
        let core = self.sizes.core;
        let steps =
            ladder(self.sizes.latent, self.sizes.modes[0] * self.sizes.modes[1], core.blocks).expect("sizes").len() - 1;
        let run = |count: usize| (0..count).map(|i| Some((i + core.first as usize) % 2));
        let mut layers = Vec::from_iter(
            (0..steps).flat_map(|_| run(core.layers).chain([None])).chain(run(core.ambient_layers)).enumerate(),
        );
        if !decodes {
            layers.reverse();
        }
        for (i, changes) in layers {
            let leaf = |name: &str| self.leaf(&format!("core.{i}.{name}"));
            let Some(half) = changes else {
                let frame = leaf("frame");
                let factor = if decodes == (frame.shape().0 > frame.shape().1) { self.t(frame) } else { frame.clone() };
                z = z.map(|half| self.mul(&half, &factor));
                continue;
            };
            let hidden = taped(&self.add(&self.mul(&z[1 - half], &self.t(leaf("k"))), 1.0, leaf("b")));
            let activated = if core.activation == Activation::Tanh { hidden.tanh() } else { hidden.sigmoid() };
            let shear = self.mul(&self.keep(activated * taped(leaf("a"))), leaf("k"));
            z[half] = self.add(&z[half], if decodes { 1.0 } else { -1.0 }, &shear);
        }
        z
    }

    /// [`Setup::loss`], plus the alignment of the particles with the grid.
    fn loss(&self) -> Value<T> {
        let (setup, m) = (self.setup, self.sizes.particles);
        let dense = setup.factors.assemble().expect("finite fields");
        let number = |x: f64| table::<T>(1, 1, |_, _| x);
        let both =
            |a: &State<T>, b: &State<T>| self.add(&self.distance(&a[0], &b[0]), 1.0, &self.distance(&a[1], &b[1]));
        let mut sums = [(); 7].map(|()| number(0.0));
        for b in 0..self.sizes.batch {
            let fields = [&setup.fields, &dense].map(|fields| autodiff::constant(&fields.field(b).into()));
            let particles = [0, m].map(|first| table(1, m, |_, j| setup.particles[(b, first + j)].wide()));
            let [grid, dlra] = [(0, "grid"), (1, "dlra")].map(|(i, name)| {
                let latent = self.core(self.field_in(name, &fields[i]), false);
                let rebuilt = self.field_out(name, &self.core(latent.clone(), true));
                let drift = both(&self.core(self.field_in(name, &rebuilt), false), &latent);
                (latent, self.distance(&rebuilt, &fields[i]), drift)
            });
            let crossed = self.distance(&self.field_out("grid", &self.core(dlra.0.clone(), true)), &fields[0]);
            let cross_modal = self.add(&both(&dlra.0, &grid.0), 1.0, &crossed);
            let translated = both(&self.particles_out(&self.core(grid.0.clone(), true)), &particles);
            let aligned = both(&self.core(self.particles_in(&particles), false), &grid.0);
            for (sum, term) in sums.iter_mut().zip([grid.1, grid.2, dlra.1, dlra.2, cross_modal, translated, aligned]) {
                *sum = self.add(sum, 1.0, &term);
            }
        }
        let square = |norms: Vec<f64>| norms.iter().map(|norm| norm * norm).sum::<f64>();
        let mut total = self.add(&number(0.0), 0.01, &self.add(&sums[4], 1.0, &sums[6]));
        total = self.add(&total, 1.0 / square(setup.particles.norms()), &sums[5]);
        for (i, fields) in [(0, &setup.fields), (2, &dense)] {
            let size = square(fields.norms()) + 1e-6;
            let root = self.keep(taped(&self.add(&sums[i], 1.0, &number(1e-6))).sqrt());
            total = self.add(&total, size.sqrt().recip(), &self.add(&root, -1.0, &number(1e-3)));
            total = self.add(&total, 1e-2 / size, &sums[i + 1]);
        }
        total
    }
}

fn joined<T: Real>(values: &[Matrix<T>]) -> Matrix<T> {
    Matrix::from_row(&Vec::from_iter(values.iter().flat_map(Matrix::as_slice).copied()))
}

fn every_loss_and_gradient_agrees_with_dfdx<T: Real>() -> Result {
    property(40, sizes(), |sizes, rng| {
        // A model that can be exact has a loss that is all rounding, and so has its gradient.
        let sizes = Sizes { batch: 1 + sizes.batch % 5, grid: [sizes.grid[0] + 1, sizes.grid[1]], ..sizes };
        let setup = Setup::<T>::new(sizes, usize::MAX, rng)?;
        let (model, params): (_, &Params<T>) = (&setup.model, &setup.params);
        let aligned = CrossModal { align: 0.01, cross: 0.0 };
        let loss = setup.loss()
            + aligned.between(model.observe(Particles, &setup.particles), model.observe(Grid, &setup.fields));
        let (value, gradient) = loss.gradient(params)?;

        let (expected, slopes) = autodiff::gradient(&Vec::from_iter(params.values()), |leaves| {
            let leaves = leaves.into_iter().map(|leaf| leaf.split_tape().0).collect();
            let oracle = Oracle { tape: RefCell::default(), leaves, setup: &setup, sizes };
            oracle.loss().put_tape(oracle.tape.take()).sum()
        });
        assert_eps!((value / expected.wide() - 1.0).abs(), 50);
        assert_eps!(relative(&joined(gradient.values()), &joined(&slopes)), 300);
        Ok(())
    })
}
