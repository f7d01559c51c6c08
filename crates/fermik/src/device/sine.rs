//! Sines and cosines of whole vectors. Angles are in turns, so reducing them is exact.

use std::f64::consts::TAU;

use super::simd::{Simd, Vector};
use super::{Real, Scalar};

/// The angle within a quarter turn of zero whose sine is the cosine of `turns`, for |turns| < 2⁵¹.
#[inline(always)]
pub(crate) fn cosine_as_sine(turns: f64) -> f64 {
    // Adding and subtracting this rounds to an integer, in code that vectorises at every level.
    const ROUNDER: f64 = 1.5 / f64::EPSILON;
    0.25 - (turns - ((turns + ROUNDER) - ROUNDER)).abs()
}

impl<R: Real, S: Simd> Vector<R, S> {
    /// sin(2π x) for |x| ≤ 1/4, by as much of its Taylor series as the precision needs.
    #[inline(always)]
    pub fn sine_of_turns(self) -> Self {
        let (simd, turns) = (self.simd, self);
        const SERIES: [f64; 11] = {
            let (mut series, mut term) = ([TAU; 11], 1);
            while term < series.len() {
                series[term] = -series[term - 1] * TAU * TAU / (2 * term * (2 * term + 1)) as f64;
                term += 1;
            }
            series
        };
        let (square, terms) = (turns * turns, if size_of::<R>() == size_of::<f64>() { 11 } else { 7 });
        let mut sum = Vector::splat(simd, SERIES[terms - 1].cast());
        for coefficient in SERIES[..terms - 1].iter().rev() {
            sum = sum.mul_add(square, Vector::splat(simd, coefficient.cast()));
        }
        sum * turns
    }
}
