//! Step-by-step moves, and ratios with the caller's rows, against determinants computed from scratch.

use fermik::{
    Array, BandOptions, Complex64, Context, Derivatives, Lattice, Orbitals, ReadOptions, Scalar, TableType,
    View, Walkers,
};
use serde_json::{Value, from_value};

use crate::crystals::{assert_near, diamond, evaluate, kinds, positions, tiled};
use crate::harness::{Need, Suite, add, data, message};
use crate::inverse_matrix::{Matrix, Random};
use crate::walkers::{assert_exact, electrons};

const WALKERS: usize = 3;

pub fn register(suite: &mut Suite) {
    add!(suite.everywhere, &[], real_steps_in_any_order_are_exact, complex_steps_in_any_order_are_exact);
    add!(
        suite.each_device,
        &[],
        single_precision_steps_are_exact,
        a_move_onto_a_node_is_refused,
        resampling_copies_walkers_in_the_middle_of_a_sweep,
        steps_run_the_probe,
        ratios_are_products_with_the_values,
    );
    add!(suite.each_device, &[Need::Data], qmcpack_row_update_is_reproduced);
}

/// 49 orbitals make several windows, the last of them short.
fn many(context: &mut Context, complex: bool) -> Orbitals {
    let all = diamond(context, ReadOptions { complex, table: TableType::F64, ..tiled([3, 3, 3]) });
    all.lowest(context, 49).unwrap()
}

fn upload(context: &Context, at: &[[f64; 3]]) -> Array<f64> {
    Array::from_slice(context, at.as_flattened(), &[at.len(), 3]).unwrap()
}

fn download<T: Scalar>(context: &Context, array: &Array<T>) -> Vec<Complex64> {
    array.to_vec(context).unwrap().into_iter().map(Scalar::cast).collect()
}

fn move_to(context: &mut Context, walkers: &mut Walkers, electron: usize, at: &[[f64; 3]]) -> Vec<u8> {
    let (at, mut made) = (upload(context, at), Array::zeros(context, &[at.len()]).unwrap());
    walkers.move_to(context, electron, &at.view(), None, &mut made.view_mut()).unwrap();
    made.to_vec(context).unwrap()
}

/// For each walker: the ratio with `electron` at its place in `at`, then ∇Ψ'/Ψ' and ∇²Ψ'/Ψ'.
fn expected(
    context: &mut Context,
    walkers: &Walkers,
    electron: usize,
    at: &[[f64; 3]],
) -> Vec<Vec<Complex64>> {
    let (orbitals, current) = (walkers.orbitals(), electrons(context, walkers));
    let (n, trials) = (orbitals.count(), evaluate(context, orbitals, Derivatives::Laplacian, at));
    let values = evaluate(context, orbitals, Derivatives::Laplacian, &current);
    let one_walker = |(rows, trial): (&[Vec<Vec<Complex64>>], &Vec<Vec<Complex64>>)| {
        let unit: Vec<Complex64> = (0..n).map(|e| f64::from(e == electron).into()).collect();
        let x = Matrix::from_fn(n, |e, j| rows[e][0][j]).reference(&unit).1;
        let sums: Vec<Complex64> =
            trial.iter().map(|row| row.iter().zip(&x).map(|(a, b)| a * b).sum()).collect();
        (0..sums.len()).map(|row| if row == 0 { sums[0] } else { sums[row] / sums[0] }).collect()
    };
    values.chunks(n).zip(&trials).map(one_walker).collect()
}

#[track_caller]
fn assert_rows(
    found: &[Complex64],
    expected: &[Vec<Complex64>],
    rows: std::ops::Range<usize>,
    tolerance: f64,
) {
    for (found, expected) in found.chunks(rows.len()).zip(expected) {
        let size = expected.iter().map(|x| x.norm()).fold(1.0, f64::max);
        assert_near(found, &expected[rows.clone()], tolerance * size * size, &format!("rows {rows:?}"));
    }
}

fn check_steps<T: Scalar<Real = f64>>(context: &mut Context, orbitals: &Orbitals, tolerance: f64) {
    let (n, mut random) = (orbitals.count(), Random(3));
    let mut walkers = Walkers::random(context, orbitals, WALKERS, 1).unwrap();
    walkers.sweep(context, 2, 0.3, 0).unwrap();
    walkers.set_tolerance(f64::INFINITY).unwrap();
    let [mut ratio, mut laplacian] = [(); 2].map(|()| Array::<T>::zeros(context, &[WALKERS]).unwrap());
    let [mut gradient, mut several] = [(); 2].map(|()| Array::<T>::zeros(context, &[WALKERS, 3]).unwrap());
    let mut made = Array::zeros(context, &[WALKERS]).unwrap();
    let order: Vec<_> = (0..n).chain([n - 1, 0, 0, 1]).chain((0..20).map(|_| random.below(n))).collect();
    for (step, electron) in order.into_iter().enumerate() {
        let here: Vec<_> = electrons(context, &walkers).into_iter().skip(electron).step_by(n).collect();
        walkers.gradient(context, electron, &mut gradient.view_mut()).unwrap();
        assert_rows(
            &download(context, &gradient),
            &expected(context, &walkers, electron, &here),
            1..4,
            tolerance,
        );

        let there: Vec<_> = here.iter().map(|r| r.map(|x| x + 0.5 * random.uniform())).collect();
        let (at, wanted) = (upload(context, &there), expected(context, &walkers, electron, &there));
        walkers
            .propose(context, electron, &at.view(), &mut ratio.view_mut(), &mut gradient.view_mut())
            .unwrap();
        assert_rows(&download(context, &ratio), &wanted, 0..1, tolerance);
        assert_rows(&download(context, &gradient), &wanted, 1..4, tolerance);

        // Questions about other electrons must leave the proposal alone.
        if step > n && step % 3 == 0 {
            let (other, elsewhere) = (random.below(n), positions(&mut random, WALKERS));
            let (far, wanted) = (upload(context, &elsewhere), expected(context, &walkers, other, &elsewhere));
            walkers
                .derivatives(
                    context,
                    other,
                    &far.view(),
                    &mut ratio.view_mut(),
                    &mut gradient.view_mut(),
                    &mut laplacian.view_mut(),
                )
                .unwrap();
            assert_rows(&download(context, &laplacian), &wanted, 4..5, tolerance);
            walkers.ratios(context, other, &far.view(), None, &mut ratio.view_mut()).unwrap();
            assert_rows(&download(context, &ratio), &wanted, 0..1, tolerance);
            walkers.ratios_many(context, &[0, other, n - 1], &far.view(), &mut several.view_mut()).unwrap();
            assert_rows(
                &download(context, &several).into_iter().skip(1).step_by(3).collect::<Vec<_>>(),
                &wanted,
                0..1,
                tolerance,
            );
        }
        let flags: Vec<u8> = (0..WALKERS).map(|_| (random.below(4) > 0).into()).collect();
        let mask = Array::from_slice(context, &flags, &[WALKERS]).unwrap();
        walkers.accept(context, Some(&mask.view()), &mut made.view_mut()).unwrap();
        assert_eq!(made.to_vec(context).unwrap(), flags);
    }
    assert!(message(walkers.accept(context, None, &mut made.view_mut())).contains("propose one first"));
    walkers.sweep(context, 1, 0.3, 0).unwrap();
    assert_exact(context, &mut walkers);
}

fn real_steps_in_any_order_are_exact(context: &mut Context) {
    let orbitals = many(context, false);
    check_steps::<f64>(context, &orbitals, 1e-8);
}

fn complex_steps_in_any_order_are_exact(context: &mut Context) {
    let orbitals = many(context, true);
    check_steps::<Complex64>(context, &orbitals, 1e-8);
}

fn single_precision_steps_are_exact(context: &mut Context) {
    let orbitals = diamond(context, tiled([3, 3, 1]));
    check_steps::<f64>(context, &orbitals, 1e-3);
}

fn a_move_onto_a_node_is_refused(context: &mut Context) {
    let orbitals = diamond(context, tiled([3, 3, 1]));
    let mut walkers = Walkers::random(context, &orbitals, WALKERS, 1).unwrap();
    let mut before = electrons(context, &walkers);
    let at = [before[30], [f64::NAN; 3], [0.1, 0.2, 0.3]];
    assert_eq!(move_to(context, &mut walkers, 2, &at), [0, 0, 1]);
    before[2 * orbitals.count() + 2] = at[2];
    assert_eq!(electrons(context, &walkers), before);
    assert_exact(context, &mut walkers);
    assert_eq!(walkers.refreshes(), 0);
}

fn resampling_copies_walkers_in_the_middle_of_a_sweep(context: &mut Context) {
    let (orbitals, mut random) = (many(context, false), Random(4));
    let mut walkers = Walkers::random(context, &orbitals, WALKERS, 1).unwrap();
    walkers.set_tolerance(f64::INFINITY).unwrap();
    for (electron, indices) in [&[0, 0, 2][..], &[2, 0, 1], &[1, 1, 0, 2, 1], &[4, 2]].into_iter().enumerate()
    {
        let at = positions(&mut random, walkers.count());
        move_to(context, &mut walkers, 6 + electron, &at);
        let before = electrons(context, &walkers);
        walkers.resample(context, indices).unwrap();
        let chosen: Vec<_> = indices
            .iter()
            .flat_map(|&index| before.chunks(orbitals.count()).nth(index).unwrap().to_vec())
            .collect();
        assert_eq!(electrons(context, &walkers), chosen);
    }
    assert!(message(walkers.resample(context, &[0, 2])).contains("no walker 2"));
    assert_exact(context, &mut walkers);
}

fn steps_run_the_probe(context: &mut Context) {
    let (orbitals, mut random) = (many(context, false), Random(5));
    let mut walkers = Walkers::random(context, &orbitals, 1, 1).unwrap();
    walkers.set_tolerance(0.0).unwrap();
    for _ in 0..130 {
        move_to(context, &mut walkers, 0, &positions(&mut random, 1));
    }
    assert_eq!(walkers.refreshes(), 1);
}

fn check_ratios<T: Scalar>(context: &mut Context, orbitals: &Orbitals) {
    let (n, mut random) = (orbitals.count(), Random(6));
    let (at, x) = (positions(&mut random, 2 * WALKERS), random.vector::<T>(WALKERS * n));
    let rows = Array::from_slice(context, &x, &[WALKERS, n]).unwrap();
    let vgl = evaluate(context, orbitals, Derivatives::Laplacian, &at);
    let dot = |row: &Vec<Complex64>, walker: usize| {
        row.iter().zip(&x[walker * n..]).map(|(a, b)| a * b.cast::<Complex64>()).sum::<Complex64>()
    };
    let ratios = |owners: &[usize]| {
        owners.iter().zip(&vgl).map(|(&walker, rows)| dot(&rows[0], walker)).collect::<Vec<_>>()
    };

    let even = Array::from_slice(context, at.as_flattened(), &[WALKERS, 2, 3]).unwrap();
    let mut out = Array::<T>::zeros(context, &[WALKERS, 2]).unwrap();
    orbitals.ratios(context, &even.view(), &rows.view(), &mut out.view_mut()).unwrap();
    assert_near(&download(context, &out), &ratios(&[0, 0, 1, 1, 2, 2]), 1e-5, "ratios");

    let (flat, mut out) = (upload(context, &at), Array::<T>::zeros(context, &[2 * WALKERS]).unwrap());
    orbitals.ragged_ratios(context, &flat.view(), &[5, 0, 1], &rows.view(), &mut out.view_mut()).unwrap();
    assert_near(&download(context, &out), &ratios(&[0, 0, 0, 0, 0, 2]), 1e-5, "ragged ratios");

    let [mut stored, mut ratio, mut gradient] = [&[WALKERS, 5, n][..], &[WALKERS], &[WALKERS, 3]]
        .map(|shape| Array::<T>::zeros(context, shape).unwrap());
    let each = upload(context, &at[..WALKERS]);
    orbitals
        .vgl_ratio(
            context,
            &each.view(),
            &rows.view(),
            &mut stored.view_mut(),
            &mut ratio.view_mut(),
            &mut gradient.view_mut(),
        )
        .unwrap();
    let slopes: Vec<_> =
        (0..3 * WALKERS).map(|i| dot(&vgl[i / 3][1 + i % 3], i / 3) / dot(&vgl[i / 3][0], i / 3)).collect();
    assert_near(&download(context, &stored), &vgl[..WALKERS].concat().concat(), 1e-4, "stored rows");
    assert_near(&download(context, &ratio), &ratios(&[0, 1, 2]), 1e-5, "fused ratios");
    assert_near(&download(context, &gradient), &slopes, 1e-3, "fused gradients");
}

fn ratios_are_products_with_the_values(context: &mut Context) {
    let [real, mixed, complex] = kinds(TableType::F32).map(|options| diamond(context, options));
    check_ratios::<f64>(context, &real);
    check_ratios::<f32>(context, &mixed);
    check_ratios::<fermik::Complex32>(context, &complex);
}

/// The orbitals take the rows of the matrix at grid points 0 to 2, the new row at 3, and from 4 on unit
/// vectors, whose ratios are the entries of the inverse.
fn qmcpack_row_update_is_reproduced(context: &mut Context) {
    let all: Value =
        serde_json::from_slice(&std::fs::read(data("orbitals/reference.json")).unwrap()).unwrap();
    let case = &all["upstream_row_update"];
    let [matrix, after]: [Vec<[f64; 3]>; 2] =
        ["A", "inverse_transpose_after"].map(|key| from_value(case[key].clone()).unwrap());
    let units = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
    let rows = [matrix, vec![from_value(case["new_row"].clone()).unwrap()], units.to_vec()].concat();
    let values: Vec<f64> = (0..3).flat_map(|orbital| rows.iter().map(move |row| row[orbital])).collect();
    let (values, options) = (
        View::new(&values, &[3, 7, 1, 1]).unwrap(),
        BandOptions { table: TableType::F64, ..BandOptions::default() },
    );
    let orbitals = Orbitals::from_grid(context, Lattice::new(units).unwrap(), &values, &options).unwrap();
    let point = |index: usize| [index as f64 / 7.0, 0.0, 0.0];

    let start = [0, 1, 2].map(point);
    let mut walkers =
        Walkers::new(context, &orbitals, &View::new(start.as_flattened(), &[1, 3, 3]).unwrap()).unwrap();
    let (electron, mut ratio) =
        (from_value(case["row"].clone()).unwrap(), Array::<f64>::zeros(context, &[1]).unwrap());
    let at = upload(context, &[point(3)]);
    walkers.ratios(context, electron, &at.view(), None, &mut ratio.view_mut()).unwrap();
    assert_near(&download(context, &ratio), &[case["ratio"].as_f64().unwrap().into()], 1e-11, "the ratio");
    assert_eq!(move_to(context, &mut walkers, electron, &[point(3)]), [1]);
    for column in 0..3 {
        let (at, mut found) =
            (upload(context, &[point(4 + column)]), Array::<f64>::zeros(context, &[1, 3]).unwrap());
        walkers.ratios_many(context, &[0, 1, 2], &at.view(), &mut found.view_mut()).unwrap();
        let expected: Vec<Complex64> = after.iter().map(|row| row[column].into()).collect();
        assert_near(&download(context, &found), &expected, 1e-8, "the inverse after the move");
    }
}
