//! Orbital files as users bring them.

use std::path::Path;

use fermik::{Context, Derivatives, Device, OrbitalFile, Orbitals, ReadOptions, Tiling, Twist};
use rust_hdf5::H5File;
use rust_hdf5::format::messages::datatype::{ByteOrder, DatatypeMessage};

use crate::crystals::{DIAMOND, assert_near, diamond, evaluate, tiled};
use crate::harness::{Need, Suite, add, data, message};

pub fn register(suite: &mut Suite) {
    add!(
        suite.once,
        &[],
        storage_forms_read_like_a_plain_file,
        two_spins_have_their_own_bands,
        broken_contents_are_named,
        files_that_are_not_whole_are_refused,
        requests_that_the_file_cannot_meet_are_refused,
        a_general_tiling_at_a_twist_vector_takes_the_right_points,
    );
    add!(suite.once, &[Need::Data], unsupported_public_files_are_refused);
}

pub struct Dataset {
    pub name: String,
    shape: Vec<u64>,
    datatype: DatatypeMessage,
    pub bytes: Vec<u8>,
    pub compressed: bool,
}

fn rewritten(edit: impl Fn(Dataset) -> Vec<Dataset>) -> tempfile::TempPath {
    rewritten_from(DIAMOND, edit)
}

/// Writes a file again, with each dataset replaced by what `edit` makes of it.
pub fn rewritten_from(from: impl AsRef<Path>, edit: impl Fn(Dataset) -> Vec<Dataset>) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let (from, to) = (H5File::open(from).unwrap(), H5File::create(&path).unwrap());
    let mut groups = std::collections::HashSet::new();
    for name in from.dataset_names().unwrap() {
        let source = from.dataset(&name).unwrap();
        let (shape, datatype, bytes) =
            (source.shape().unwrap(), source.datatype().unwrap(), source.read_raw_bytes().unwrap());
        for set in edit(Dataset { name, shape, datatype, bytes, compressed: false }) {
            let mut group = to.root_group();
            for (end, _) in set.name.match_indices('/') {
                let child = set.name[..end].rsplit('/').next().unwrap();
                let is_new = groups.insert(set.name[..end].to_owned());
                group = if is_new { group.create_group(child) } else { group.group(child) }.unwrap();
            }
            let builder = group.new_dataset::<u8>().datatype(set.datatype);
            let builder = if set.shape.is_empty() { builder.scalar() } else { builder.shape(&set.shape) };
            let builder = if set.compressed { builder.chunk(&set.shape).shuffle_deflate(1) } else { builder };
            builder
                .create(set.name.rsplit('/').next().unwrap())
                .unwrap()
                .write_raw_bytes(&set.bytes)
                .unwrap();
        }
    }
    to.close().unwrap();
    path
}

fn read(path: impl AsRef<Path>, options: ReadOptions) -> fermik::Result<Orbitals> {
    Orbitals::read(&mut Context::new(Device::Cpu).unwrap(), path, &options)
}

fn fingerprint(orbitals: &Orbitals) -> Vec<fermik::Complex64> {
    evaluate(&mut Context::new(Device::Cpu).unwrap(), orbitals, Derivatives::Laplacian, &[[0.3, 1.1, -2.0]])
        [0]
    .concat()
}

fn storage_forms_read_like_a_plain_file() {
    let edits: [fn(&mut Dataset); 3] = [
        |set| set.compressed = true,
        |set| set.shape.retain(|&extent| extent != 1),
        |set| {
            use DatatypeMessage::{FixedPoint, FloatingPoint};
            if let FixedPoint { byte_order, size, .. } | FloatingPoint { byte_order, size, .. } =
                &mut set.datatype
            {
                *byte_order = ByteOrder::BigEndian;
                set.bytes.chunks_mut(*size as usize).for_each(<[u8]>::reverse);
            }
        },
    ];
    let expected = fingerprint(&read(DIAMOND, tiled([1, 3, 1])).unwrap());
    for edit in edits {
        let path = rewritten(|mut set| {
            edit(&mut set);
            vec![set]
        });
        assert_eq!(fingerprint(&read(&path, tiled([1, 3, 1])).unwrap()), expected);
    }
}

fn two_spins_have_their_own_bands() {
    // The down spin's first two bands are the up spin's, exchanged.
    let path = rewritten(|mut set| {
        if set.name.ends_with("number_of_spins") {
            set.bytes = 2i32.to_le_bytes().into();
        }
        let swapped = if set.name.contains("state_0") {
            set.name.replace("state_0", "state_1")
        } else {
            set.name.replace("state_1", "state_0")
        };
        let (shape, datatype, bytes) = (set.shape.clone(), set.datatype.clone(), set.bytes.clone());
        let down =
            Dataset { name: swapped.replace("spin_0", "spin_1"), shape, datatype, bytes, compressed: false };
        if set.name.contains("spin_0") { vec![set, down] } else { vec![set] }
    });
    let [up, down] =
        [0, 1].map(|spin| fingerprint(&read(&path, ReadOptions { spin, ..tiled([1; 3]) }).unwrap()));
    assert_near(&down[..4], &[up[1], up[0], up[2], up[3]], 1e-6, "values of the down spin");
}

fn broken_contents_are_named() {
    let cases: [(&str, Vec<u8>, &str); 9] = [
        ("format", b"other!".into(), "not an orbital file"),
        ("version", 1i32.to_le_bytes().into(), "version is [1, 1, 0]"),
        ("primitive_vectors", vec![0; 24], "do not span a cell"),
        ("number_of_kpoints", i32::MAX.to_le_bytes().into(), "kpoint_27/reduced_k is missing"),
        ("number_of_spins", (-1i32).to_le_bytes().into(), "number_of_spins holds -1"),
        ("number_of_states", 9i32.to_le_bytes().into(), "shape [4] instead of [9]"),
        ("gvectors", 200i32.to_le_bytes().into(), "lies far from all others"),
        ("kpoint_0/spin_0/state_1/psi_g", f64::NAN.to_le_bytes().into(), "state_1/psi_g holds NaN"),
        ("kpoint_0/spin_0/state_2/psi_g", 0.5f64.to_le_bytes().into(), "state_2/psi_g has norm"),
    ];
    for (name, start, cause) in cases {
        let path = rewritten(|mut set| {
            if set.name.ends_with(name) {
                set.bytes[..start.len()].copy_from_slice(&start);
            }
            vec![set]
        });
        let found = message(read(&path, tiled([1; 3])));
        assert!(found.contains(cause), "{found}");
    }
}

fn files_that_are_not_whole_are_refused() {
    let (whole, folder) = (std::fs::read(DIAMOND).unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("orbitals.h5");
    assert!(message(read(&path, tiled([3; 3]))).contains("cannot be opened"));
    assert!(read(folder.path(), tiled([3; 3])).is_err());
    for length in [0, 5, 100, 3000, whole.len() / 2, whole.len() - 1] {
        std::fs::write(&path, &whole[..length]).unwrap();
        let found = message(read(&path, tiled([3; 3])));
        assert!(found.contains("cut short"), "{length} bytes: {found}");
    }
    std::fs::write(&path, "<qmcsystem>\n</qmcsystem>\n".repeat(100)).unwrap();
    assert!(message(read(&path, tiled([3; 3]))).contains("not an HDF5 file"));
}

fn requests_that_the_file_cannot_meet_are_refused() {
    let plain = tiled([1; 3]);
    let cases = [
        (tiled([2, 2, 2]), "use one of: 3 3 3"),
        (tiled([3, 0, 3]), "no volume"),
        (tiled([i32::MAX; 3]), "do not support the tiling"),
        (ReadOptions { twist: Twist::Number(1), ..tiled([3; 3]) }, "twist 1 of the tiling 3 3 3"),
        (ReadOptions { twist: Twist::Vector([0.5, 0.0, 0.0]), ..plain }, "do not support twist [0.5"),
        (ReadOptions { twist: Twist::Number(1), ..plain }, "use complex orbitals"),
        (ReadOptions { count: Some(5), ..plain }, "4 bands give 4"),
        (ReadOptions { count: Some(0), ..plain }, "at least 1"),
        (ReadOptions { spin: 2, ..plain }, "spin is 2"),
        (ReadOptions { meshfactor: 0.2, ..plain }, "too coarse"),
        (ReadOptions { meshfactor: 1e-300, ..plain }, "too coarse"),
        (ReadOptions { meshfactor: f64::NAN, ..plain }, "meshfactor is NaN"),
        (ReadOptions { meshfactor: -1.0, ..plain }, "meshfactor is -1"),
        (ReadOptions { meshfactor: 1000.0, ..plain }, "would take 885.1 TB"),
        (ReadOptions { meshfactor: 1e300, ..plain }, "would take"),
    ];
    for (options, cause) in cases {
        let found = message(read(DIAMOND, options));
        assert!(found.contains(cause), "{found}");
    }
}

fn a_general_tiling_at_a_twist_vector_takes_the_right_points() {
    let (file, tiling) = (OrbitalFile::open(DIAMOND).unwrap(), Tiling([[1, 1, 0], [-1, 2, 0], [0, 0, 1]]));
    let twist = [1.0 / 3.0, -1.0 / 3.0, 1.0 / 3.0];
    let options =
        ReadOptions { tiling, twist: Twist::Vector(twist), complex: true, ..ReadOptions::default() };
    let mut context = Context::new(Device::Cpu).unwrap();
    let orbitals = diamond(&mut context, options);
    assert_eq!((orbitals.count(), file.twists(tiling).len()), (12, 9));
    for (row, twist) in tiling.0.into_iter().zip(twist) {
        let at = [[0.0; 3], row.map(f64::from)].map(|cells| file.lattice().position(cells.map(|u| u + 0.13)));
        let found = evaluate(&mut context, &orbitals, Derivatives::Value, &at);
        let phase = fermik::Complex64::cis(std::f64::consts::TAU * twist);
        assert_near(
            &found[1][0],
            &found[0][0].iter().map(|x| x * phase).collect::<Vec<_>>(),
            1e-5,
            "Bloch's theorem",
        );
    }
}

fn unsupported_public_files_are_refused() {
    assert!(message(OrbitalFile::open(data("orbitals/O2_spinor.h5"))).contains("spinors"));
    assert!(
        message(OrbitalFile::open(data("orbitals/NaCl_convertpw4qmc.h5")))
            .contains("kpoint_1/reduced_k is missing")
    );
}
