//! Walkers against determinants computed from scratch.

use fermik::{
    Complex64, Context, Derivatives, Device, Orbitals, ReadOptions, SimdLevel, TableType, View, Walkers,
};

use crate::crystals::{TABLES, diamond, evaluate, kinds, positions, tiled};
use crate::harness::{Need, Suite, add, data, message};
use crate::inverse_matrix::{Matrix, Random};

pub fn register(suite: &mut Suite) {
    add!(suite.everywhere, &[], every_device_makes_the_same_chain);
    add!(
        suite.each_device,
        &[],
        a_refresh_changes_only_rounding,
        a_chain_depends_only_on_its_seed_and_slot,
        bad_walkers_are_refused
    );
    // Each case compiles its own GPU kernels, so they are tests of their own and run side by side.
    for (index, options) in TABLES.into_iter().flat_map(kinds).enumerate() {
        let name = format!("walkers::sweeps_keep_walkers_exact::kind_{}_{}", index % 3, options.table);
        let test = move |context: &mut Context| {
            let orbitals = diamond(context, options);
            check_sweeps(context, &orbitals, 3);
        };
        if index % 4 == 1 { suite.everywhere(&name, &[], test) } else { suite.each_device(&name, &[], test) }
    }
    for (complex, count) in
        [(false, 1), (false, 108), (true, 17), (true, 108), (false, 384), (true, 201), (true, 384)]
    {
        let name = format!(
            "walkers::sweeps_keep_walkers_exact::{count}_{}",
            if complex { "complex" } else { "real" }
        );
        match count {
            ..=108 => suite.each_device(&name, &[], move |context| check_size(context, complex, count)),
            384 if !complex => {
                suite.everywhere(&name, &[Need::Data], move |context| check_large(context, complex, count))
            }
            _ => suite.each_device(&name, &[Need::Data], move |context| check_large(context, complex, count)),
        }
    }
}

pub fn electrons(context: &Context, walkers: &Walkers) -> Vec<[f64; 3]> {
    context.to_vec(&walkers.positions()).unwrap().as_chunks().0.to_vec()
}

/// Checks each determinant and kinetic energy against a plain inverse of fresh orbitals.
#[track_caller]
pub fn assert_exact(context: &mut Context, walkers: &mut Walkers) {
    let orbitals = walkers.orbitals().clone();
    let (n, tolerance) = (orbitals.count(), if orbitals.table().element.is_double() { 1e-9 } else { 1e-3 });
    let (signs, logs): (Vec<Complex64>, _) = if orbitals.is_complex() {
        let (signs, logs) = walkers.slogdet(context).unwrap();
        (signs.to_vec(context).unwrap(), logs)
    } else {
        let (signs, logs) = walkers.slogdet::<f64>(context).unwrap();
        (signs.to_vec(context).unwrap().into_iter().map(Complex64::from).collect(), logs)
    };
    let (logs, energies) =
        (logs.to_vec(context).unwrap(), walkers.kinetic_energy(context).unwrap().to_vec(context).unwrap());
    for (index, at) in electrons(context, walkers).chunks(n).enumerate() {
        let rows = evaluate(context, &orbitals, Derivatives::Laplacian, at);
        let matrix = Matrix::from_fn(n, |e, j| rows[e][0][j]);
        let (inverse, determinant) = (matrix.reference_inverse(), matrix.reference_determinant());
        let energy: f64 =
            (0..n * n).map(|i| -0.5 * (rows[i / n][4][i % n] * inverse.at(i % n, i / n)).re).sum();
        let what = format!("walker {index} of {n} electrons, {:?}", orbitals.table());
        assert!((signs[index] - determinant.sign).norm() < tolerance, "sign of {what}");
        assert!((logs[index] - determinant.log).abs() < tolerance, "logabsdet of {what}");
        assert!((energies[index] - energy).abs() < tolerance * (1.0 + energy.abs()), "energy of {what}");
    }
}

/// Sweeps with the probe switched off, so that no refresh can mend a wrong update.
fn check_sweeps(context: &mut Context, orbitals: &Orbitals, count: usize) {
    let mut walkers = Walkers::random(context, orbitals, count, 1).unwrap();
    walkers.set_tolerance(f64::INFINITY).unwrap();
    let samples = walkers.sweep(context, 2, 0.3, 2).unwrap();
    assert_eq!(samples.proposed, (2 * count * orbitals.count()) as u64);
    assert!(samples.accepted > samples.proposed / 3);
    assert_eq!(
        samples.kinetic_energy[count..],
        walkers.kinetic_energy(context).unwrap().to_vec(context).unwrap()
    );
    walkers.set_tolerance(1e-9).unwrap();
    assert_exact(context, &mut walkers);
    assert_eq!(walkers.refreshes(), 0);
}

fn check_size(context: &mut Context, complex: bool, count: usize) {
    let all = diamond(context, ReadOptions { complex, table: TableType::F64, ..tiled([3, 3, 3]) });
    let orbitals = all.lowest(context, count).unwrap();
    check_sweeps(context, &orbitals, 2);
}

/// The table is too large for a cache, which takes the kernels down their prefetching paths.
fn check_large(context: &mut Context, complex: bool, count: usize) {
    let options = ReadOptions { complex, count: Some(count), ..tiled([4, 4, 6]) };
    let orbitals = Orbitals::read(context, data("orbitals/diamond_4x4x6.h5"), &options).unwrap();
    check_sweeps(context, &orbitals, 1);
}

fn chain(context: &mut Context, count: usize, seed: u64, tolerance: f64) -> (Vec<[f64; 3]>, Walkers) {
    let orbitals = diamond(context, ReadOptions { table: TableType::F64, ..tiled([3, 3, 1]) });
    let mut walkers = Walkers::random(context, &orbitals, count, 0).unwrap();
    walkers.set_tolerance(tolerance).unwrap();
    walkers.sweep(context, 1, 0.3, seed).unwrap();
    walkers.sweep(context, 2, 0.3, seed).unwrap();
    (electrons(context, &walkers), walkers)
}

fn distance(a: &[[f64; 3]], b: &[[f64; 3]]) -> f64 {
    a.as_flattened().iter().zip(b.as_flattened()).map(|(a, b)| (a - b).abs()).sum()
}

fn every_device_makes_the_same_chain(context: &mut Context) {
    let mut plain = Context::new(Device::Cpu).unwrap();
    plain.set_simd(SimdLevel::available().next().unwrap());
    assert!(distance(&chain(context, 3, 7, 1e-9).0, &chain(&mut plain, 3, 7, 1e-9).0) < 1e-6);
}

fn a_refresh_changes_only_rounding(context: &mut Context) {
    let (refreshed, mut walkers) = chain(context, 3, 7, 0.0);
    assert_eq!(walkers.refreshes(), 9);
    assert!(distance(&refreshed, &chain(context, 3, 7, 1e-9).0) < 1e-6);
    assert_exact(context, &mut walkers);
}

fn a_chain_depends_only_on_its_seed_and_slot(context: &mut Context) {
    context.set_threads(1).unwrap();
    let few = chain(context, 2, 7, 1e-9).0;
    context.set_threads(3).unwrap();
    assert!(chain(context, 5, 7, 1e-9).0[..few.len()] == few);
    assert!(distance(&few, &chain(context, 2, 8, 1e-9).0) > 1.0);
}

fn bad_walkers_are_refused(context: &mut Context) {
    let orbitals = diamond(context, tiled([1, 1, 1]));
    let good = positions(&mut Random(1), 8);
    let mut start = |at: &[[f64; 3]], shape: &[usize]| {
        Walkers::new(context, &orbitals, &View::new(at.as_flattened(), shape).unwrap())
    };
    assert!(message(start(&good, &[4, 2, 3])).contains("(walkers, 4, 3)"));
    assert!(message(start(&[&good[..7], &good[6..7]].concat(), &[2, 4, 3])).contains("walker 1 is singular"));
    assert!(
        message(start(&[&[[f64::NAN; 3]], &good[1..]].concat(), &[2, 4, 3]))
            .contains("walker 0 is not finite")
    );
    let mut walkers = start(&good, &[2, 4, 3]).unwrap();
    for timestep in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert!(message(walkers.sweep(context, 1, timestep, 0)).contains("timestep"));
    }
    assert_eq!(electrons(context, &walkers), good);
    assert!(message(Walkers::random(context, &orbitals, 1 << 40, 0)).contains("PB"));
    assert!(message(Walkers::random(context, &orbitals, 0, 0)).contains("from 1"));
}
