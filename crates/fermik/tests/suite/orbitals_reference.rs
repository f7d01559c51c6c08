//! Orbitals against QMCPACK's test values and an independent model.

use fermik::{
    Complex64, Context, Derivatives, OrbitalFile, OrbitalKind, Orbitals, ReadOptions, TableType, Twist,
};
use serde_json::{Value, from_value};

use crate::crystals::{assert_near, evaluate, tiled};
use crate::harness::{Need, Suite, add, data};
use crate::inverse_matrix::Matrix;

/// How closely double precision meets QMCPACK's single-precision numbers, by order of derivative.
const SINGLE: [f64; 4] = [6e-6, 1e-6, 4e-5, 3e-4];
/// Rounding in double precision, which the grid spacing amplifies at each order.
const DOUBLE: [f64; 4] = [1e-13, 1e-12, 1e-11, 1e-10];
/// The rows of the full third derivative that hold xxx, xxy, ... zzz.
const DISTINCT_THIRD: [usize; 10] = [13, 14, 15, 17, 18, 21, 26, 27, 30, 39];

pub fn register(suite: &mut Suite) {
    add!(suite.everywhere, &[Need::Data], qmcpack_values_are_reproduced, model_values_are_reproduced);
    add!(suite.once, &[Need::Data], bands_and_grids_are_those_of_the_model);
}

fn cases(name: &str) -> Vec<Value> {
    let all: Value =
        serde_json::from_slice(&std::fs::read(data("orbitals/reference.json")).unwrap()).unwrap();
    all[name].as_array().unwrap().clone()
}

fn get<T: serde::de::DeserializeOwned>(case: &Value, key: &str) -> T {
    from_value(case[key].clone()).unwrap()
}

fn open(case: &Value, table: TableType) -> (OrbitalFile, ReadOptions) {
    let options = ReadOptions {
        count: get(case, "orbitals"),
        twist: Twist::Number(get(case, "twistnum")),
        meshfactor: get(case, "meshfactor"),
        complex: case["complex_output"] == true,
        table,
        ..tiled(get(case, "tile"))
    };
    (OrbitalFile::open(data(&format!("orbitals/{}", get::<String>(case, "file")))).unwrap(), options)
}

/// Nested lists in row-major order. Complex numbers are pairs.
fn numbers(value: &Value, complex: bool) -> Vec<Complex64> {
    fn flatten(value: &Value) -> Vec<f64> {
        value
            .as_array()
            .map_or_else(|| vec![value.as_f64().unwrap()], |items| items.iter().flat_map(flatten).collect())
    }
    let number = |parts: &[f64]| Complex64::new(parts[0], parts.get(1).copied().unwrap_or(0.0));
    flatten(value).chunks(1 + usize::from(complex)).map(number).collect()
}

/// What a check asks for, and its order of derivative.
fn quantity(context: &mut Context, orbitals: &Orbitals, check: &Value) -> (Vec<Complex64>, usize) {
    let r: [f64; 3] = get(check, "r");
    let vgl = evaluate(context, orbitals, Derivatives::Laplacian, &[r]).remove(0);
    let all = evaluate(context, orbitals, Derivatives::Third, &[r]).remove(0);
    let pick = |rows: &[Vec<Complex64>]| rows.iter().map(|row| row[get::<usize>(check, "orbital")]).collect();
    let dot = |row: &Vec<Complex64>| {
        row.iter().zip(get::<Vec<f64>>(check, "inverse_row")).map(|(a, x)| a * x).sum::<Complex64>()
    };
    match check["quantity"].as_str().unwrap() {
        "value" => (pick(&vgl[..1]), 0),
        "gradient" => (pick(&vgl[1..4]), 1),
        "laplacian" => (pick(&vgl[4..]), 2),
        "hessian" => (pick(&all[4..13]), 2),
        "ratio" => (vec![dot(&vgl[0])], 0),
        "grad_over_ratio" => (vgl[1..4].iter().map(|row| dot(row) / dot(&vgl[0])).collect(), 1),
        "determinant_ratio" => {
            let mut electrons: Vec<[f64; 3]> = get(check, "electrons");
            let mut determinant = |electrons: &[[f64; 3]]| {
                let rows = evaluate(context, orbitals, Derivatives::Value, electrons);
                let found = Matrix::from_fn(rows.len(), |e, j| rows[e][0][j]).reference_determinant();
                found.sign * found.log.exp()
            };
            let before = determinant(&electrons);
            electrons[get::<usize>(check, "moved")] = r;
            (vec![determinant(&electrons) / before], 0)
        }
        third => {
            assert!(third.starts_with("third"), "{third}");
            (pick(&DISTINCT_THIRD.map(|row| all[row].clone())), 3)
        }
    }
}

fn qmcpack_values_are_reproduced(context: &mut Context) {
    for case in cases("upstream_orbital_cases") {
        for table in [TableType::F64, TableType::F32] {
            let (file, options) = open(&case, table);
            let orbitals = Orbitals::from_file(context, &file, &options).unwrap();
            for check in case["checks"].as_array().unwrap() {
                let (found, order) = quantity(context, &orbitals, check);
                let [upstream, model] =
                    ["expected", "derived_f64"].map(|key| numbers(&check[key], options.complex));
                // A quotient inherits the relative error of its small denominator.
                let is_quotient = check["quantity"] == "grad_over_ratio";
                let scale =
                    if is_quotient { 10.0 * found.iter().map(|x| x.norm()).fold(1.0, f64::max) } else { 1.0 };
                let what = format!("{} {table} {check}", case["file"]);
                let tolerance = if table == TableType::F64 { DOUBLE } else { SINGLE };
                assert_near(&found, &model, scale * tolerance[order], &what);
                if table == TableType::F64 {
                    let tolerance = if case["table_precision"] == "f64" { DOUBLE } else { SINGLE };
                    assert_near(&found, &upstream, scale * tolerance[order], &what);
                }
            }
        }
    }
}

fn model_values_are_reproduced(context: &mut Context) {
    for case in cases("derived_cases") {
        for (table, tolerance) in [(TableType::F64, DOUBLE), (TableType::F32, SINGLE)] {
            let (file, options) = open(&case, table);
            let orbitals = Orbitals::from_file(context, &file, &options).unwrap();
            let closed = case["gap_to_next_band"].as_f64().unwrap() > 1e-3;
            assert_eq!(orbitals.kinetic_energy().is_some(), closed);
            let exact: f64 = get(&case, "kinetic_both_spins");
            assert!(orbitals.kinetic_energy().is_none_or(|energy| (2.0 * energy / exact - 1.0).abs() < 1e-9));

            for point in case["points"].as_array().unwrap() {
                let what = format!("{} {table} {:?} at {}", case["file"], options.count, point["r"]);
                let at = [get(point, "r")];
                let all = evaluate(context, &orbitals, Derivatives::Third, &at).remove(0);
                let by_orbital = |rows: &[Vec<Complex64>]| -> Vec<_> {
                    (0..orbitals.count()).flat_map(|j| rows.iter().map(move |row| row[j])).collect()
                };
                let parts = [("value", 0..1), ("gradient", 1..4), ("hessian", 4..13), ("third", 13..40)];
                for ((key, rows), tolerance) in
                    parts.into_iter().zip(tolerance).filter(|((key, _), _)| !point[key].is_null())
                {
                    assert_near(
                        &by_orbital(&all[rows]),
                        &numbers(&point[key], false),
                        tolerance,
                        &format!("{key} of {what}"),
                    );
                }
                let vgl = evaluate(context, &orbitals, Derivatives::Laplacian, &at).remove(0);
                let traces: Vec<_> =
                    numbers(&point["hessian"], false).chunks(9).map(|h| h[0] + h[4] + h[8]).collect();
                assert_near(&vgl[0], &numbers(&point["value"], false), tolerance[0], &what);
                assert_near(
                    &by_orbital(&vgl[1..4]),
                    &numbers(&point["gradient"], false),
                    tolerance[1],
                    &what,
                );
                assert_near(&vgl[4], &traces, tolerance[2], &format!("laplacian of {what}"));
            }
        }
    }
}

fn bands_and_grids_are_those_of_the_model() {
    for case in cases("derived_cases") {
        let (file, options) = open(&case, TableType::F32);
        let plan = file.plan(&options).unwrap();
        assert_eq!(plan.table.grid, get::<[usize; 3]>(&case, "grid"));
        assert_eq!(plan.kind == OrbitalKind::RealToReal, case["kind"] == "R2R");
        let expected: Vec<(usize, usize, bool)> = get(&case, "bands_kpoint_band_twocopies");
        assert_eq!(plan.bands.len(), expected.len());
        assert!(
            expected.iter().all(|&(k, band, _)| plan.bands.iter().any(|b| (b.kpoint, b.band) == (k, band)))
        );
    }
}
