//! QMCPACK's coefficient files.

use std::path::Path;

use fermik::{Complex64, Context, OrbitalFile, Orbitals, ReadOptions, TableType, Tiling, Twist};
use rust_hdf5::H5File;

use crate::crystals::{DIAMOND, assert_near, diamond, kinds, tiled};
use crate::harness::{Need, Suite, add, data, message};
use crate::orbital_files::rewritten_from;
use crate::orbital_storage::{host, sampled};

pub fn register(suite: &mut Suite) {
    add!(suite.each_device, &[], every_kind_comes_back);
    add!(
        suite.once,
        &[],
        a_halved_band_goes_among_the_single_ones,
        only_a_change_of_phase_is_allowed,
        files_of_other_requests_are_refused,
        names_follow_the_pattern,
    );
    add!(suite.once, &[Need::Data], antiperiodic_splines_come_back);
}

fn saved(context: &Context, orbitals: &Orbitals, alignment: usize) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    orbitals.save_qmcpack(context, &path, alignment).unwrap();
    path
}

fn read(context: &mut Context, options: ReadOptions, path: &Path) -> fermik::Result<Orbitals> {
    Orbitals::from_qmcpack(context, &OrbitalFile::open(DIAMOND)?, &options, path)
}

fn assert_comes_back(context: &mut Context, file: &OrbitalFile, options: ReadOptions, alignment: usize) {
    let built = Orbitals::from_file(context, file, &options).unwrap();
    let path = saved(context, &built, alignment);
    let found = Orbitals::from_qmcpack(context, file, &options, &path).unwrap();
    assert_eq!(sampled(context, &found), sampled(context, &built));
    assert_eq!(found.kinetic_energy(), built.kinetic_energy());
    let shape = H5File::open(&path).unwrap().dataset("spline_0").unwrap().shape().unwrap();
    let width = built.table().splines.next_multiple_of(alignment / options.table.size());
    let [x, y, z] = built.table().grid;
    assert_eq!(shape, [x + 3, y + 3, z + 3, width].map(|extent| extent as u64));
}

fn every_kind_comes_back(context: &mut Context) {
    for (options, alignment) in kinds(TableType::F32).into_iter().zip([32, 64, 64]) {
        assert_comes_back(context, &OrbitalFile::open(DIAMOND).unwrap(), options, alignment);
    }
}

fn antiperiodic_splines_come_back() {
    let file = OrbitalFile::open(data("orbitals/diamondC_2x1x1.h5")).unwrap();
    let options =
        ReadOptions { twist: Twist::Number(1), count: Some(4), table: TableType::F64, ..tiled([1; 3]) };
    assert_comes_back(&mut host(), &file, options, 32);
}

fn a_halved_band_goes_among_the_single_ones() {
    let context = &mut host();
    let all = diamond(context, ReadOptions { meshfactor: 0.45, ..tiled([3, 3, 1]) });
    for count in [2, 4, 5] {
        let lowest = all.lowest(context, count).unwrap();
        let options = ReadOptions { count: Some(count), meshfactor: 0.45, ..tiled([3, 3, 1]) };
        let path = saved(context, &lowest, 64);
        let found = read(context, options, &path).unwrap();
        assert_near(&sampled(context, &found), &sampled(context, &lowest), 1e-5, "the lowest orbitals");
        assert_eq!(found.kinetic_energy(), lowest.kinetic_energy());
        // The band at Γ is the lowest, so it comes just before a halved one.
        if count % 2 == 0 {
            assert_eq!(found.columns()[count - 2..], [count as u32 - 2, count as u32]);
        }
    }
}

fn only_a_change_of_phase_is_allowed() {
    let context = &mut host();
    let options = ReadOptions { meshfactor: 0.5, ..kinds(TableType::F64)[2] };
    let built = diamond(context, options);
    let path = saved(context, &built, 64);
    type Edit = fn(Complex64) -> Complex64;
    let edits: [(Edit, Option<&str>); 5] = [
        (|c| c * Complex64::cis(2.0), None),
        (|c| c * 0.9, Some("stale")),
        (|c| c.conj(), Some("stale")),
        (|_| Complex64::ZERO, Some("stale")),
        (|c| c / 0.0, Some("NaN or infinity")),
    ];
    for (edit, cause) in edits {
        let edited = rewritten_from(&path, |mut set| {
            for bytes in set.bytes.chunks_mut(16).filter(|_| set.name == "spline_0") {
                let changed = edit(bytemuck::pod_read_unaligned(bytes));
                bytes.copy_from_slice(bytemuck::bytes_of(&changed));
            }
            vec![set]
        });
        match (read(context, options, &edited), cause) {
            (found, Some(cause)) => assert!(message(found).contains(cause)),
            (found, None) => {
                let expected: Vec<_> = sampled(context, &built).into_iter().map(edit).collect();
                assert_near(&sampled(context, &found.unwrap()), &expected, 1e-11, "rotated orbitals");
            }
        }
    }
}

fn files_of_other_requests_are_refused() {
    let (context, options) = (&mut host(), tiled([3, 1, 1]));
    let built = diamond(context, options);
    let path = saved(context, &built, 64);
    let cases = [
        (tiled([1, 3, 1]), "stale: spline 0 is not band 0 of k-point"),
        (tiled([3, 3, 1]), "spline_0 has shape"),
        (ReadOptions { meshfactor: 0.8, ..options }, "spline_0 has shape"),
        (ReadOptions { complex: true, ..options }, "\"SplineC2R\" instead of SplineC2C"),
        (ReadOptions { table: TableType::F64, ..options }, "ask for the table type f32"),
        (ReadOptions { table: TableType::I16, ..options }, "no i16"),
    ];
    for (options, cause) in cases {
        let found = message(read(context, options, &path));
        assert!(found.contains(cause), "{found}");
    }
    assert!(message(read(context, options, DIAMOND.as_ref())).contains("not a coefficient file"));
    assert!(message(built.save_qmcpack(context, &path, 0)).contains("alignment is 0"));
    let later = built.subset(context, 1..5).unwrap();
    assert!(message(later.save_qmcpack(context, &path, 64)).contains("another subset"));
}

fn names_follow_the_pattern() {
    let (file, tiling) = (OrbitalFile::open(DIAMOND).unwrap(), Tiling([[1, 1, 0], [-1, 2, 0], [0, 0, 1]]));
    let twist = Twist::Vector(file.twists(tiling)[5].vector);
    let options = ReadOptions { tiling, twist, spin: 1, complex: true, ..ReadOptions::default() };
    let name = file.qmcpack_name("einspline", &options).unwrap();
    assert_eq!(name, "einspline.tile_110-120001.spin_1.tw_5.l0u12.g24x24x24.h5");
}
