//! Calls that take too little time to be measured from Python. Each prints one line of JSON.

use std::hint::black_box;
use std::time::Instant;

use fermik::{
    Array, Context, Derivatives, Determinants, Device, InverseOptions, Orbitals, ReadOptions, Result, Tiling,
    View,
};

const DIAMOND: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/diamond.h5");
const SAMPLES: usize = 20;
const CALLS_A_SAMPLE: u32 = 2000;

fn main() -> Result<()> {
    let mut context = Context::new(Device::Cpu)?;
    context.set_threads(1)?;
    for order in [2, 4, 8, 16, 21] {
        report("inverse", order, inverse(&mut context, order)?);
    }
    for count in [32, 108] {
        report("vgl", count, vgl(&mut context, count)?);
    }
    Ok(())
}

fn report(call: &str, size: usize, seconds: f64) {
    println!("{}", serde_json::json!({ "call": call, "size": size, "seconds": seconds }));
}

fn best_seconds(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..SAMPLES).try_fold(f64::INFINITY, |best, _| {
        let started = Instant::now();
        (0..CALLS_A_SAMPLE).try_for_each(|_| call())?;
        Ok(best.min((started.elapsed() / CALLS_A_SAMPLE).as_secs_f64()))
    })
}

fn inverse(context: &mut Context, n: usize) -> Result<f64> {
    let entries: Vec<f64> = (1..=n * n).map(|index| (index as f64).powi(2).sin()).collect();
    let (a, options) = (View::new(&entries, &[n, n])?, InverseOptions::default());
    let (mut x, mut determinants) = (Array::zeros(context, &[n, n])?, Determinants::zeros(context, &[])?);
    let seconds = best_seconds(|| {
        fermik::inverse_into(context, black_box(&a), &mut x.view_mut(), &mut determinants.view_mut(), options)
    })?;
    let x = x.to_vec(context)?;
    for (i, j) in (0..n * n).map(|index| (index / n, index % n)) {
        let product: f64 = (0..n).map(|k| entries[i * n + k] * x[k * n + j]).sum();
        assert!((product - f64::from(i == j)).abs() < 1e-9, "the inverse of order {n} is wrong");
    }
    Ok(seconds)
}

/// One position again and again, so that its part of the table is in cache.
fn vgl(context: &mut Context, count: usize) -> Result<f64> {
    let options =
        ReadOptions { tiling: Tiling::diagonal([3; 3]), count: Some(count), ..ReadOptions::default() };
    let (orbitals, r) = (Orbitals::read(context, DIAMOND, &options)?, View::new(&[0.1, 0.2, 0.3], &[3])?);
    let mut rows = Array::<f32>::zeros(context, &[5, count])?;
    let seconds = best_seconds(|| {
        orbitals.evaluate_into(context, Derivatives::Laplacian, black_box(&r), &mut rows.view_mut())
    })?;
    let full = orbitals.evaluate::<f32>(context, Derivatives::Hessian, &r)?.to_vec(context)?;
    for (orbital, laplacian) in rows.to_vec(context)?[4 * count..].iter().enumerate() {
        let trace: f32 = [4, 8, 12].iter().map(|row| full[row * count + orbital]).sum();
        assert!((laplacian - trace).abs() < 1e-3, "the Laplacian of orbital {orbital} is wrong");
    }
    Ok(seconds)
}
