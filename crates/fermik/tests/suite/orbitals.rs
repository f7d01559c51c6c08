//! Properties that orbitals of every kind must have.

use fermik::{Array, Complex64, Context, Derivatives, Device, ReadOptions, TableType, View, ViewMut};

use crate::crystals::{TABLES, assert_near, diamond, evaluate, kinds, positions, tiled};
use crate::harness::{Suite, add, message};
use crate::inverse_matrix::Random;

pub fn register(suite: &mut Suite) {
    add!(
        suite.everywhere,
        &[],
        each_derivative_is_the_slope_of_the_one_below,
        narrow_tables_agree_with_double
    );
    add!(
        suite.each_device,
        &[],
        the_supercell_is_periodic_everywhere,
        positions_that_are_not_finite_give_nan,
        the_lowest_orbitals_are_those_of_a_smaller_table,
        strides_and_padding_change_nothing,
        wrong_arrays_are_refused,
    );
    add!(suite.once, &[], the_table_does_not_depend_on_the_threads);
}

fn each_derivative_is_the_slope_of_the_one_below(context: &mut Context) {
    const STEP: f64 = 1e-6;
    for options in kinds(TableType::F64) {
        let orbitals = diamond(context, options);
        for r in positions(&mut Random(1), 3) {
            let centre = evaluate(context, &orbitals, Derivatives::Third, &[r]).remove(0);
            for axis in 0..3 {
                let shifted = [STEP, -STEP]
                    .map(|step| std::array::from_fn(|a| r[a] + if a == axis { step } else { 0.0 }));
                let sides = evaluate(context, &orbitals, Derivatives::Hessian, &shifted);
                for row in 0..13 {
                    let slope: Vec<_> = sides[0][row]
                        .iter()
                        .zip(&sides[1][row])
                        .map(|(a, b)| (a - b) / (2.0 * STEP))
                        .collect();
                    assert_near(
                        &centre[3 * row + 1 + axis],
                        &slope,
                        1e-6,
                        &format!("row {row}, axis {axis}"),
                    );
                }
            }
            let vgl = evaluate(context, &orbitals, Derivatives::Laplacian, &[r]).remove(0);
            let trace: Vec<_> =
                (0..orbitals.count()).map(|j| centre[4][j] + centre[8][j] + centre[12][j]).collect();
            assert_near(&vgl.concat(), &[centre[..4].concat(), trace].concat(), 1e-11, "vgl");
            assert_near(
                &evaluate(context, &orbitals, Derivatives::Value, &[r])[0][0],
                &centre[0],
                1e-14,
                "values",
            );
        }
    }
}

fn narrow_tables_agree_with_double(context: &mut Context) {
    let at = positions(&mut Random(2), 40);
    for options in kinds(TableType::F64) {
        let mut host = Context::new(Device::Cpu).unwrap();
        let exact = diamond(&mut host, options);
        let expected = evaluate(&mut host, &exact, Derivatives::Laplacian, &at);
        for (table, error) in TABLES.into_iter().zip([1e-6, 1e-14, 5e-5]) {
            let orbitals = diamond(context, ReadOptions { table, ..options });
            for (found, expected) in
                evaluate(context, &orbitals, Derivatives::Laplacian, &at).iter().zip(&expected)
            {
                for (row, growth) in [1.0, 10.0, 10.0, 10.0, 200.0].into_iter().enumerate() {
                    assert_near(&found[row], &expected[row], error * growth, &format!("{table}, row {row}"));
                }
            }
        }
    }
}

fn the_supercell_is_periodic_everywhere(context: &mut Context) {
    let orbitals = diamond(context, ReadOptions { table: TableType::F64, ..tiled([3, 3, 1]) });
    for cells in [[0.0; 3], [-1e-17; 3], [1.0, 0.5, 0.0], [1.0 - 1e-16, -1e-15, 0.25], [0.3, 0.6, 0.9]] {
        let shifts = [[0.0; 3], [3.0, 0.0, -1.0], [-3e6, 3e6, 1e6]];
        let images =
            shifts.map(|shift| orbitals.lattice().position(std::array::from_fn(|i| cells[i] + shift[i])));
        let found = evaluate(context, &orbitals, Derivatives::Laplacian, &images);
        assert_near(&found[1].concat(), &found[0].concat(), 1e-11, "the next supercell");
        assert_near(&found[2].concat(), &found[0].concat(), 1e-6, "a million supercells away");
    }
}

fn positions_that_are_not_finite_give_nan(context: &mut Context) {
    for options in kinds(TableType::F32) {
        let orbitals = diamond(context, options);
        let at = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -1e300, 0.5].map(|x| [0.1, x, 0.2]);
        let found = evaluate(context, &orbitals, Derivatives::Laplacian, &at);
        assert!(found[..4].concat().concat().iter().all(|x| x.is_nan()));
        assert!(found[4].concat().iter().all(|x| x.is_finite()));
    }
}

fn the_lowest_orbitals_are_those_of_a_smaller_table(context: &mut Context) {
    let (all, at) = (diamond(context, tiled([3, 3, 1])), positions(&mut Random(3), 2));
    for count in [1, 2, 8, 19, 34, 35] {
        let direct = diamond(context, ReadOptions { count: Some(count), ..tiled([3, 3, 1]) });
        let lowest = all.lowest(context, count).unwrap();
        let [found, expected] = [&lowest, &direct]
            .map(|set| evaluate(context, set, Derivatives::Laplacian, &at).concat().concat());
        assert_near(&found, &expected, 1e-4, &format!("{count} orbitals"));
        assert_eq!(lowest.kinetic_energy(), direct.kinetic_energy());
    }
    assert!(message(all.lowest(context, 37)).contains("1 to 36"));
}

fn strides_and_padding_change_nothing(context: &mut Context) {
    let orbitals = diamond(context, tiled([3, 3, 1]));
    let (at, n, padded) = (positions(&mut Random(4), 6), orbitals.count(), orbitals.count() + 3);
    let expected = evaluate(context, &orbitals, Derivatives::Laplacian, &at);
    let by_axis: Vec<f64> = (0..3).flat_map(|axis| at.iter().map(move |r| r[axis])).collect();
    let input = Array::from_slice(context, &by_axis, &[18]).unwrap();
    let mut output = Array::from_slice(context, &vec![7f32; 30 * padded], &[30 * padded]).unwrap();
    let (row, device) = (padded as isize, context.device());
    // SAFETY: both views lie within their arrays. The output is (5, 6, padded), and the input's
    // first axis runs backwards.
    let (input, mut out) = unsafe {
        (
            View::from_raw(input.view().as_ptr().wrapping_add(3), &[2, 3, 3], &[-3, 1, 6], device),
            ViewMut::from_raw(
                output.view_mut().as_mut_ptr(),
                &[2, 3, 5, n],
                &[3 * row, row, 6 * row, 1],
                device,
            ),
        )
    };
    orbitals.evaluate_into(context, Derivatives::Laplacian, &input, &mut out).unwrap();
    for (index, found) in output.to_vec(context).unwrap().chunks(padded).enumerate() {
        let values: Vec<Complex64> = found[..n].iter().map(|&x| f64::from(x).into()).collect();
        assert_near(&values, &expected[(index + 3) % 6][index / 6], 1e-5, "strided output");
        assert_eq!(found[n..], [7.0; 3]);
    }
}

fn wrong_arrays_are_refused(context: &mut Context) {
    let orbitals = diamond(context, tiled([1, 1, 1]));
    let [flat, good, empty] = [[3, 2], [2, 3], [0, 3]].map(|shape| Array::zeros(context, &shape).unwrap());
    assert!(message(orbitals.values::<f64>(context, &flat.view())).contains("(..., 3)"));
    assert!(message(orbitals.values::<Complex64>(context, &good.view())).contains("must be real"));
    let mut out = Array::<f64>::zeros(context, &[2, 5]).unwrap();
    assert!(
        message(orbitals.evaluate_into(context, Derivatives::Value, &good.view(), &mut out.view_mut()))
            .contains("[2, 4]")
    );
    assert_eq!(orbitals.vgl::<f32>(context, &empty.view()).unwrap().shape(), [0, 5, 4]);
}

fn the_table_does_not_depend_on_the_threads() {
    let at = positions(&mut Random(5), 700);
    let [one, three] = [1, 3].map(|threads| {
        let mut context = Context::new(Device::Cpu).unwrap();
        context.set_threads(threads).unwrap();
        let orbitals = diamond(&mut context, tiled([3, 3, 3]));
        evaluate(&mut context, &orbitals, Derivatives::Value, &at)
    });
    assert!(one == three);
}
