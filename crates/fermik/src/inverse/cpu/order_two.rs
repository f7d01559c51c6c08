//! Determinants of order 2 in closed form: `det = a d - b c`. The products A_ij X_ji are `a d / det` and
//! `-b c / det`, twice each.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::limits::Limits;
use crate::device::exponents::{magnitude, times};
use crate::device::logarithm::ln;
use crate::device::simd::with_simd;
use crate::inverse::job::Job;
use crate::{Scalar, SimdLevel, Status};

/// Entries within this factor of 1 keep every square of a product, and of a rounding error in one, normal.
const RANGE: f64 = 1e60;
/// The status of an item that is left to the elimination.
const UNDECIDED: i32 = -1;

/// Writes the determinants of the `items`, and returns those that are out of range.
///
/// # Safety
/// The job's pointers must be valid, its order 2, and the items the caller's alone.
pub(super) unsafe fn solve<T: Scalar>(
    level: SimdLevel,
    job: &Job<T>,
    items: Range<usize>,
    limits: &Limits,
) -> impl Iterator<Item = usize> {
    const CHUNK: usize = 64;
    let (input, mut copies) = (job.input, [[T::zero(); 4]; CHUNK]);
    let is_dense = input.list.is_null() && [input.stride, input.row_stride, input.column_stride] == [4, 2, 1];
    // SAFETY: the caller's promise.
    with_simd!(level, |_simd| unsafe {
        for first in items.clone().step_by(CHUNK) {
            let len = CHUNK.min(items.end - first);
            for (index, copy) in (first..).zip(&mut copies[..if is_dense { 0 } else { len }]) {
                let offsets =
                    [0, input.column_stride, input.row_stride, input.row_stride + input.column_stride];
                *copy = offsets.map(|offset| *input.start(index).offset(offset));
            }
            let matrices =
                from_raw_parts(if is_dense { input.start(first).cast() } else { copies.as_ptr() }, len);
            let (signs, logs) = (
                from_raw_parts_mut(job.sign.add(first), len),
                from_raw_parts_mut(job.logabsdet.add(first), len),
            );
            let statuses = from_raw_parts_mut(job.status.add(first), len);
            for at in 0..len {
                (signs[at], logs[at], statuses[at]) = determinant(matrices[at], limits.products);
            }
        }
    });
    // SAFETY: as above.
    items.filter(|&index| unsafe { *job.status.add(index) } == UNDECIDED)
}

/// The sign, the logarithm and the status.
#[inline(always)]
fn determinant<T: Scalar>([a, b, c, d]: [T; 4], most_products: f64) -> (T, f64, i32) {
    let fits = |entry: T| {
        let size = magnitude(entry);
        (size <= RANGE) & ((size >= 1.0 / RANGE) | (size == 0.0))
    };
    let (diagonal, cross) = (a.cast::<T::Wide>() * d.cast(), b.cast::<T::Wide>() * c.cast());
    let (value, square) = (diagonal - cross, (diagonal - cross).abs_squared());
    let is_regular = 2.0 * (diagonal.abs_squared() + cross.abs_squared()) < most_products * square;
    let sign =
        if T::COMPLEX { times(value, square.sqrt().recip()).cast() } else { value.parts().0.signum().cast() };
    let status = if is_regular { Status::Good } else { Status::Singular } as i32;
    (
        if is_regular { sign } else { T::zero() },
        if is_regular { ln(square) / 2.0 } else { f64::NEG_INFINITY },
        if fits(a) & fits(b) & fits(c) & fits(d) { status } else { UNDECIDED },
    )
}
