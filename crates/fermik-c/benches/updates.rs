//! Updates of one f64 inverse through the C ABI, on one core. Each case prints one line of JSON.
//!
//! An argument keeps only the calls whose name holds it. The benzene cycles need `FERMIK_TEST_DATA`.

use std::hint::black_box;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use fermik_c::arguments::FERMIK_F64;
use fermik_c::context::{FERMIK_CPU, fermik_context, fermik_context_create};
use fermik_c::inverse::fermik_inverse;
use fermik_c::qmckl::qmckl_sm_splitting;
use fermik_c::update::{fermik_add_to_columns, fermik_excite, fermik_replace_columns};

const CASES: [(usize, usize); 10] =
    [(21, 1), (21, 3), (21, 8), (64, 1), (64, 3), (64, 32), (128, 3), (128, 32), (512, 8), (512, 32)];
const CALLS: [&str; 3] = ["fermik_add_to_columns", "fermik_replace_columns", "qmckl_sm_splitting"];
/// The updates of a case, which lead back to the first matrix.
const POOL: usize = 8;
const SAMPLES: usize = 40;
const SAMPLE_TIME: Duration = Duration::from_micros(500);
const LINE: usize = 8;
const BENZENE_ORDER: usize = 21;

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let mut context = null_mut();
    assert_eq!(fermik_context_create(FERMIK_CPU, Some(&mut context)), 0);
    // SAFETY: the context was just made.
    let context = unsafe { &mut *context };
    for call in CALLS.into_iter().filter(|call| call.contains(&wanted)) {
        for (n, k) in CASES {
            let seconds = random_updates(context, call, n, k);
            println!("{}", serde_json::json!({ "call": call, "size": n, "rank": k, "seconds": seconds }));
        }
    }
    if let Ok(data) = std::env::var("FERMIK_TEST_DATA")
        && "fermik_excite".contains(&wanted)
    {
        let (seconds, rank) = benzene(context, &format!("{data}/updates/benzene_cycles.npz"));
        let size = BENZENE_ORDER;
        println!(
            "{}",
            serde_json::json!({ "call": "fermik_excite", "size": size, "rank": rank, "seconds": seconds })
        );
    }
}

/// Rows that each start on a cache line.
struct Rows {
    storage: Vec<f64>,
    first: *mut f64,
    stride: i64,
}

impl Rows {
    fn new(rows: &[Vec<f64>]) -> Self {
        let stride = rows[0].len().next_multiple_of(LINE);
        let mut storage = vec![0.0; rows.len() * stride + LINE];
        let skipped = storage.as_ptr().align_offset(LINE * size_of::<f64>());
        for (to, from) in storage[skipped..].chunks_mut(stride).zip(rows) {
            to[..from.len()].copy_from_slice(from);
        }
        Self { first: storage.as_mut_ptr().wrapping_add(skipped), storage, stride: stride as i64 }
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.storage
            [self.storage.as_ptr().align_offset(LINE * size_of::<f64>()) + row * self.stride as usize..]
    }

    fn inverse_of(context: &mut fermik_context, columns: &[Vec<f64>]) -> Self {
        let rows: Vec<_> =
            (0..columns.len()).map(|i| columns.iter().map(|column| column[i]).collect()).collect();
        let (inverse, n) = (Self::new(&rows), columns.len() as i64);
        // SAFETY: the rows hold the matrix.
        let code = unsafe {
            let (a, none) = (inverse.first.cast(), null_mut());
            fermik_inverse(
                Some(context),
                FERMIK_F64,
                0,
                n,
                1,
                a,
                inverse.stride,
                0,
                none,
                0,
                0,
                none,
                null_mut(),
                null_mut(),
            )
        };
        assert_eq!(code, 0);
        inverse
    }

    fn assert_inverts(&self, columns: &[Vec<f64>]) {
        for (i, (j, column)) in
            (0..columns.len()).flat_map(|i| columns.iter().enumerate().map(move |each| (i, each)))
        {
            let product: f64 = self.row(i).iter().zip(column).map(|(a, b)| a * b).sum();
            assert!(
                (product - f64::from(i == j)).abs() < 1e-6,
                "the inverse is wrong: {product} at {i}, {j}"
            );
        }
    }
}

/// Each sample starts from the first `inverse`, because the same update again and again adds up its errors.
fn best_seconds(inverse: &mut Rows, mut round: impl FnMut()) -> f64 {
    let start = inverse.storage.clone();
    let mut time = |rounds: u32| {
        inverse.storage.copy_from_slice(&start);
        let started = Instant::now();
        (0..rounds).for_each(|_| round());
        started.elapsed().as_secs_f64() / f64::from(rounds)
    };
    let rounds = (SAMPLE_TIME.as_secs_f64() / time(2).min(time(2))).ceil() as u32;
    (0..SAMPLES).map(|_| time(rounds)).fold(f64::INFINITY, f64::min)
}

fn random_updates(context: &mut fermik_context, call: &str, n: usize, k: usize) -> f64 {
    let mut noise = (1..).map(|index: u64| (index as f64).powi(2).sin());
    let mut column = |j: usize| -> Vec<f64> {
        noise
            .by_ref()
            .take(n)
            .enumerate()
            .map(|(i, x)| f64::from(i == j) + 0.5 * x / (n as f64).sqrt())
            .collect()
    };
    let mut columns: Vec<_> = (0..n).map(&mut column).collect();
    // The second half of the pool puts the first columns back.
    let (first, mut pool) = (columns.clone(), Vec::new());
    let (replaces, base) = (call == CALLS[1], i64::from(call == CALLS[2]));
    for step in 0..POOL {
        let places = (0..k).map(|l| (4 * (step % (POOL / 2)) + 5 * l) % n);
        let mut vectors = Vec::new();
        for j in places.clone() {
            let new = if step < POOL / 2 { column(j) } else { first[j].clone() };
            vectors.push(
                new.iter()
                    .zip(&columns[j])
                    .map(|(new, old)| if replaces { *new } else { new - old })
                    .collect(),
            );
            columns[j] = new;
        }
        pool.push((places.map(|j| j as i64 + base).collect::<Vec<_>>(), Rows::new(&vectors)));
    }

    let mut inverse = Rows::inverse_of(context, &columns);
    let (a, stride, mut ratio) = (inverse.first, inverse.stride, 1.0f64);
    let (n, k) = black_box((n as i64, k as i64));
    let update = black_box(if replaces { fermik_replace_columns } else { fermik_add_to_columns });
    let seconds = best_seconds(&mut inverse, || {
        for (index, vectors) in &pool {
            let (index, vectors, none) = (index.as_ptr(), vectors.first, null_mut());
            // SAFETY: the arrays have these sizes.
            let code = unsafe {
                if base == 1 {
                    qmckl_sm_splitting(
                        0,
                        stride as u64,
                        n as u64,
                        k as u64,
                        vectors,
                        index.cast(),
                        1e-3,
                        a,
                        Some(&mut ratio),
                    )
                } else {
                    let (a, vectors, ratio) = (a.cast(), vectors.cast(), (&raw mut ratio).cast());
                    update(
                        Some(context),
                        FERMIK_F64,
                        0,
                        n,
                        k,
                        1,
                        a,
                        stride,
                        0,
                        index,
                        0,
                        vectors,
                        stride,
                        0,
                        ratio,
                        none,
                        null_mut(),
                        null_mut(),
                    )
                }
            };
            assert_eq!(code, 0);
        }
    });
    inverse.assert_inverts(&columns);
    seconds / POOL as f64
}

/// The mean time of the real cycles, each run forth and back, and the mean number of orbitals that enter.
fn benzene(context: &mut fermik_context, path: &str) -> (f64, f64) {
    fn read<T: npyz::Deserialize>(path: &str, name: &str) -> Vec<T> {
        let mut archive = zip::ZipArchive::new(std::fs::File::open(path).unwrap()).unwrap();
        npyz::NpyFile::new(archive.by_name(&format!("{name}.npy")).unwrap()).unwrap().into_vec().unwrap()
    }
    let [matrices, replacements, ratios] = ["matrix", "column", "ratio"].map(|name| read::<f64>(path, name));
    let [offsets, places] = ["offset", "index"].map(|name| read::<i64>(path, name));
    let (n, mut seconds, mut entering) = (BENZENE_ORDER, 0.0, 0);
    for (cycle, matrix) in matrices.chunks(n * n).enumerate() {
        let mut orbitals: Vec<Vec<_>> =
            (0..n).map(|j| matrix[j..].iter().step_by(n).copied().collect()).collect();
        let old: Vec<_> = (0..n as i64).collect();
        let mut new = old.clone();
        for t in offsets[cycle] as usize..offsets[cycle + 1] as usize {
            let column = &replacements[t * n..][..n];
            let label = orbitals.iter().position(|orbital| orbital == column).unwrap_or_else(|| {
                orbitals.push(column.to_vec());
                orbitals.len() - 1
            });
            new[places[t] as usize - 1] = label as i64;
        }
        let (mut inverse, table) = (Rows::inverse_of(context, &orbitals[..n]), Rows::new(&orbitals));
        let (order, m, mut ratio) = (n as i64, orbitals.len() as i64, 0.0f64);
        let (a, stride) = (inverse.first.cast(), inverse.stride);
        seconds += best_seconds(&mut inverse, || {
            for (from, to) in [(old.as_ptr(), new.as_ptr()), (new.as_ptr(), old.as_ptr())] {
                let ratio = (&raw mut ratio).cast();
                // SAFETY: the arrays have these sizes.
                let code = unsafe {
                    let (table, none) = (table.first.cast(), null_mut());
                    fermik_excite(
                        Some(context),
                        FERMIK_F64,
                        0,
                        order,
                        m,
                        1,
                        a,
                        stride,
                        0,
                        from,
                        to,
                        table,
                        stride,
                        0,
                        ratio,
                        none,
                        null_mut(),
                        null_mut(),
                    )
                };
                assert_eq!(code, 0);
            }
        }) / 2.0;
        inverse.assert_inverts(&orbitals[..n]);
        assert!((ratio * ratios[cycle] - 1.0).abs() < 1e-6, "the ratio of cycle {cycle} is wrong");
        entering += orbitals.len() - n;
    }
    (seconds / ratios.len() as f64, entering as f64 / ratios.len() as f64)
}
