//! Products and updates of padded rows. Complex rows alternate real and imaginary parts.

use crate::device::simd::{Simd, Vector};
use crate::{Complex64, Real};

/// The products of `shared` with `ROWS` rows, `stride` apart, summed in double without conjugation.
///
/// # Safety
/// Every row must hold `width` numbers, a whole number of vectors.
#[inline(always)]
pub(super) unsafe fn dots<S: Simd, A: Real, B: Real, const COMPLEX: bool, const ROWS: usize>(
    simd: S,
    shared: *const A,
    (rows, stride): (*const B, usize),
    width: usize,
) -> [Complex64; ROWS] {
    let (mut straight, mut crossed) = ([Vector::<f64, S>::zero(simd); ROWS], [Vector::zero(simd); ROWS]);
    for column in (0..width).step_by(Vector::<f64, S>::LANES) {
        // SAFETY: the caller's promise.
        unsafe {
            let a = Vector::load_from(simd, shared.add(column));
            for row in 0..ROWS {
                let b = Vector::load_from(simd, rows.add(row * stride + column));
                straight[row] = a.mul_add(b, straight[row]);
                if COMPLEX {
                    crossed[row] = a.swap_pairs().mul_add(b, crossed[row]);
                }
            }
        }
    }
    let mut sums = [Complex64::ZERO; ROWS];
    for (row, sum) in sums.iter_mut().enumerate() {
        *sum = match COMPLEX {
            true => Complex64::new(
                (straight[row] * pairs(simd, Complex64::new(1.0, -1.0))).sum(),
                crossed[row].sum(),
            ),
            false => straight[row].sum().into(),
        };
    }
    sums
}

#[inline(always)]
fn pairs<S: Simd>(simd: S, z: Complex64) -> Vector<f64, S> {
    Vector::from_fn(simd, |lane| if lane % 2 == 0 { z.re } else { z.im })
}

/// Adds `factors[i]` times `source` to row i of `rows`.
///
/// # Safety
/// As for [`dots`], and the rows must be writable.
#[inline(always)]
pub(super) unsafe fn add_multiples<S: Simd, const COMPLEX: bool, const ROWS: usize>(
    simd: S,
    source: *const f64,
    factors: [Complex64; ROWS],
    (rows, stride): (*mut f64, usize),
    width: usize,
) {
    let (mut re, mut im) = ([Vector::zero(simd); ROWS], [Vector::zero(simd); ROWS]);
    for (row, factor) in factors.into_iter().enumerate() {
        re[row] = Vector::splat(simd, factor.re);
        im[row] = pairs(simd, Complex64::new(-factor.im, factor.im));
    }
    for column in (0..width).step_by(Vector::<f64, S>::LANES) {
        // SAFETY: the caller's promise.
        unsafe {
            let y = Vector::load(simd, source.add(column));
            for row in 0..ROWS {
                let at = rows.add(row * stride + column);
                let x = re[row].mul_add(y, Vector::load(simd, at));
                (if COMPLEX { im[row].mul_add(y.swap_pairs(), x) } else { x }).store(at);
            }
        }
    }
}
