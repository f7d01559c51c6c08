//! A natural logarithm without branches or tables, so that loops over it run in vectors.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::exponents::{BIAS, FRACTION_BITS};

/// The series leaves less than 1e-18 after so many terms.
const TERMS: usize = 11;

/// For a positive normal `x = m 2^e` with m within √2 of 1: `ln x = e ln 2 + 2 artanh((m - 1) / (m + 1))`.
#[inline(always)]
pub(crate) fn ln(x: f64) -> f64 {
    /// The last bits of this number count in ones, which spares a conversion that AVX2 lacks.
    const COUNTER: f64 = (1u64 << FRACTION_BITS) as f64;
    let lifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(COUNTER.to_bits() | lifted >> FRACTION_BITS) - (COUNTER + f64::from(BIAS));
    let mantissa = f64::from_bits(lifted % (1 << FRACTION_BITS) + FRAC_1_SQRT_2.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..TERMS).rev().fold(0.0, |sum, term| sum * (ratio * ratio) + 2.0 / (2 * term + 1) as f64);
    exponent * LN_2 + ratio * series
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_matches_the_standard_one() {
        let wide = (-3070..3070).map(|step| 10f64.powf(f64::from(step) / 10.0));
        let near_one = (1..50).flat_map(|bits| [1.0 + 0.5f64.powi(bits), 1.0 - 0.5f64.powi(bits)]);
        for x in wide.chain(near_one).chain([f64::MIN_POSITIVE, f64::MAX, 2f64.sqrt(), 0.5f64.sqrt()]) {
            assert!((super::ln(x) - x.ln()).abs() <= 2.0 * f64::EPSILON * x.ln().abs(), "{x}");
        }
    }
}
