//! Orbitals from the caller's plane waves and grid values.

use std::array::from_fn;
use std::f64::consts::TAU;

use fermik::{
    Array, BandOptions, Complex64, Context, Derivatives, Lattice, Mesh, OrbitalKind, Orbitals, Result,
    TableType, Tiling, View,
};
use serde_json::{Value, from_value};

use crate::crystals::{TABLES, assert_near, evaluate, positions};
use crate::harness::{Need, Suite, add, data, message};
use crate::inverse_matrix::Random;

const GAMMA: [f64; 3] = [0.0; 3];
const EDGE: [f64; 3] = [0.5, 0.0, -0.5];
const GENERAL: [f64; 3] = [0.25, -0.1, 0.3];
const FINE: Mesh = Mesh::Points([48, 45, 50]);

pub fn register(suite: &mut Suite) {
    add!(
        suite.each_device,
        &[],
        plane_waves_keep_order_norm_and_phase,
        grid_values_are_met_in_every_cell,
        kinetic_energy_is_exact_or_absent,
        bad_input_is_refused,
    );
    add!(suite.everywhere, &[Need::Data], qmcpack_synthetic_spline_is_reproduced);
}

fn skewed() -> Lattice {
    Lattice::new([[3.0, 0.4, 0.0], [-0.5, 3.5, 0.3], [0.2, 0.9, 4.0]]).unwrap()
}

/// Every index below `extents`, in row-major order.
fn indices([x, y, z]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..x * y * z).map(move |i| [i / (y * z), i / z % y, i % z])
}

fn gvectors() -> Vec<[i32; 3]> {
    indices([3; 3]).map(|index| index.map(|i| i as i32 - 1)).collect()
}

fn options(kpoints: &[[f64; 3]], complex: bool, table: TableType) -> BandOptions {
    BandOptions { kpoints: kpoints.to_vec(), complex: Some(complex), table, tiling: None }
}

/// Random coefficients, of a real band if that is asked for and the k-point allows it.
fn band(random: &mut Random, kpoint: [f64; 3], real: bool) -> Vec<Complex64> {
    let waves = gvectors();
    let drawn: Vec<_> = waves.iter().map(|_| Complex64::new(random.uniform(), random.uniform())).collect();
    if !real || kpoint == GENERAL {
        return drawn;
    }
    let symmetric = |(g, c): (&[i32; 3], &Complex64)| {
        let mirrored = from_fn(|i| -g[i] - (2.0 * kpoint[i]) as i32);
        waves.iter().position(|&g| g == mirrored).map_or(0.0.into(), |at| (c + drawn[at].conj()) / 2.0)
    };
    waves.iter().zip(&drawn).map(symmetric).collect()
}

fn direct_sum(band: &[Complex64], kpoint: [f64; 3], r: [f64; 3]) -> Complex64 {
    let term = |(g, c): (&[i32; 3], &Complex64)| {
        let wave = skewed().wave_vector(from_fn(|i| kpoint[i] + f64::from(g[i])));
        c * Complex64::cis((0..3).map(|i| wave[i] * r[i]).sum())
    };
    gvectors().iter().zip(band).map(term).sum()
}

/// The orbitals that bands with these values give.
fn orbital_row(values: Vec<Complex64>, kpoints: &[[f64; 3]], complex: bool) -> Vec<Complex64> {
    if complex {
        return values;
    }
    let (double, single): (Vec<_>, Vec<_>) = values.iter().zip(kpoints).partition(|(_, k)| **k == GENERAL);
    let pairs = double.iter().flat_map(|(z, _)| [z.re, z.im]);
    pairs.chain(single.iter().map(|(z, _)| z.re)).map(Complex64::from).collect()
}

fn cases() -> [(Vec<[f64; 3]>, bool, OrbitalKind); 4] {
    let mixed = vec![EDGE, GENERAL, GAMMA, GENERAL];
    [
        (vec![GAMMA; 3], false, OrbitalKind::RealToReal),
        (vec![EDGE; 2], false, OrbitalKind::RealToReal),
        (mixed.clone(), false, OrbitalKind::ComplexToReal),
        (mixed, true, OrbitalKind::ComplexToComplex),
    ]
}

fn from_bands(
    context: &mut Context,
    bands: &[Vec<Complex64>],
    mesh: Mesh,
    options: &BandOptions,
) -> Result<Orbitals> {
    let array = Array::from_slice(context, &bands.concat(), &[bands.len(), bands[0].len()])?;
    Orbitals::from_plane_waves(context, skewed(), &gvectors(), &array.view(), mesh, options)
}

fn plane_waves_keep_order_norm_and_phase(context: &mut Context) {
    let random = &mut Random(1);
    for (kpoints, complex, kind) in cases() {
        let bands: Vec<_> = kpoints.iter().map(|&k| band(random, k, !complex)).collect();
        for (table, tolerance) in TABLES.into_iter().zip([1e-4, 1e-4, 5e-4]) {
            let orbitals = from_bands(context, &bands, FINE, &options(&kpoints, complex, table)).unwrap();
            assert_eq!(orbitals.kind(), kind);
            let at = positions(random, 5);
            for (&r, found) in at.iter().zip(evaluate(context, &orbitals, Derivatives::Value, &at)) {
                let values = bands.iter().zip(&kpoints).map(|(band, &k)| direct_sum(band, k, r)).collect();
                let expected = orbital_row(values, &kpoints, complex);
                assert_near(&found[0], &expected, tolerance, &format!("{kind:?} {table}"));
            }
        }
    }
}

fn grid_values_are_met_in_every_cell(context: &mut Context) {
    let random = &mut Random(2);
    for ((kpoints, complex, kind), grid) in
        cases().into_iter().zip([[4, 5, 1], [6, 3, 5], [2, 7, 4], [5, 4, 3]])
    {
        let points = grid.iter().product::<usize>();
        let mut draw = |k| {
            Complex64::new(random.uniform(), if complex || k == GENERAL { random.uniform() } else { 0.0 })
        };
        let values: Vec<_> = (0..kpoints.len() * points).map(|i| draw(kpoints[i / points])).collect();
        let array = View::new(&values, &[&[kpoints.len()][..], &grid].concat()).unwrap();
        for (table, tolerance) in TABLES.into_iter().zip([2e-5, 1e-12, 1e-3]) {
            let orbitals =
                Orbitals::from_grid(context, skewed(), &array, &options(&kpoints, complex, table)).unwrap();
            assert_eq!((orbitals.kind(), orbitals.kinetic_energy()), (kind, None));
            for cell in [[0.0; 3], [3.0, -1.0, 2.0]] {
                let place = |index: [usize; 3]| from_fn(|i| cell[i] + index[i] as f64 / grid[i] as f64);
                let at: Vec<_> = indices(grid).map(|index| skewed().position(place(index))).collect();
                for (point, found) in evaluate(context, &orbitals, Derivatives::Value, &at).iter().enumerate()
                {
                    let shifted = |(band, k): (usize, &[f64; 3])| {
                        values[band * points + point]
                            * Complex64::cis(TAU * (0..3).map(|i| k[i] * cell[i]).sum::<f64>())
                    };
                    let expected =
                        orbital_row(kpoints.iter().enumerate().map(shifted).collect(), &kpoints, complex);
                    assert_near(
                        &found[0],
                        &expected,
                        tolerance,
                        &format!("{kind:?} {table} in cell {cell:?}"),
                    );
                }
            }
        }
    }
}

fn kinetic_energy_is_exact_or_absent(context: &mut Context) {
    // Mixtures of two waves have the determinant of the waves themselves.
    let (first, second) = (5, 20);
    let mixture = |a: f64, b: Complex64| {
        let mut band = vec![Complex64::default(); gvectors().len()];
        (band[first], band[second]) = (a.into(), b);
        band
    };
    let of_wave = |wave: usize| {
        let k = skewed().wave_vector(from_fn(|i| GENERAL[i] + f64::from(gvectors()[wave][i])));
        k.iter().map(|k| k * k).sum::<f64>() / 2.0
    };
    let mut energy = |bands: &[Vec<Complex64>], kpoints: &[[f64; 3]]| {
        from_bands(context, bands, Mesh::Factor(1.0), &options(kpoints, true, TableType::F32))
            .unwrap()
            .kinetic_energy()
    };
    let bands = [mixture(3.0, 1.0.into()), mixture(1.0, Complex64::new(0.5, 0.2)), mixture(1.0, 7.0.into())];
    assert!((energy(&bands[..2], &[GENERAL]).unwrap() - of_wave(first) - of_wave(second)).abs() < 1e-12);
    assert_eq!(energy(&bands, &[GENERAL]), None, "the bands are dependent");
    assert_eq!(energy(&bands[..2], &[GAMMA, GENERAL]), None, "the twists differ");
    assert_eq!(energy(&bands[..2], &[GAMMA, [1.0, 0.0, 0.0]]), None, "one k-point has two names");
}

fn bad_input_is_refused(context: &mut Context) {
    let random = &mut Random(3);
    let good = [band(random, GAMMA, false), band(random, GAMMA, false)];
    let plain = BandOptions::default();
    let at = |kpoints: &[[f64; 3]], complex| options(kpoints, complex, TableType::F32);
    let tiled = |tile, options| BandOptions { tiling: Some(Tiling::diagonal(tile)), ..options };
    let filled = |value: f64| [vec![Complex64::from(value); gvectors().len()]];
    let mut refused = |bands: &[Vec<Complex64>], mesh, options: &BandOptions, cause: &str| {
        let found = message(from_bands(context, bands, mesh, options));
        assert!(found.contains(cause), "{found:?} should say {cause:?}");
    };
    refused(&[good[0][1..].to_vec()], FINE, &plain, "must have shape [bands, 27]");
    refused(&filled(f64::NAN), FINE, &plain, "band 0 holds NaN");
    refused(&filled(0.0), FINE, &plain, "band 0 is zero");
    refused(&filled(1e40), FINE, &plain, "does not fit a table of f32");
    refused(&good, FINE, &at(&[], false), "imaginary part");
    refused(&filled(1.0), FINE, &at(&[EDGE], false), "imaginary part");
    refused(&good, FINE, &at(&[GAMMA; 3], true), "3 k-points for 2 bands");
    refused(&good, FINE, &at(&[[f64::NAN; 3]], true), "must be finite");
    refused(&good, FINE, &at(&[GENERAL, GENERAL.map(|k| -k)], false), "its opposite");
    refused(&good, FINE, &tiled([2, 1, 1], at(&[GAMMA, EDGE], true)), "twists differ");
    refused(&good, FINE, &tiled([1, 1, 1], at(&[GENERAL], false)), "twists differ");
    refused(&good, FINE, &tiled([1, 0, 1], at(&[], true)), "no volume");
    refused(&good, Mesh::Points([4, 0, 4]), &plain, "at least 1 point");
    refused(&good, Mesh::Points([2, 4, 4]), &plain, "too coarse");
    refused(&good, Mesh::Factor(1e5), &plain, "would take");
    refused(&good, Mesh::Points([3_000_000, 1, 1]), &plain, "would take");

    let pair = View::new(&[1.0, 2.0], &[1, 2]).unwrap();
    let twice = Orbitals::from_plane_waves(context, skewed(), &[[1, 0, 0]; 2], &pair, FINE, &plain);
    assert!(message(twice).contains("listed twice"));
    assert!(message(Orbitals::from_grid(context, skewed(), &pair, &plain)).contains("[bands, Mx, My, Mz]"));
}

fn qmcpack_synthetic_spline_is_reproduced(context: &mut Context) {
    let all: Value =
        serde_json::from_slice(&std::fs::read(data("orbitals/reference.json")).unwrap()).unwrap();
    let case = &all["upstream_synthetic_spline"];
    let sample =
        |[x, y, z]: [usize; 3]| [x, 3 * y, 4 * z].iter().map(|&i| (TAU * i as f64 / 5.0).sin()).sum();
    let values: Vec<f64> = indices([5; 3]).map(sample).collect();
    let cube = Lattice::new(from_fn(|i| from_fn(|j| f64::from(i == j)))).unwrap();
    // The reference has ten digits.
    for (table, precision) in [(TableType::F64, 1e-9), (TableType::F32, 1e-5)] {
        let (values, options) =
            (View::new(&values, &[1, 5, 5, 5]).unwrap(), BandOptions { table, ..BandOptions::default() });
        let orbitals = Orbitals::from_grid(context, cube, &values, &options).unwrap();
        let at = [from_value(case["r"].clone()).unwrap()];
        let third = evaluate(context, &orbitals, Derivatives::Third, &at).concat().concat();
        let vgl = evaluate(context, &orbitals, Derivatives::Laplacian, &at).concat().concat();
        for (key, found) in [
            ("value", &vgl[..1]),
            ("gradient", &vgl[1..4]),
            ("laplacian", &vgl[4..]),
            ("hessian_diagonal", &[third[4], third[8], third[12]]),
            ("third_xxx", &third[13..14]),
        ] {
            let expected: Vec<f64> =
                case[key].as_f64().map_or_else(|| from_value(case[key].clone()).unwrap(), |x| vec![x]);
            let largest = expected.iter().fold(0.0, |most: f64, x| most.max(x.abs()));
            let expected: Vec<_> = expected.into_iter().map(Complex64::from).collect();
            assert_near(found, &expected, 5.0 * precision * largest, &format!("{key} in {table}"));
        }
    }
}
