//! Orbitals and positions that several tests use.

use fermik::{Array, Complex64, Context, Derivatives, Orbitals, ReadOptions, TableType, Tiling, Twist};

use crate::inverse_matrix::Random;

pub const DIAMOND: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/diamond.h5");
pub const TABLES: [TableType; 3] = [TableType::F32, TableType::F64, TableType::I16];

pub fn tiled(tile: [i32; 3]) -> ReadOptions {
    ReadOptions { tiling: Tiling::diagonal(tile), ..ReadOptions::default() }
}

pub fn diamond(context: &mut Context, options: ReadOptions) -> Orbitals {
    Orbitals::read(context, DIAMOND, &options).unwrap()
}

/// Real splines, real orbitals from single and double bands, and complex orbitals at a twist.
pub fn kinds(table: TableType) -> [ReadOptions; 3] {
    let twisted = ReadOptions { complex: true, twist: Twist::Number(4), ..tiled([1, 1, 3]) };
    [tiled([1, 1, 1]), tiled([3, 3, 1]), twisted].map(|options| ReadOptions { table, ..options })
}

/// Positions in several cells around the origin.
pub fn positions(random: &mut Random, count: usize) -> Vec<[f64; 3]> {
    (0..count).map(|_| [(); 3].map(|()| 20.0 * random.uniform())).collect()
}

/// The rows at each position, whether the orbitals are real or complex.
pub fn evaluate(
    context: &mut Context,
    orbitals: &Orbitals,
    set: Derivatives,
    at: &[[f64; 3]],
) -> Vec<Vec<Vec<Complex64>>> {
    let at = Array::from_slice(context, at.as_flattened(), &[at.len(), 3]).unwrap();
    let flat: Vec<Complex64> = if orbitals.is_complex() {
        orbitals.evaluate(context, set, &at.view()).unwrap().to_vec(context).unwrap()
    } else {
        let real = orbitals.evaluate::<f64>(context, set, &at.view()).unwrap();
        real.to_vec(context).unwrap().into_iter().map(Complex64::from).collect()
    };
    let n = orbitals.count();
    flat.chunks(set.rows() * n).map(|rows| rows.chunks(n).map(<[_]>::to_vec).collect()).collect()
}

#[track_caller]
pub fn assert_near(found: &[Complex64], expected: &[Complex64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).norm() <= tolerance,
            "{what}, entry {index}: {found} instead of {expected}"
        );
    }
}
