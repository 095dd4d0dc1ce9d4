//! Update rules, retractions and the optimizers on their own.

use std::sync::Arc;

use darboux::{
    Matrix, Real,
    faer::{self, linalg::solvers::Solve},
    linalg::orthonormalize,
    manifold::{Frames, Manifold, Retraction, Tangent, defect, nearest_frame},
    nn::{Leaf, Params, Space},
    optim::*,
    seeded,
};
use proptest::sample::select;

use crate::support::*;

in_both_precisions!(
    retractions_equal_their_dense_formulas,
    frames_stay_orthonormal_under_any_steps,
    frames_do_not_drift_in_long_runs,
    every_method_finds_leading_eigenvectors,
    plain_rules_follow_their_formulas,
    factored_adam_follows_its_formula,
    a_manifold_of_your_own_is_respected,
);

fn methods() -> Vec<Composite> {
    let rules = [Rule::Gradient, Rule::Momentum(0.5), Rule::adam()];
    let sections = rules.into_iter().flat_map(|rule| {
        [Retraction::Cayley, Retraction::Geodesic]
            .map(|retraction| Composite::new(FrameMethod::Section(rule, retraction), rule))
    });
    sections.chain([Composite::default()]).collect()
}

fn random_frame<T: Real>(m: usize, k: usize, rng: &mut darboux::Generator) -> Matrix<T> {
    nearest_frame(orthonormalize(&Matrix::gaussian(m, k, rng)))
}

/// `W = Y A Yᵀ + C Yᵀ − Y Cᵀ`.
fn generator<T: Real>(y: &Matrix<T>, step: &Tangent<T>) -> faer::Mat<f64> {
    let [y, a, c] = [y, &step.vertical, &step.horizontal].map(|x| x.cast::<f64>().view().to_owned());
    &y * a * y.transpose() + &c * y.transpose() - &y * c.transpose()
}

fn cayley(w: &faer::Mat<f64>, y: faer::MatRef<f64>) -> faer::Mat<f64> {
    let identity = faer::Mat::<f64>::identity(w.nrows(), w.nrows());
    (&identity - w * 0.5).full_piv_lu().solve((&identity + w * 0.5) * y)
}

fn retractions_equal_their_dense_formulas<T: Real>() -> Result {
    property(40, (1..7usize, 0..9usize, 0.01..3.0), |(k, more, length), rng| {
        let y = random_frame::<T>(k + more, k, rng);
        let mut step = Frames::Stiefel.gradient(&y, &Matrix::gaussian(k + more, k, rng));
        step.scale(T::of(length / step.squared_norm().sqrt().max(1.0)));
        let (w, wide) = (generator(&y, &step), y.cast::<f64>());
        let (mut term, mut exponential) = (wide.view().to_owned(), wide.view().to_owned());
        for degree in 1..40 {
            term = &w * term / f64::from(degree);
            exponential += &term;
        }
        for (retraction, expected) in
            [(Retraction::Cayley, cayley(&w, wide.view())), (Retraction::Geodesic, exponential)]
        {
            assert_eps!(relative(&retraction.apply(&y, &step).cast(), &expected.as_ref().into()), 20);
        }
        Ok(())
    })
}

fn frames_stay_orthonormal_under_any_steps<T: Real>() -> Result {
    let kinds = select(vec![Frames::Stiefel, Frames::EuclideanStiefel, Frames::Grassmann]);
    property(
        80,
        (1..12usize, 0..30usize, 1..60usize, -8..4i32, select(methods()), kinds),
        |(k, more, steps, exponent, method, frames), rng| {
            let minimum =
                minimize(frames, random_frame::<T>(k + more, k, rng), method.with_rate(0.3), steps, |_, g| {
                    *g = Matrix::gaussian(k + more, k, rng);
                    g.scale(T::of(10f64.powi(exponent)));
                    0.0
                })?;
            assert_eq!(minimum.history.stop, Stop::Steps);
            assert_eps!(defect(&minimum.frame), 10);
            Ok(())
        },
    )
}

fn frames_do_not_drift_in_long_runs<T: Real>() -> Result {
    let rng = &mut seeded(0);
    for (method, [m, k], steps) in [
        (Composite::default(), [16, 3], 20_000),
        (Rule::adam().into(), [16, 3], 20_000),
        (Composite::default(), [300, 100], 10),
    ] {
        let minimum = minimize(Frames::Stiefel, random_frame::<T>(m, k, rng), method, steps, |_, g| {
            *g = Matrix::gaussian(m, k, rng);
            0.0
        })?;
        assert_eps!(defect(&minimum.frame), 10);
    }
    Ok(())
}

fn every_method_finds_leading_eigenvectors<T: Real>() -> Result {
    let rng = &mut seeded(1);
    let (basis, eigenvalues) = (random_frame::<T>(9, 9, rng), Vec::from_iter((0..9).map(|i| T::of(0.6f64.powi(i)))));
    let mut scaled = basis.clone();
    scaled.combine_row(&eigenvalues, |x, eigenvalue| x * eigenvalue);
    let a = Matrix::of_product(scaled.view(), basis.t());
    for (method, frames) in
        methods().into_iter().flat_map(|method| [(method, Frames::Stiefel), (method, Frames::Grassmann)])
    {
        let method = method.with_rate(Schedule::Cosine { from: 0.1, to: 0.0, steps: 1500 });
        let minimum = minimize(frames, random_frame(9, 2, rng), method, 1500, |y, g| {
            g.set_product(a.view(), y.view()).scale(T::of(-2.0));
            T::dot(y.as_slice(), g.as_slice()) / 2.0
        })?;
        let outside = Matrix::of_product(basis.view().subcols(2, 7).transpose(), minimum.frame.view());
        assert!(outside.norm() < 1e-4, "{method:?} is off by {}", outside.norm());
    }
    Ok(())
}

/// The value of one number that starts at 1 after steps with these gradients.
fn after<T: Real>(method: Composite, gradients: &[f64]) -> Result<f64> {
    let mut params = Params::new("", vec![Leaf::vector("x", 1).filled(1.0)], &mut seeded(0))?;
    let (mut optimizer, mut gradient) = (Optimizer::new(method, &params, &mut seeded(0))?, params.zeros_like());
    for &g in gradients {
        gradient.set("x", Matrix::from_row(&[T::of(g)]))?;
        optimizer.step(&mut params, &gradient)?;
    }
    Ok(params["x"][(0, 0)].wide())
}

fn plain_rules_follow_their_formulas<T: Real>() -> Result {
    let gradient = Composite::from(Rule::Gradient);
    let second = (0.9 * 0.1 * 2.0 - 0.1 * 3.0) / 0.19 / (((0.99 * 0.01 * 4.0 + 0.01 * 9.0) / 0.0199f64).sqrt() + 1e-8);
    for (method, expected) in [
        (gradient, 1.01),
        (Rule::momentum().into(), 1.0 - 0.02 - 0.01 * (0.02 - 3.0)),
        (Rule::adam().into(), 1.0 - 1e-3 * (2.0 / (2.0 + 1e-8) + second)),
        (Composite { clip: Some(2.5), ..gradient }, 1.005),
        (Composite { weight_decay: 10.0, ..gradient }, (0.9 - 0.02) * 0.9 + 0.03),
        (gradient.with_rate(Schedule::decaying(2)), 1.0 - 2e-4 + 3e-6),
        (gradient.with_rate(Schedule::Cosine { from: 0.3, to: 0.1, steps: 2 }), 0.9),
    ] {
        assert_eps!((after::<T>(method, &[2.0, -3.0])? - expected).abs(), 4);
    }
    assert_refused!(
        after::<T>(Composite { array: Rule::Gradient, ..Composite::default() }, &[]),
        "0.001",
        "0.01",
        "schedule"
    );
    assert_refused!(after::<T>(Rule::Adam(Adam { beta1: 1.0, ..Adam::default() }).into(), &[]), "β₁");
    assert_refused!(after::<T>(gradient.with_rate(f64::NAN), &[]), "step size");
    Ok(())
}

fn factored_adam_follows_its_formula<T: Real>() -> Result {
    type Mat = faer::Mat<f64>;
    let (rng, m, k, rate) = (&mut seeded(2), 7, 3, 0.4);
    let (start, gradients) = (random_frame::<T>(m, k, rng), [(); 4].map(|()| Matrix::<T>::gaussian(m, k, rng)));
    let (mut y, mut m_a, mut m_c) = (start.cast::<f64>().view().to_owned(), Mat::zeros(k, k), Mat::zeros(m, k));
    let (mut v_a, mut v_c) = (Mat::zeros(k, k), Mat::zeros(1, k));
    for (g, t) in gradients.iter().map(|g| g.cast::<f64>().view().to_owned()).zip(1..) {
        let average = |beta: f64, old: &Mat, new: Mat| old + (new - old) * ((1.0 - beta) / (1.0 - beta.powi(t)));
        let (a, c) = (y.transpose() * &g - g.transpose() * &y, &g - &y * (y.transpose() * &g));
        v_a = average(0.99, &v_a, Mat::from_fn(k, k, |i, j| a[(i, j)].powi(2)));
        v_c = average(0.99, &v_c, Mat::from_fn(1, k, |_, j| c.col(j).squared_norm_l2()));
        (m_a, m_c) = (average(0.9, &m_a, a), average(0.9, &m_c, c));
        let floor = 1e-8 + (T::EPS * (v_a.sum() + v_c.sum())).sqrt();
        let vertical = Matrix::from_fn(k, k, |i, j| m_a[(i, j)] / (v_a[(i, j)].sqrt() + floor));
        let mut step =
            Tangent { vertical, horizontal: Matrix::from_fn(m, k, |i, j| m_c[(i, j)] / (v_c[(0, j)].sqrt() + floor)) };
        step.scale(-f64::min(rate, 1.0 / (step.embed(&y.as_ref().into()).norm() + 1e-8)));
        let next = cayley(&generator(&y.as_ref().into(), &step), y.as_ref());
        let carried = next.transpose() * &y * &m_a;
        (m_a, m_c, y) = ((&carried - carried.transpose()) * 0.5, &m_c - &next * (next.transpose() * &m_c), next);
    }
    let mut given = gradients.iter();
    let minimum = minimize(Frames::Stiefel, start, Composite::default().with_rate(rate), 4, |_, g| {
        g.assign(given.next().expect("one gradient a step"));
        0.0
    })?;
    assert_eps!(relative(&minimum.frame.cast(), &y.as_ref().into()), 50);
    Ok(())
}

struct Sphere;

impl<T: Real> Manifold<T> for Sphere {
    fn nearest(&self, x: &mut Matrix<T>) {
        x.scale(T::of(1.0 / x.norm()));
    }
    fn project(&self, x: &Matrix<T>, v: &mut Matrix<T>) {
        v.add_scaled(T::of(-T::dot(x.as_slice(), v.as_slice())), x);
    }
}

fn a_manifold_of_your_own_is_respected<T: Real>() -> Result {
    let mut params = Params::new("", vec![Leaf::vector("x", 2).on(Space::Manifold(Arc::new(Sphere)))], &mut seeded(0))?;
    let mut optimizer = Optimizer::new(Composite::from(Rule::Momentum(0.5)).with_rate(0.05), &params, &mut seeded(0))?;
    let mut gradient = params.zeros_like();
    gradient.set("x", Matrix::from_row(&[T::of(-3.0), T::of(-4.0)]))?;
    (0..300).try_for_each(|_| optimizer.step(&mut params, &gradient).map(drop))?;
    assert_eps!(params["x"].distance(&Matrix::from_row(&[T::of(0.6), T::of(0.8)])), 10);
    Ok(())
}
