//! When a matrix is singular, and when an elimination without scaling can be trusted.
//!
//! Every quantity here is a square, which saves roots. A comparison with NaN fails, as it should.

use num_traits::Float;

use super::determinant::Determinant;
use crate::Scalar;

/// A matrix is singular if the 2-norm of the products A_ij X_ji exceeds this over epsilon.
const SINGULAR_NORM: f64 = 1e-3;
/// Rows whose norms differ by more than this factor mislead the choice of pivots.
const ROW_SPREAD: f64 = 256.0;
/// Rounding can leave a singular matrix a pivot of this many times n epsilon, relative to an entry.
const ROUNDED_PIVOT: f64 = 1000.0;
/// A pivot of this size, relative to an entry, is ordinary however large the matrix.
const ORDINARY_PIVOT: f64 = 0.1;

/// The limits for matrices of one order and type.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// For the sum of |A_ij X_ji|².
    pub products: f64,
    /// For the largest squared row norm, and its reciprocal: no square or result then overflows.
    range: f64,
    /// For the largest squared row norm over the least.
    spread: f64,
    /// For the least squared pivot over the largest squared row norm.
    pivot: f64,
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
        }
    }

    /// Limits that pass nothing that these would fail, even if norms are summed in another order.
    pub fn stricter(self) -> Self {
        const MARGIN: f64 = 1.01;
        Self {
            products: self.products / MARGIN,
            range: self.range / MARGIN,
            spread: self.spread / MARGIN,
            pivot: self.pivot * MARGIN,
        }
    }

    /// Whether the matrix is finite and needs no scaling.
    #[inline(always)]
    pub fn is_balanced(&self, rows: RowSquares) -> bool {
        rows.largest <= self.range
            && rows.largest * self.range >= 1.0
            && rows.largest <= self.spread * rows.least
    }

    /// Whether a pivot is so small that rounding alone might have kept it from zero.
    #[inline(always)]
    pub fn has_small_pivot<W: Scalar>(&self, rows: RowSquares, determinant: &Determinant<W>) -> bool {
        determinant.least_square < self.pivot * rows.largest
    }

    /// Whether an elimination of a balanced matrix stands, as far as its pivots tell.
    #[inline(always)]
    pub fn trusts<W: Scalar>(&self, rows: RowSquares, determinant: &Determinant<W>) -> bool {
        determinant.logabsdet.is_finite() && !self.has_small_pivot(rows, determinant)
    }
}

/// The extremes among the squared norms of a matrix's rows.
#[derive(Clone, Copy)]
pub(super) struct RowSquares {
    pub least: f64,
    /// NaN if any is.
    pub largest: f64,
}

impl RowSquares {
    /// Of no rows.
    pub const NONE: Self = Self { least: f64::INFINITY, largest: 0.0 };

    pub fn new(squares: &[f64]) -> Self {
        squares.iter().copied().fold(Self::NONE, Self::with)
    }

    /// A bound on the sum of |A_ij X_ji|², from the squared norm of X.
    #[inline(always)]
    pub fn bound_products(self, inverse_square: f64) -> f64 {
        self.largest * inverse_square
    }

    /// With one more row.
    #[inline(always)]
    pub fn with(self, square: f64) -> Self {
        // Numbers without a sign are ordered as their bits are, and NaN is above them all.
        let [least, largest, square] = [self.least, self.largest, square].map(f64::to_bits);
        Self { least: f64::from_bits(least.min(square)), largest: f64::from_bits(largest.max(square)) }
    }
}
