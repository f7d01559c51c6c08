//! Every GPU kernel, on the smallest input that reaches it. These tests are quick enough for a race detector.

use fermik::gwbse::{BseOptions, Spin, TensorOptions, Terms};
use fermik::multigrid::SiteOrder::EvenOdd;
use fermik::multigrid::{Precision, ProlongatorOptions};
use fermik::{Array, Change, Complex64, Context, Device, ReadOptions, Scalar, TableType, Walkers};

use crate::crystals::{diamond, tiled};
use crate::gwbse_bse::Model;
use crate::gwbse_general::assert_close;
use crate::harness::Suite;
use crate::inverse_matrix::{Random, real};
use crate::multigrid_fields::{COARSE, Lattice, Layout, Stored};
use crate::update_calls::{Case, Storage};
use crate::walkers::assert_exact;
use crate::{inverse_gpu, multigrid_gpu, update, update_labels};

pub fn register(suite: &mut Suite) {
    let mut add = |name, test: fn(&mut Context)| suite.each_device(&format!("tour::{name}"), &[], test);
    add("inverse_in_registers", |context| inverses::<f64>(context, 11));
    add("inverse_in_shared_memory", |context| inverses::<f64>(context, 70));
    add("inverse_that_spills", |context| inverses::<Complex64>(context, 90));
    add("inverse_in_panels", |context| inverses::<Complex64>(context, 192));
    add("update_by_a_warp", |context| updates::<Complex64>(context, 7, 2));
    add("update_by_a_block", |context| updates::<f64>(context, 70, 9));
    add("update_in_stages", |context| updates::<f64>(context, 34, 33));
    add("update_with_slabs", |context| updates::<f64>(context, 256, 33));
    add("update_of_many_slots", |context| updates::<f64>(context, 66, 65));
    add("update_companions", companions);
    add("sweeps", sweeps);
    add("steps", steps);
    add("multigrid_in_one_pass", |context| multigrid_gpu::matches_the_cpu(context, (64, 6, 9, 1)));
    add("multigrid_in_16_bits", |context| multigrid_gpu::matches_the_cpu(context, (8, 6, 5, 2)));
    add("multigrid_in_many_passes", |context| multigrid_gpu::matches_the_cpu(context, (8, 6, 9, 0)));
    add("multigrid_self_check", self_check);
    add("dense_algebra", dense_algebra);
}

/// The second matrix has uneven rows, and the third always needs the careful pass.
fn inverses<T: Scalar>(context: &mut Context, n: usize) {
    let mut batch = [1, 2, 3].map(|seed| Random(seed).matrix::<T>(n));
    batch[1].entries[..n].iter_mut().for_each(|entry| *entry *= real(1e9));
    batch[2].entries[..n].iter_mut().for_each(|entry| *entry *= real(1e30));
    inverse_gpu::match_the_cpu(context, &batch);
}

fn updates<T: Scalar>(context: &mut Context, n: usize, k: usize) {
    let (random, change) = (&mut Random(1), Change::ReplaceColumns);
    let matrix = random.well_conditioned::<T>(n);
    let case = Case::random(random, change, &matrix, k);
    case.assert_right(change, &case.run(context, change), "the tour");
}

fn companions(context: &mut Context) {
    update_labels::walk::<f64>(context, 7, Storage::DENSE);
    update_labels::ratios_of_one_size::<f64>(context, 7, Storage::DENSE);
    update::residuals_of_one_size::<f64>(context, 7, Storage::DENSE);
}

/// Enough electrons for two windows.
fn walkers(context: &mut Context) -> Walkers {
    let orbitals = diamond(context, ReadOptions { table: TableType::F64, ..tiled([3, 3, 1]) });
    Walkers::random(context, &orbitals, 2, 1).unwrap()
}

fn sweeps(context: &mut Context) {
    let mut walkers = walkers(context);
    assert!(walkers.sweep(context, 1, 0.3, 2).unwrap().accepted > 0);
    assert_exact(context, &mut walkers);
    assert_eq!(walkers.refreshes(), 0);
}

fn steps(context: &mut Context) {
    let mut walkers = walkers(context);
    let at = Array::from_slice(context, &[0.1, 0.2, 0.3, 1.5, 2.5, 0.5], &[2, 3]).unwrap();
    let (mut ratio, mut made) = (Array::zeros(context, &[2]).unwrap(), Array::zeros(context, &[2]).unwrap());
    let [mut proposed, mut found] = [(); 2].map(|()| Array::<f64>::zeros(context, &[2, 3]).unwrap());
    walkers.propose(context, 9, &at.view(), &mut ratio.view_mut(), &mut proposed.view_mut()).unwrap();
    walkers.accept(context, None, &mut made.view_mut()).unwrap();
    walkers.gradient(context, 9, &mut found.view_mut()).unwrap();
    assert_close(&found.to_vec(context).unwrap(), &proposed.to_vec(context).unwrap(), 1e-9);
    walkers.resample(context, &[1, 1, 0]).unwrap();
    assert_exact(context, &mut walkers);
}

fn self_check(context: &mut Context) {
    let lattice = Lattice::new(&[8], &[4], EvenOdd, COARSE);
    let vectors = lattice.vectors(&mut Random(1), 3, 1.0);
    let stored = Stored::new(context, &vectors, lattice.components(), Precision::F64, Layout::Float2);
    let prolongator = stored.prolongator(context, lattice.geometry(), ProlongatorOptions::default()).unwrap();
    let check = stored.read(|fields| prolongator.self_check(context, fields)).unwrap();
    assert!(check.reproduction.max(check.orthonormality) < 1e-14, "{check:?}");
}

fn dense_algebra(context: &mut Context) {
    let model = Model::random(1, 18, 5, 2, 0.05);
    let [found, expected] = [context, &mut Context::new(Device::Cpu).unwrap()].map(|context| {
        let mut bse = model.bse(context, TensorOptions::default(), &BseOptions::default()).unwrap();
        let mut out = Array::zeros(context, &[2, 3]).unwrap();
        bse.diagonal(context, Terms::a(Spin::Singlet), &mut out.view_mut()).unwrap();
        out.to_vec(context).unwrap()
    });
    assert_close(&found, &expected, 1e-12);
}
