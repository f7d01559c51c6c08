//! The estimate of the interpolation error, against the difference from a much finer table.

use std::path::Path;

use fermik::{Accuracy, Complex64, Context, Derivatives, Orbitals, ReadOptions, TableType, Twist};

use crate::crystals::{DIAMOND, TABLES, evaluate, kinds, positions, tiled};
use crate::harness::{Need, Suite, add, data};
use crate::inverse_matrix::Random;
use crate::orbital_storage::host;

pub fn register(suite: &mut Suite) {
    add!(suite.each_device, &[], the_estimate_holds_for_every_kind_and_type);
    add!(suite.once, &[], the_estimate_holds_from_coarse_grids_to_rounding);
    add!(suite.once, &[Need::Data], the_estimate_holds_for_other_crystals);
}

fn assert_estimated(context: &mut Context, path: impl AsRef<Path>, options: ReadOptions) {
    let (orbitals, at) = (Orbitals::read(context, &path, &options).unwrap(), positions(&mut Random(1), 3000));
    let finer = ReadOptions { meshfactor: 2.5 * options.meshfactor, table: TableType::F64, ..options };
    let finer = Orbitals::read(&mut host(), &path, &finer).unwrap();
    let (found, exact) = (by_band(context, &orbitals, &at), by_band(&mut host(), &finer, &at));
    let (mut errors, mut norms) = ([0.0; 3], [0.0; 3]);
    for (found, exact) in found.iter().zip(&exact) {
        // The phase of a band depends on the grid.
        let overlap: Complex64 = found.iter().zip(exact).step_by(5).map(|(a, b)| a * b.conj()).sum();
        for ((found, exact), &quantity) in found.iter().zip(exact).zip([0, 1, 1, 1, 2].iter().cycle()) {
            errors[quantity] += (found - exact * overlap / overlap.norm()).norm_sqr();
            norms[quantity] += exact.norm_sqr();
        }
    }
    let Accuracy { value, gradient, laplacian } = orbitals.interpolation_error(context).unwrap();
    for (quantity, estimate) in [value, gradient, laplacian].into_iter().enumerate() {
        let error = f64::sqrt(errors[quantity] / norms[quantity]);
        assert!((0.6..1.7).contains(&(estimate / error)), "{quantity}: {estimate} for {error}, {options:?}");
    }
}

/// All the rows of each complex orbital, or of each pair of real ones as a complex one.
fn by_band(context: &mut Context, orbitals: &Orbitals, at: &[[f64; 3]]) -> Vec<Vec<Complex64>> {
    let rows = evaluate(context, orbitals, Derivatives::Laplacian, at).concat();
    let (count, each) = (orbitals.count(), if orbitals.is_complex() { 1 } else { 2 });
    let joined =
        |parts: &[Complex64]| parts[0] + parts.get(1).map_or(Complex64::ZERO, |im| im * Complex64::I);
    let band = |first: usize| rows.iter().map(|row| joined(&row[first..count.min(first + each)])).collect();
    (0..count).step_by(each).map(band).collect()
}

fn the_estimate_holds_for_every_kind_and_type(context: &mut Context) {
    for (options, table) in kinds(TableType::F32).into_iter().zip(TABLES) {
        assert_estimated(context, DIAMOND, ReadOptions { table, ..options });
    }
}

fn the_estimate_holds_from_coarse_grids_to_rounding() {
    for (meshfactor, table) in [(0.5, TableType::F32), (2.0, TableType::F32), (2.0, TableType::I16)] {
        assert_estimated(
            &mut host(),
            DIAMOND,
            ReadOptions { meshfactor, table, count: Some(1), ..tiled([1; 3]) },
        );
    }
}

fn the_estimate_holds_for_other_crystals() {
    let antiperiodic = ReadOptions { twist: Twist::Number(1), count: Some(4), ..tiled([1; 3]) };
    let cases = [
        ("diamondC_2x1x1", ReadOptions { count: Some(8), ..tiled([2, 1, 1]) }),
        ("diamondC_2x1x1", antiperiodic),
        ("bccH_3x3x3_tiled", ReadOptions { count: Some(1), ..tiled([1; 3]) }),
    ];
    for (name, options) in cases {
        assert_estimated(&mut host(), data(&format!("orbitals/{name}.h5")), options);
    }
}
