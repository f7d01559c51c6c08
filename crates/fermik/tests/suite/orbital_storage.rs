//! Subsets of orbitals, and orbitals saved as files or bytes.

use std::fs;
use std::path::Path;

use fermik::{Complex64, Context, Derivatives, Device, Orbitals, ReadOptions, TableType};

use crate::crystals::{DIAMOND, TABLES, assert_near, diamond, evaluate, kinds, positions, tiled};
use crate::harness::{Suite, add, message};
use crate::inverse_matrix::Random;
use crate::orbital_files::{Dataset, rewritten_from};

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/orbitals_v1.h5");

pub fn register(suite: &mut Suite) {
    add!(suite.everywhere, &[], a_subset_is_a_slice);
    add!(suite.each_device, &[], files_and_bytes_restore_every_bit);
    add!(
        suite.once,
        &[],
        a_file_of_version_1_opens,
        wrong_subsets_are_refused,
        broken_fields_are_named,
        files_that_are_not_whole_are_refused,
        no_damaged_byte_goes_unnoticed,
    );
    #[cfg(unix)]
    add!(suite.once, &[], saving_replaces_a_file_whole_or_not_at_all);
}

pub fn host() -> Context {
    Context::new(Device::Cpu).unwrap()
}

pub fn sampled(context: &mut Context, orbitals: &Orbitals) -> Vec<Complex64> {
    evaluate(context, orbitals, Derivatives::Laplacian, &positions(&mut Random(1), 20)).concat().concat()
}

fn bytes_of(context: &Context, orbitals: &Orbitals) -> Vec<u8> {
    let mut bytes = vec![0; orbitals.byte_len(context).unwrap()];
    orbitals.write_bytes(context, &mut bytes).unwrap();
    bytes
}

fn a_subset_is_a_slice(context: &mut Context) {
    for options in kinds(TableType::F64) {
        let all = diamond(context, options);
        let (n, whole) = (all.count(), sampled(context, &all));
        for range in [0..1, 1..2, 1..n, 0..n - 1, n / 2 + 1..n, n - 1..n, 0..n] {
            let subset = all.subset(context, range.clone()).unwrap();
            let expected: Vec<_> = whole.chunks(n).flat_map(|row| &row[range.clone()]).copied().collect();
            assert_near(&sampled(context, &subset), &expected, 1e-12, &format!("{range:?} of {n}"));
            assert_eq!(subset.table_id(), all.table_id());
            assert_eq!(subset.kinetic_energy(), all.kinetic_energy().filter(|_| range.len() == n));
        }
        let nested = all.subset(context, 1..n).unwrap().subset(context, 1..3).unwrap();
        assert_eq!(nested.columns(), all.subset(context, 2..4).unwrap().columns());
    }
}

fn wrong_subsets_are_refused() {
    let context = &mut host();
    let complex = diamond(context, kinds(TableType::F32)[2]);
    for (start, end) in [(2, 2), (5, 2), (0, 13), (usize::MAX - 1, usize::MAX)] {
        assert!(message(complex.subset(context, start..end)).contains("within 0..12"));
    }
    for columns in [&[][..], &[0], &[1, 2], &[0, 3], &[0, 1, 0, 1], &[24, 25]] {
        assert!(message(complex.with_columns(context, columns, None)).contains("column"));
    }
}

fn files_and_bytes_restore_every_bit(context: &mut Context) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("orbitals.h5");
    for (options, table) in kinds(TableType::F32).into_iter().zip(TABLES) {
        let options = ReadOptions { table, ..options };
        let all = diamond(context, options);
        let some = all.subset(context, 1..4).unwrap();
        some.save(context, &path).unwrap();
        let bytes = bytes_of(context, &some);
        assert!(bytes == bytes_of(&host(), &Orbitals::load(&host(), &path).unwrap()));
        for restored in [Orbitals::load(context, &path), Orbitals::from_bytes(context, &bytes)] {
            let restored = restored.unwrap();
            assert_eq!(sampled(context, &restored), sampled(context, &some));
            let regrown = restored.lowest(context, all.count()).unwrap();
            assert_eq!(sampled(context, &regrown), sampled(context, &all));
            assert_eq!((regrown.kinetic_energy(), regrown.tiling()), (all.kinetic_energy(), all.tiling()));
        }
    }
}

fn a_file_of_version_1_opens() {
    let context = &mut host();
    let options = ReadOptions { count: Some(1), meshfactor: 0.3, table: TableType::I16, ..tiled([1; 3]) };
    let (loaded, built) = (Orbitals::load(context, VERSION_1).unwrap(), diamond(context, options));
    assert_eq!((loaded.table(), loaded.lattice()), (built.table(), built.lattice()));
    assert!((loaded.kinetic_energy().unwrap() - built.kinetic_energy().unwrap()).abs() < 1e-12);
    assert_near(&sampled(context, &loaded), &sampled(context, &built), 2e-3, "the lowest band");
}

/// The file of version 1, with `edit` applied to one dataset.
fn edited(name: &str, edit: impl Fn(&mut Dataset)) -> tempfile::TempPath {
    rewritten_from(VERSION_1, |mut set| {
        if set.name == name {
            edit(&mut set);
        }
        vec![set]
    })
}

fn broken_fields_are_named() {
    let cases: [(&str, i64, &str); 16] = [
        ("version", 2, "version 2, but this fermik reads up to 1; upgrade"),
        ("kind", 3, "kind holds 3"),
        ("kind", 2, "scales has shape [1] instead of [2]"),
        ("coefficient_bytes", 3, "coefficient_bytes holds 3"),
        ("coefficient_bytes", 8, "coefficients has elements of 2 bytes"),
        ("grid", 0, "grid holds 0"),
        ("grid", i64::MAX, "grid holds 9223372036854775807"),
        ("grid", 1 << 29, "coefficients has shape"),
        ("antiperiodic", 1, "checksum"),
        ("lattice", f64::NAN.to_bits() as i64, "lattice holds NaN"),
        ("tiling", 0, "no volume"),
        ("band_count", 1 << 28, "band_kpoint has shape"),
        ("band_double", 1, "band_double holds 1"),
        ("column_count", 2, "column_count holds 2"),
        ("columns", 1, "columns holds 1"),
        ("coefficients", 7, "checksum"),
    ];
    for (name, first, cause) in cases {
        let path = edited(name, |set| set.bytes[..8].copy_from_slice(&first.to_le_bytes()));
        let found = message(Orbitals::load(&host(), &path));
        assert!(found.contains(cause), "{name}: {found}");
    }
    let compressed = edited("coefficients", |set| set.compressed = true);
    assert_eq!(Orbitals::load(&host(), &compressed).unwrap().count(), 1);
}

fn files_that_are_not_whole_are_refused() {
    let (whole, path) = (fs::read(VERSION_1).unwrap(), tempfile::NamedTempFile::new().unwrap());
    let bytes = bytes_of(&host(), &Orbitals::load(&host(), VERSION_1).unwrap());
    for percent in 0..100 {
        fs::write(&path, &whole[..(whole.len() - 1) * percent / 99]).unwrap();
        let found = message(Orbitals::load(&host(), &path));
        assert!(found.contains("cut short"), "{percent}%: {found}");
        let start = &bytes[..(bytes.len() - 1) * percent / 99];
        assert!(message(Orbitals::from_bytes(&host(), start)).contains("cut short"));
    }
    assert!(message(Orbitals::load(&host(), DIAMOND)).contains("not saved by fermik"));
    assert!(message(Orbitals::read(&mut host(), VERSION_1, &tiled([1; 3]))).contains("not an orbital file"));
}

fn no_damaged_byte_goes_unnoticed() {
    let (context, path) = (host(), tempfile::NamedTempFile::new().unwrap());
    let (file, random) = (fs::read(VERSION_1).unwrap(), &mut Random(7));
    let bytes = bytes_of(&context, &Orbitals::load(&context, VERSION_1).unwrap());
    let mut damaged = |whole: &[u8], place: usize| {
        let mut copy = whole.to_vec();
        copy[place] ^= 1 << random.below(8);
        copy
    };
    for place in (0..400).chain((400..bytes.len()).step_by(97)) {
        assert!(Orbitals::from_bytes(&context, &damaged(&bytes, place)).is_err(), "byte {place}");
    }
    for place in (0..file.len()).step_by(29) {
        fs::write(&path, damaged(&file, place)).unwrap();
        match Orbitals::load(&context, &path) {
            Ok(orbitals) => assert!(bytes_of(&context, &orbitals) == bytes, "byte {place}"),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1),
        }
    }
}

#[cfg(unix)]
fn saving_replaces_a_file_whole_or_not_at_all() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, context) = (tempfile::tempdir().unwrap(), host());
    let [path, plain, link] = ["orbitals.h5", "plain", "link"].map(|name| folder.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let orbitals = Orbitals::load(&context, VERSION_1).unwrap();
    orbitals.save(&context, &path).unwrap();
    fs::write(&plain, "old").unwrap();
    assert_eq!(mode(&path), mode(&plain));

    fs::set_permissions(&plain, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&plain, &link).unwrap();
    orbitals.save(&context, &link).unwrap();
    assert!(link.is_symlink() && Orbitals::load(&context, &plain).is_ok());
    assert_eq!(mode(&plain), 0o640);

    assert!(message(orbitals.save(&context, folder.path())).contains("not an ordinary file"));
    assert!(message(orbitals.save(&context, folder.path().join("no/such.h5"))).contains("folder exists"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}
