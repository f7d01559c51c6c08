//! When a matrix is singular, and when an elimination without scaling can be trusted.
//!
//! Every quantity here is a square, which saves roots. A comparison with NaN fails, as it should.

use num_traits::Float;

use crate::Scalar;

/// A matrix is singular if the 2-norm of the products A_ij X_ji exceeds this over epsilon.
const SINGULAR_NORM: f64 = 1e-3;
/// Rows whose norms differ by more than this factor mislead the choice of pivots.
const ROW_SPREAD: f64 = 256.0;
/// Rows whose norms differ by less are first only brought to one size. Underflow then stays harmless.
const EVENED_SPREAD: f64 = 1e20;
/// The least pivot that then stands, relative to an entry. Smaller ones may come from scaled columns.
const EVENED_PIVOT: f64 = 1e-3;
/// Rounding can leave a singular matrix a pivot of this many times n epsilon, relative to an entry.
const ROUNDED_PIVOT: f64 = 1000.0;
/// A pivot of this size, relative to an entry, is ordinary however large the matrix.
const ORDINARY_PIVOT: f64 = 0.1;

/// The limits for matrices of one order and type. Device code has the same struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Limits {
    /// For the sum of |A_ij X_ji|².
    pub products: f64,
    /// For the largest squared row norm, and its reciprocal: no square or result then overflows.
    pub range: f64,
    /// For the largest squared row norm over the least.
    pub spread: f64,
    /// For the least squared pivot over the largest squared row norm.
    pub pivot: f64,
    /// The `spread` up to which rows are brought to one size, and the `pivot` that holds after that.
    pub evened_spread: f64,
    pub evened_pivot: f64,
}

impl Limits {
    /// For matrices stored as `T` and eliminated as `W`.
    pub fn new<T: Scalar, W: Scalar>(n: usize) -> Self {
        let (epsilon, n) = (W::Real::epsilon().cast::<f64>(), n as f64);
        let pivot = (ROUNDED_PIVOT * n * epsilon).clamp(epsilon.sqrt(), ORDINARY_PIVOT);
        Self {
            products: (SINGULAR_NORM / epsilon).powi(2),
            range: T::Real::max_value().cast::<f64>().sqrt(),
            spread: ROW_SPREAD * ROW_SPREAD,
            pivot: pivot * pivot / n,
            evened_spread: EVENED_SPREAD * EVENED_SPREAD,
            evened_pivot: pivot.max(EVENED_PIVOT).powi(2) / n,
        }
    }
}
