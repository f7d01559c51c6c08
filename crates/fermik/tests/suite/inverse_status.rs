//! Inverses of singular, non-finite and badly scaled matrices.

use fermik::{Complex32, Complex64, Context, Determinants, Error, InverseOptions, Scalar, Status};

use crate::harness::{Suite, add};
use crate::inverse_matrix::*;

/// An order for each kind of kernel.
const ORDERS: [usize; 5] = [3, 16, 21, 64, 170];

pub fn register(suite: &mut Suite) {
    add!(
        suite.everywhere,
        &[],
        failed_items_are_marked_and_the_others_complete,
        singular_matrices_are_found,
        matrices_singular_by_their_zeros_are_found,
        determinants_leave_the_range_of_f64,
        scaled_rows_and_columns_come_out_right,
        scaled_sparse_matrices_come_out_right,
        moderate_scales_come_out_right,
        determinants_of_order_two_match_those_of_the_inverse,
        scaling_does_not_make_a_tiny_entry_a_pivot,
        results_that_overflow_are_not_finite
    );
    add!(suite.each_device, &[], checks_name_the_first_failure, large_single_precision_rank_is_told);
    add!(suite.each_device, &[], long_bands_scaled_on_both_sides_come_out_right);
}

fn failed_items_are_marked_and_the_others_complete(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut random = Random(n as u64);
        let mut batch: Vec<_> = (0..10).map(|_| random.well_conditioned::<T>(n)).collect();
        let healthy = invert(context, &batch, unchecked(true));
        batch[1].entries[n * n - 1] = real(f64::NAN);
        batch[2].entries[n / 2] = real(f64::NEG_INFINITY);
        batch[4].entries.fill(T::zero());
        batch[5].entries.fill(T::zero());
        batch[5].entries[n] = T::from_parts(if T::COMPLEX { 1.0 } else { f64::NAN }, f64::INFINITY);
        batch[9].entries.copy_within(..n, n);
        let failure = |item| match item {
            1 | 2 | 5 => Some(Status::NotFinite),
            4 | 9 => Some(Status::Singular),
            _ => None,
        };
        let (fresh, alone) = (invert(context, &batch, unchecked(true)), slogdet(context, &batch, true));
        let mut a = upload(context, &batch);
        let mut determinants = Determinants::zeros(context, &[batch.len()]).unwrap();
        fermik::inverse_in_place(context, &mut a.view_mut(), &mut determinants.view_mut(), unchecked(true))
            .unwrap();
        let (in_place, reports) = (download(context, &a), Report::all(context, &determinants));
        for (item, (inverse, report)) in fresh.iter().enumerate() {
            let case = case::<T>(&format!("item {item}"), n, true);
            if let Some(status) = failure(item) {
                [report, &reports[item], &alone[item]].iter().for_each(|r| r.assert_failed(status, &case));
                assert!(inverse.entries.iter().all(|value| value.parts().0.is_nan()), "{case}");
                assert!(same_bits(&in_place[item].entries, &batch[item].entries), "{case}");
            } else {
                let (expected, expected_report) = &healthy[item];
                assert_eq!([report, &reports[item]], [expected_report; 2], "{case}");
                assert!([inverse, &in_place[item]].iter().all(|x| x.entries == expected.entries), "{case}");
                alone[item].assert_close(report.determinant, 1e3 * epsilon::<T>(), &case);
            }
        }
    }
    ORDERS.into_iter().for_each(|n| each_type!(check(context, n)));
}

/// The CPU has a closed form for them, within a range of sizes.
fn determinants_of_order_two_match_those_of_the_inverse(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context) {
        let (mut random, huge) = (Random(2), huge::<T>());
        let sizes = [0.0, 1.0, 1.0, 1.0, 1.0, 1e-9, huge.cbrt(), huge.sqrt(), 1.0 / huge.cbrt(), 1.0 / huge];
        let mut batch: Vec<_> = (0..300).map(|_| random.matrix::<T>(2)).collect();
        batch
            .iter_mut()
            .flat_map(|a| &mut a.entries)
            .for_each(|x| *x *= real(sizes[random.below(sizes.len())]));
        batch[0].entries.copy_within(..2, 2);
        (batch[1].entries[3], batch[2].entries[1]) = (real(f64::NAN), real(f64::INFINITY));
        let (expected, found) = (invert(context, &batch, unchecked(true)), slogdet(context, &batch, true));
        for (item, ((_, expected), found)) in expected.iter().zip(found).enumerate() {
            let case = case::<T>(&format!("item {item}"), 2, true);
            if expected.status == Status::Good as i32 {
                found.assert_close(expected.determinant, 1e4 * epsilon::<T>(), &case);
            } else if expected.status == Status::NotFinite as i32 && item > 2 {
                assert_eq!(found.status, Status::Good as i32, "only the inverse overflows: {case}");
            } else {
                found.assert_failed(
                    if item == 1 || item == 2 { Status::NotFinite } else { Status::Singular },
                    &case,
                );
            }
        }
    }
    each_type!(check(context));
}

fn checks_name_the_first_failure(context: &mut Context) {
    let batch = [1.0, 0.0, f64::NAN].map(|corner| Matrix::<f64>::from_rows([[1.0, 0.0], [0.0, corner]]));
    let error =
        fermik::inverse(context, &upload(context, &batch).view(), InverseOptions::default()).err().unwrap();
    assert!(matches!(error, Error::Item { index: 1, status: Status::Singular, .. }));
    assert_eq!(error.to_string(), "matrix 1 is singular to working precision");
}

#[track_caller]
fn assert_singular<T: Scalar>(context: &mut Context, batch: &[Matrix<T>]) {
    for widen in widenings::<T>() {
        let reports =
            invert(context, batch, unchecked(widen)).into_iter().zip(slogdet(context, batch, widen));
        for (item, ((_, report), alone)) in reports.enumerate() {
            let case = case::<T>(&format!("item {item}"), batch[0].n, widen);
            report.assert_failed(Status::Singular, &case);
            alone.assert_failed(Status::Singular, &format!("slogdet, {case}"));
        }
    }
}

/// Small integers, with one row the sum of two others: singular without rounding.
fn rank_deficient<T: Scalar>(random: &mut Random, n: usize) -> Matrix<T> {
    let mut integer = || (random.uniform() * 100.0).round();
    let a = Matrix::<T>::from_fn(n, |_, _| T::from_parts(integer(), integer()));
    Matrix::from_fn(n, |i, j| if i == n / 2 { a.at(0, j) + a.at(n - 1, j) } else { a.at(i, j) })
}

fn singular_matrices_are_found(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut random = Random(n as u64);
        let (a, pair) = (random.matrix::<T>(n), random.permutation(n));
        let repeated = Matrix::from_fn(n, |i, j| a.at(if i == pair[0] { pair[1] } else { i }, j));
        let zero_row = Matrix::from_fn(n, |i, j| if i == pair[0] { T::zero() } else { a.at(i, j) });
        let counting = Matrix::from_fn(n, |i, j| real((i * n + j + 1) as f64));
        let by_rows = [repeated, zero_row, counting, rank_deficient(&mut random, n)];
        let mut batch = [by_rows.each_ref().map(Matrix::transposed), by_rows].concat();
        batch.push(Matrix::from_fn(n, |_, _| a.at(0, 0)));
        // Powers of two scale without rounding, so these stay singular.
        let power = |index: usize| real::<T>([1.0, 2f64.powi(40), 2f64.powi(-40)][index % 3]);
        batch.extend(
            [0, 4].map(|item| Matrix::from_fn(n, |i, j| batch[item].at(i, j) * power(i) * power(j / 2))),
        );
        assert_singular(context, &batch);
    }
    ORDERS.into_iter().for_each(|n| each_type!(check(context, n)));
}

/// Three rows reach only two columns. Elimination fills their zeros in, so rounding leaves a pivot,
/// and the huge entries of the "inverse" meet only zeros in the products A_ij X_ji.
fn matrices_singular_by_their_zeros_are_found(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut a = Random(n as u64).matrix::<T>(n);
        a = Matrix::from_fn(n, |i, j| if i < 3 && j != 1 && j != n / 2 { T::zero() } else { a.at(i, j) });
        assert_singular(context, &[a.transposed(), a]);
    }
    ORDERS[1..].iter().for_each(|&n| each_type!(check(context, n)));
}

fn large_single_precision_rank_is_told(context: &mut Context) {
    let mut random = Random(3);
    assert_singular(context, &[rank_deficient::<f32>(&mut random, 1000)]);
    let regular = [random.well_conditioned::<f32>(1000), random.matrix(1000)];
    for widen in widenings::<f32>() {
        assert!(invert(context, &regular, unchecked(widen)).iter().all(|(_, report)| report.status == 0));
        assert!(slogdet(context, &regular, widen).iter().all(|report| report.status == 0));
    }
}

/// Checks `diag(rows) B diag(columns)` against the well-conditioned `B`, to the accuracy of `B`.
#[track_caller]
fn check_scaled<T: Scalar>(context: &mut Context, name: &str, b: &Matrix<T>, rows: &[f64], columns: &[f64]) {
    let (n, wide) = (b.n, b.cast::<T::Wide>());
    let a = [Matrix::from_fn(n, |i, j| (wide.at(i, j) * real(rows[i] * columns[j])).cast::<T>())];
    let mut expected = b.reference_determinant();
    expected.log += rows.iter().chain(columns).map(|scale| scale.ln()).sum::<f64>();
    let tolerance = 50.0 * (n + 8) as f64 * epsilon::<T>();
    // Scales that cancel in the determinant still round the sum of its logarithms.
    let log_tolerance =
        tolerance + 1e-14 * rows.iter().chain(columns).map(|scale| scale.ln().abs()).sum::<f64>();
    for widen in widenings::<T>() {
        let case = case::<T>(name, n, widen);
        let (x, report) = invert(context, &a, unchecked(widen)).remove(0);
        report.assert_close(expected, log_tolerance, &case);
        slogdet(context, &a, widen)[0].assert_close(expected, log_tolerance, &format!("slogdet, {case}"));
        let unscaled = Matrix::from_fn(n, |i, j| x.at(i, j).cast::<T::Wide>() * real(columns[i] * rows[j]));
        let residual = wide.times(&unscaled).distance_from_identity();
        assert!(residual <= tolerance, "{case}: the residual is {residual:e}");
    }
}

/// A scale whose square is near the end of the range of `T`.
fn huge<T: Scalar>() -> f64 {
    if epsilon::<T>() > f64::EPSILON { 1e15 } else { 1e150 }
}

fn extreme_scales<T: Scalar>(random: &mut Random, n: usize) -> Vec<f64> {
    random.permutation(n).iter().map(|index| [huge::<T>(), 1.0 / huge::<T>(), 1.0][index % 3]).collect()
}

fn determinants_leave_the_range_of_f64(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let b = Random(n as u64).well_conditioned::<T>(n);
        for power in [-1.0, -0.2, 0.2, 1.0] {
            let scales = vec![huge::<T>().powf(power); n];
            check_scaled(context, &format!("uniform scale {power}"), &b, &scales, &scales);
        }
    }
    [1, 3, 16, 64].into_iter().for_each(|n| each_type!(check(context, n)));
}

fn scaled_rows_and_columns_come_out_right(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut random = Random(n as u64);
        let (b, ones) = (random.well_conditioned::<T>(n), vec![1.0; n]);
        let [rows, columns] = [(); 2].map(|()| extreme_scales::<T>(&mut random, n));
        check_scaled(context, "rows", &b, &rows, &ones);
        check_scaled(context, "columns", &b, &ones, &columns);
        check_scaled(context, "both", &b, &rows, &columns);
    }
    ORDERS.into_iter().for_each(|n| each_type!(check(context, n)));
}

/// A diagonally dominant tridiagonal matrix with its rows shuffled.
fn band<T: Scalar>(random: &mut Random, n: usize) -> Matrix<T> {
    let (noise, order) = (random.matrix::<T>(n), random.permutation(n));
    Matrix::from_fn(n, |i, j| match order[i].abs_diff(j) {
        0 => noise.at(i, j) + real(5.0),
        1 => noise.at(i, j),
        _ => T::zero(),
    })
}

/// Many scalings even out such a matrix, and in most of them the largest pivots are poor ones.
fn long_bands_scaled_on_both_sides_come_out_right(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut random = Random(n as u64);
        let [rows, columns]: [Vec<_>; 2] =
            [(); 2].map(|()| (0..n).map(|_| huge::<T>().powf(random.uniform())).collect());
        check_scaled(context, "both sides of a band", &band::<T>(&mut random, n), &rows, &columns);
    }
    [64, 170].into_iter().for_each(|n| each_type!(check(context, n)));
}

fn scaled_sparse_matrices_come_out_right(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut random = Random(n as u64);
        let (band, ones) = (band::<T>(&mut random, n), vec![1.0; n]);
        let scales = extreme_scales::<T>(&mut random, n);
        check_scaled(context, "rows of a band", &band, &scales, &ones);
        check_scaled(context, "columns of a band", &band, &ones, &scales);
    }
    ORDERS[..4].iter().for_each(|&n| each_type!(check(context, n)));
}

/// These scales lie on both sides of where evening out the rows is enough.
fn moderate_scales_come_out_right(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, n: usize) {
        let mut random = Random(n as u64);
        for b in [random.well_conditioned::<T>(n), band(&mut random, n)] {
            for widest in [1.0f64, 10.0, 1e2, 1e4] {
                let [rows, columns]: [Vec<_>; 2] = [1e6, widest]
                    .map(|largest: f64| (0..n).map(|_| largest.powf(random.uniform())).collect());
                check_scaled(context, &format!("columns up to {widest}"), &b, &rows, &columns);
            }
        }
    }
    ORDERS[..4].iter().for_each(|&n| each_type!(check(context, n)));
}

fn scaling_does_not_make_a_tiny_entry_a_pivot(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context) {
        let (huge, tiny) = (huge::<T>(), epsilon::<T>() / 20.0);
        let b = Matrix::<T>::from_rows([[tiny, 1.0], [1.0, 1.0]]);
        check_scaled(context, "huge row", &b, &[huge, 1.0], &[1.0; 2]);
        // Dividing the rows by their maxima would leave the tiny entry the largest of its column.
        let b = Matrix::<T>::from_rows([[0.0, tiny, 1.0], [1.0, 1.0, 1.0], [1.0, -1.0, 2.0]]);
        check_scaled(context, "huge column", &b, &[1.0; 3], &[huge, 1.0, 1.0]);
        check_scaled(context, "huge row", &b.transposed(), &[huge, 1.0, 1.0], &[1.0; 3]);
    }
    each_type!(check(context));
}

fn results_that_overflow_are_not_finite(context: &mut Context) {
    fn check<T: Scalar>(context: &mut Context, tiny: f64) {
        let a = [Matrix::<T>::from_rows([[0.0, tiny], [1.0, 0.0]])];
        let expected = LogDet { sign: (-1.0).into(), log: a[0].at(0, 1).parts().0.ln() };
        for widen in widenings::<T>() {
            let case = case::<T>("overflow", 2, widen);
            invert(context, &a, unchecked(widen))[0].1.assert_failed(Status::NotFinite, &case);
            slogdet(context, &a, widen)[0].assert_close(expected, 100.0 * epsilon::<T>(), &case);
        }
    }
    check::<f32>(context, 1e-40);
    check::<Complex32>(context, 1e-40);
    check::<f64>(context, 1e-310);
    check::<Complex64>(context, 1e-310);
}
