//! The accuracy of inverses and determinants.

use fermik::{Complex32, Complex64, Context, InverseOptions, Scalar};
use serde_json::Value;

use crate::harness::{Need, Suite, add, data};
use crate::inverse_matrix::*;

/// The largest entry of AX - I or XA - I that is always accepted, in units of ε ‖A‖₂ ‖X‖₂. LAPACK
/// stays under about 7, but for a rare stepped matrix reaches 100 or more.
const RESIDUAL_LIMIT: f64 = 20.0;

/// Orders that every code path runs, and larger ones around the switches between kernels.
const SAMPLE_ORDERS: [usize; 17] = [1, 2, 3, 5, 8, 12, 16, 17, 21, 24, 33, 50, 64, 100, 129, 170, 257];
const LARGE_REAL_ORDERS: [usize; 16] =
    [255, 256, 257, 383, 384, 385, 399, 400, 511, 512, 513, 767, 768, 769, 1025, 1100];
const LARGE_COMPLEX_ORDERS: [usize; 7] = [255, 256, 383, 385, 513, 769, 1101];

pub fn register(suite: &mut Suite) {
    add!(
        suite.everywhere,
        &[],
        residuals_are_small_up_to_condition_1e12,
        widening_gives_the_rounded_double_result
    );
    add!(suite.each_device, &[], residuals_of_large_matrices_are_small);
    add!(suite.everywhere, &[Need::Data], qmcpack_cases_pass);
    add_orders::<f32>(suite, "real", &LARGE_REAL_ORDERS);
    add_orders::<Complex32>(suite, "complex", &LARGE_COMPLEX_ORDERS);
}

/// Orders compile their own GPU kernels, so they come in small tests that run side by side.
fn add_orders<T: Scalar>(suite: &mut Suite, kind: &str, large: &'static [usize]) {
    let name = |group: &str, first: usize| {
        format!("inverse::orders_match_the_reference::{kind}_{group}_from_{first}")
    };
    let listed = |orders: &'static [usize]| {
        move |context: &mut Context| orders.iter().for_each(|&n| match_reference::<T>(context, n))
    };
    for orders in SAMPLE_ORDERS.chunks(3) {
        suite.everywhere(&name("sample", orders[0]), &[], listed(orders));
    }
    for orders in large.chunks(3) {
        suite.each_device(&name("large", orders[0]), &[], listed(orders));
    }
    for first in (1..=200).step_by(10) {
        suite.each_device(&name("every", first), &[], move |context| {
            (first..first + 10).for_each(|n| match_reference::<T>(context, n))
        });
    }
}

/// One reference serves the single-precision type `T` and its double-precision form.
fn match_reference<T: Scalar>(context: &mut Context, n: usize) {
    let mut random = Random(n as u64);
    // Small matrices come in batches that fill some vectors or warps, and leave one matrix over.
    let count = if n <= 49 { 33 } else { 1 + usize::from(n <= 100) };
    let narrow: Vec<_> = (0..count).map(|_| random.well_conditioned::<T>(n)).collect();
    let wide: Vec<_> = narrow.iter().map(Matrix::cast::<T::Wide>).collect();
    let right = random.vector(n);
    let expected: Vec<_> = wide.iter().map(|a| a.reference(&right)).collect();
    compare(context, &wide, true, &right, &expected);
    widenings::<T>().for_each(|widen| compare(context, &narrow, widen, &right, &expected));
}

fn compare<T: Scalar>(
    context: &mut Context,
    batch: &[Matrix<T>],
    widen: bool,
    right: &[T::Wide],
    expected: &[(LogDet, Vec<T::Wide>)],
) {
    let n = right.len();
    let (case, tolerance) = (case::<T>("reference", n, widen), 4.0 * (n + 8) as f64 * epsilon::<T>());
    let results = invert(context, batch, unchecked(widen)).into_iter().zip(slogdet(context, batch, widen));
    for (((inverse, report), alone), (determinant, solution)) in results.zip(expected) {
        report.assert_close(*determinant, tolerance, &case);
        alone.assert_close(*determinant, tolerance, &format!("slogdet, {case}"));
        let error = distance(&inverse.cast().transposed().combine_rows(right), solution) / norm(solution);
        assert!(error <= tolerance, "{case}: the solution is off by {error:e}");
    }
}

fn residuals_are_small_up_to_condition_1e12(context: &mut Context) {
    for n in [5, 16, 21, 64, 100, 192] {
        check_residuals::<f64>(context, n, &[1e4, 1e8, 1e12]);
        check_residuals::<Complex64>(context, n, &[1e12]);
    }
    for n in [16, 100] {
        check_residuals::<f32>(context, n, &[1e3]);
        check_residuals::<Complex32>(context, n, &[1e3]);
    }
}

fn residuals_of_large_matrices_are_small(context: &mut Context) {
    check_residuals::<f64>(context, 385, &[1e12]);
}

/// Stepped spectra expose blocked eliminations that are unstable; random matrices do not.
fn check_residuals<T: Scalar>(context: &mut Context, n: usize, conditions: &[f64]) {
    let mut random = Random(1000 + n as u64);
    let (left, right) = (random.unitary::<T::Wide>(n), random.unitary::<T::Wide>(n));
    // Each gives singular value k as a power of 1 / condition.
    let spectra: [(&str, &dyn Fn(usize) -> f64); 5] = [
        ("graded", &|k| k as f64 / (n - 1) as f64),
        ("one small", &|k| f64::from(k == n - 1)),
        ("half small", &|k| f64::from(k >= n / 2)),
        ("few large", &|k| f64::from(k > n / 16)),
        ("three steps", &|k| (3 * k / n) as f64 / 2.0),
    ];
    let (mut names, mut batch) = (vec!["random".to_string()], vec![random.matrix::<T>(n)]);
    for (condition, (name, power)) in conditions.iter().flat_map(|c| spectra.map(|spectrum| (c, spectrum))) {
        let weighted = Matrix::from_fn(n, |i, j| left.at(i, j) * real(condition.powf(-power(j))));
        batch.push(weighted.times(&right).cast());
        names.push(format!("{name}, condition {condition:e}"));
    }
    let results = invert(context, &batch, unchecked(false)).into_iter().zip(slogdet(context, &batch, false));
    for ((a, name), ((x, report), alone)) in batch.iter().zip(names).zip(results) {
        let (a, x, case) = (a.cast::<T::Wide>(), x.cast::<T::Wide>(), case::<T>(&name, n, false));
        assert_eq!(report.status, 0, "{case}");
        let unit = epsilon::<T>() * a.spectral_norm() * x.spectral_norm();
        alone.assert_close(report.determinant, n as f64 * unit, &case);
        let residual = |x: &Matrix<T::Wide>| {
            let sides = [a.times(x), x.times(&a)].map(|product| product.distance_from_identity() / unit);
            sides.into_iter().max_by(f64::total_cmp).unwrap()
        };
        // Beyond the limit, the matrix must be as hard for LU, with pivots from rows or from columns.
        let textbook = || {
            residual(&a.reference_inverse()).max(residual(&a.transposed().reference_inverse().transposed()))
        };
        let found = residual(&x);
        assert!(found <= RESIDUAL_LIMIT || found <= 2.0 * textbook(), "{case}: the residual is {found:e}");
    }
}

fn widening_gives_the_rounded_double_result(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let a = Random(7).matrix::<T>(n);
        let (exact, expected) = invert(context, &[a.cast::<T::Wide>()], unchecked(true)).remove(0);
        let [widened, single] =
            [true, false].map(|widen| invert(context, std::slice::from_ref(&a), unchecked(widen)).remove(0));
        let error = |x: &Matrix<T>| distance(&x.cast().entries, &exact.entries) / norm(&exact.entries);
        assert!(error(&widened.0) <= epsilon::<T>() / 2.0 && error(&single.0) > error(&widened.0));
        assert!((widened.1.determinant.log - expected.determinant.log).abs() < 1e-11);
    }
    for n in [16, 100] {
        check::<f32>(context, n);
        check::<Complex32>(context, n);
    }
}

fn qmcpack_cases_pass(context: &mut Context) {
    fn number(value: &Value) -> Complex64 {
        let part = |index: usize| value[index].as_f64().unwrap();
        value.as_f64().map_or_else(|| Complex64::new(part(0), part(1)), Complex64::from)
    }
    fn matrix(rows: &Value) -> Matrix<Complex64> {
        Matrix::from_fn(rows.as_array().unwrap().len(), |i, j| number(&rows[i][j]))
    }
    fn check<T: Scalar>(context: &mut Context, case: &Value) {
        let a = matrix(&case["A"]);
        if !T::COMPLEX && a.entries.iter().any(|value| value.im != 0.0) {
            return;
        }
        let options = InverseOptions { transpose: true, ..Default::default() };
        let (inverse, report) = invert(context, &[a.cast::<T>()], options).remove(0);
        // One logarithm is given to six digits, and one inverse to ten.
        let logdet = number(&case["logdet"]);
        report.assert_close(LogDet { sign: Complex64::cis(logdet.im), log: logdet.re }, 1e-5, "QMCPACK");
        if let Some(expected) = case.get("inverse_transpose") {
            let error = distance(&inverse.cast().entries, &matrix(expected).entries);
            assert!(error < 1e-9 + 20.0 * epsilon::<T>(), "{case}: off by {error:e}");
        }
    }
    let reference: Value =
        serde_json::from_slice(&std::fs::read(data("orbitals/reference.json")).unwrap()).unwrap();
    let cases = reference["upstream_inverse_cases"].as_array().unwrap();
    assert!(!cases.is_empty());
    cases.iter().for_each(|case| each_type!(check(context, case)));
}
