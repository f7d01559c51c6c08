//! Products of rows. Complex rows alternate real and imaginary parts.

use crate::device::simd::{Simd, Vector};
use crate::{Complex64, Real};

/// The products of `shared` with `ROWS` rows, `stride` apart, summed in double without conjugation.
///
/// # Safety
/// Every row must hold `width` numbers.
#[inline(always)]
pub(crate) unsafe fn dots<S: Simd, A: Real, B: Real, const COMPLEX: bool, const ROWS: usize>(
    simd: S,
    shared: *const A,
    (rows, stride): (*const B, usize),
    width: usize,
) -> [Complex64; ROWS] {
    let (mut straight, mut crossed) = ([Vector::<f64, S>::zero(simd); ROWS], [Vector::zero(simd); ROWS]);
    let whole = width - width % Vector::<f64, S>::LANES;
    for column in (0..whole).step_by(Vector::<f64, S>::LANES) {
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
        for column in (whole..width).step_by(1 + usize::from(COMPLEX)) {
            // SAFETY: the caller's promise.
            *sum += unsafe {
                number::<A, COMPLEX>(shared.add(column))
                    * number::<B, COMPLEX>(rows.add(row * stride + column))
            };
        }
    }
    sums
}

/// # Safety
/// The number's parts must be readable.
#[inline(always)]
unsafe fn number<R: Real, const COMPLEX: bool>(at: *const R) -> Complex64 {
    // SAFETY: the caller's promise.
    unsafe { Complex64::new((*at).cast(), if COMPLEX { (*at.add(1)).cast() } else { 0.0 }) }
}

/// `z` in every pair of lanes.
#[inline(always)]
pub(crate) fn pairs<S: Simd>(simd: S, z: Complex64) -> Vector<f64, S> {
    Vector::from_fn(simd, |lane| if lane % 2 == 0 { z.re } else { z.im })
}

#[inline(always)]
pub(crate) fn reciprocal<const COMPLEX: bool>(z: Complex64) -> Complex64 {
    if COMPLEX { z.finv() } else { z.re.recip().into() }
}
