//! Vectors of real or complex numbers, and the keys that choose pivots.
//!
//! Every kernel computes through these operations in the same order, so all give the same bits.

use num_traits::{One, Zero};

use crate::device::simd::{Simd, Vector};
use crate::{Real, Scalar};

/// The real numbers in one `W`.
pub(super) const fn parts<W: Scalar>() -> usize {
    if W::COMPLEX { 2 } else { 1 }
}

/// Reads a number whose imaginary part lies `imaginary` places after its real part.
///
/// # Safety
/// Both parts must be readable.
#[inline(always)]
pub(super) unsafe fn read<W: Scalar>(at: *const W::Real, imaginary: usize) -> W {
    // SAFETY: the caller's promise.
    unsafe { W::from_parts((*at).cast(), if W::COMPLEX { (*at.add(imaginary)).cast() } else { 0.0 }) }
}

/// The reverse of [`read`].
///
/// # Safety
/// Both parts must be writable.
#[inline(always)]
pub(super) unsafe fn write<W: Scalar>(at: *mut W::Real, imaginary: usize, value: W) {
    let (re, im) = value.parts();
    // SAFETY: the caller's promise.
    unsafe {
        *at = re.cast();
        if W::COMPLEX {
            *at.add(imaginary) = im.cast();
        }
    }
}

/// One `W` a lane. Real and imaginary parts have a register each, so products need no shuffles;
/// for a real `W`, the second register is never used.
#[derive(Clone, Copy)]
pub(super) struct Pack<W: Scalar, S: Simd> {
    pub re: Vector<W::Real, S>,
    pub im: Vector<W::Real, S>,
}

impl<W: Scalar, S: Simd> Pack<W, S> {
    pub const LANES: usize = Vector::<W::Real, S>::LANES;

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self { re: Vector::zero(simd), im: Vector::zero(simd) }
    }

    #[inline(always)]
    pub fn splat(simd: S, value: W) -> Self {
        let (re, im) = value.parts();
        Self { re: Vector::splat(simd, re.cast()), im: Vector::splat(simd, im.cast()) }
    }

    /// # Safety
    /// As for [`read`], for `LANES` consecutive numbers.
    #[inline(always)]
    pub unsafe fn load(simd: S, at: *const W::Real, imaginary: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let im = if W::COMPLEX { Vector::load(simd, at.add(imaginary)) } else { Vector::zero(simd) };
            Self { re: Vector::load(simd, at), im }
        }
    }

    /// # Safety
    /// As for [`write`], for `LANES` consecutive numbers.
    #[inline(always)]
    pub unsafe fn store(self, at: *mut W::Real, imaginary: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            self.re.store(at);
            if W::COMPLEX {
                self.im.store(at.add(imaginary));
            }
        }
    }

    /// `minuend - self * factor`
    #[inline(always)]
    pub fn neg_mul_add(self, factor: Self, minuend: Self) -> Self {
        let re = self.re.neg_mul_add(factor.re, minuend.re);
        if !W::COMPLEX {
            return Self { re, ..self };
        }
        let im = self.re.neg_mul_add(factor.im, minuend.im);
        Self { re: self.im.mul_add(factor.im, re), im: self.im.neg_mul_add(factor.re, im) }
    }

    /// `row - multiplier * pivot_row`
    #[inline(always)]
    pub fn subtract<const N: usize>(mut row: [Self; N], multiplier: Self, pivot_row: [Self; N]) -> [Self; N] {
        for index in 0..N {
            row[index] = multiplier.neg_mul_add(pivot_row[index], row[index]);
        }
        row
    }

    #[inline(always)]
    pub fn times(self, factor: Self) -> Self {
        let re = self.re * factor.re;
        if !W::COMPLEX {
            return Self { re, ..self };
        }
        Self { re: self.im.neg_mul_add(factor.im, re), im: self.im.mul_add(factor.re, self.re * factor.im) }
    }

    /// `then` in the lanes where `a` equals `b`, and `otherwise` in the rest.
    #[inline(always)]
    pub fn if_equal(a: Vector<W::Real, S>, b: Vector<W::Real, S>, then: Self, otherwise: Self) -> Self {
        Self { re: a.if_equal(b, then.re, otherwise.re), im: a.if_equal(b, then.im, otherwise.im) }
    }

    /// `|self|²`. Matrices are scaled so that it stays in range.
    #[inline(always)]
    pub fn square(self) -> Vector<W::Real, S> {
        if W::COMPLEX { self.im.mul_add(self.im, self.re * self.re) } else { self.re * self.re }
    }

    #[inline(always)]
    pub fn reciprocal(self, simd: S) -> Self {
        let one = Vector::splat(simd, W::Real::one());
        if !W::COMPLEX {
            return Self { re: one / self.re, ..self };
        }
        let scale = one / self.square();
        Self { re: self.re * scale, im: self.im.neg_mul_add(scale, Vector::splat(simd, W::Real::zero())) }
    }
}

/// Finds a pivot and its row with one maximum.
///
/// The key of a candidate is its square, with the last bits replaced by a code for its row. A row's
/// tag is the mask that does so; it is zero once the row has been a pivot row.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    row_bits: u64,
    last_row: usize,
}

impl Keys {
    #[inline(always)]
    pub fn new(n: usize) -> Self {
        Self { row_bits: n.next_power_of_two() as u64 - 1, last_row: n - 1 }
    }

    /// The code is the row's complement, so that the first of equal candidates wins.
    #[inline(always)]
    pub fn tag<R: Real>(self, row: usize) -> R {
        from_bits(!(row as u64))
    }

    #[inline(always)]
    pub fn key<W: Scalar, S: Simd>(
        self,
        simd: S,
        candidates: Pack<W, S>,
        tags: Vector<W::Real, S>,
    ) -> Vector<W::Real, S> {
        (candidates.square() | Vector::splat(simd, from_bits(self.row_bits))) & tags
    }

    /// The row of a key. It is a row of the matrix even if the key came from a NaN.
    #[inline(always)]
    pub fn row<R: Real>(self, key: R) -> usize {
        let bits: u64 =
            if size_of::<R>() == 4 { bytemuck::cast::<R, u32>(key).into() } else { bytemuck::cast(key) };
        ((!bits & self.row_bits) as usize).min(self.last_row)
    }
}

/// The number with the last bits of `bits`.
#[inline(always)]
pub(super) fn from_bits<R: Real>(bits: u64) -> R {
    if size_of::<R>() == 4 { bytemuck::cast(bits as u32) } else { bytemuck::cast(bits) }
}
