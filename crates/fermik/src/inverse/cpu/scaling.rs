//! Powers of two for rows and columns that leave no entry above 2, and an entry of 1 or more in
//! each row, each in another column.
//!
//! Dividing rows by their maxima is not enough: one huge column of a sparse matrix would shrink just
//! the rows that it touches. The exponents here are the dual solution of an assignment problem, the
//! permutation with the largest product of entries (Olschowka and Neumaier's scaling). Scaling the
//! input does not change that permutation, and if there is none the matrix is singular.

use crate::Scalar;

/// The cost of a zero. Other costs, and their sums along paths, stay far below half of it.
const ABSENT: i32 = 1 << 29;
/// The owner of a column that has none, and the column before the first of a path.
const NONE: i32 = -1;
/// More sweeps would let scales drift apart along a band, until entries of the inverse underflow.
const BALANCING_SWEEPS: usize = 2;

/// The power of two that brings the larger part of a finite `value` between 1 and 2.
pub(super) fn cost<T: Scalar>(value: T) -> i32 {
    let (re, im) = value.parts();
    let (mantissa, exponent, _) = num_traits::Float::integer_decode(re.abs().max(im.abs()));
    if value.is_zero() { ABSENT } else { -(i32::from(exponent) + mantissa.ilog2() as i32) }
}

/// `value * 2^exponent`, where the power itself may be out of range.
#[inline(always)]
pub(super) fn scaled<T: Scalar, U: Scalar>(value: T, exponent: i32) -> U {
    const BIAS: i32 = f64::MAX_EXP - 1;
    let power = |exponent: i32| f64::from_bits(((exponent + BIAS) as u64) << (f64::MANTISSA_DIGITS - 1));
    let (mut re, mut im) = value.parts();
    let mut rest = exponent;
    loop {
        let step = rest.clamp(1 - BIAS, BIAS);
        (re, im, rest) = (re * power(step), im * power(step), rest - step);
        if rest == 0 {
            return U::from_parts(re, im);
        }
    }
}

/// Entry (i, j) is to be multiplied by 2^(rows[i] + columns[j]).
pub(super) struct Scaling<'a> {
    pub rows: &'a mut [i32],
    pub columns: &'a mut [i32],
}

impl<'a> Scaling<'a> {
    /// The scaling for the row-major [`cost`]s of a matrix, or `None` if its zeros alone make it
    /// singular. `digits` is the precision of the arithmetic, in bits.
    pub fn new(costs: &[i32], tables: [&'a mut [i32]; 6], digits: i32) -> Option<Self> {
        let [rows, columns, owners, distances, previous, settled] = tables;
        let (mut scaling, mut other) =
            (Self { rows, columns }, Scaling { rows: distances, columns: previous });
        // Many scalings solve the problem, and the search stops at the nearest. So start from rows
        // or from columns, whichever bounds the determinant better: that side was the scaled one.
        scaling.columns.fill(0);
        scaling.fit_rows(costs)?;
        scaling.fit_columns(costs)?;
        other.rows.fill(0);
        other.fit_columns(costs)?;
        other.fit_rows(costs)?;
        if other.exponent() > scaling.exponent() {
            scaling.rows.copy_from_slice(other.rows);
            scaling.columns.copy_from_slice(other.columns);
        }
        owners.fill(NONE);
        let mut search = Search { owners, distances: other.rows, previous: other.columns, settled };
        for row in 0..scaling.rows.len() {
            search.assign(row, costs, &mut scaling)?;
        }
        for _ in 0..BALANCING_SWEEPS {
            scaling.balance(costs, search.owners, digits);
        }
        Some(scaling)
    }

    /// The scaled determinant is the matrix's times two to this power.
    pub fn exponent(&self) -> i64 {
        self.rows.iter().chain(&*self.columns).map(|&exponent| i64::from(exponent)).sum()
    }

    /// By how many bits each scaled entry of a row lies below 1.
    fn slacks(&self, costs: &[i32], row: usize) -> impl Iterator<Item = i32> {
        let (n, own) = (self.rows.len(), self.rows[row]);
        costs[row * n..][..n].iter().zip(&*self.columns).map(move |(cost, column)| cost - own - column)
    }

    /// Brings the largest entry of each row to 1.
    fn fit_rows(&mut self, costs: &[i32]) -> Option<()> {
        for row in 0..self.rows.len() {
            self.rows[row] = 0;
            self.rows[row] = self.slacks(costs, row).min().filter(|&slack| is_present(slack))?;
        }
        Some(())
    }

    /// Brings the largest entry of each column to 1.
    fn fit_columns(&mut self, costs: &[i32]) -> Option<()> {
        self.columns.fill(ABSENT);
        for (costs, row) in costs.chunks_exact(self.rows.len()).zip(&*self.rows) {
            self.columns.iter_mut().zip(costs).for_each(|(least, cost)| *least = (cost - row).min(*least));
        }
        self.columns.iter().all(|&slack| is_present(slack)).then_some(())
    }

    /// Evens out the other entries of each assigned entry's row and column. Otherwise a negligible
    /// one can end up as large as the assigned one, and be taken as a pivot.
    fn balance(&mut self, costs: &[i32], owners: &[i32], digits: i32) {
        let n = owners.len();
        for (column, &owner) in owners.iter().enumerate() {
            let row = owner as usize;
            let along = self.slacks(costs, row);
            let down = (0..n).map(|i| costs[i * n + column] - self.rows[i] - self.columns[column]);
            let shift = (least_other(along, column, digits) - least_other(down, row, digits)) / 2;
            self.rows[row] += shift;
            self.columns[column] -= shift;
        }
    }
}

fn is_present(slack: i32) -> bool {
    slack < ABSENT / 2
}

/// The least of `limit` and the slacks other than that at `skipped`.
fn least_other(slacks: impl Iterator<Item = i32>, skipped: usize, limit: i32) -> i32 {
    let mut least = limit;
    for (_, slack) in slacks.enumerate().filter(|&(index, _)| index != skipped) {
        least = least.min(slack);
        if least == 0 {
            break;
        }
    }
    least
}

/// The Hungarian method: a shortest path of slacks from each new row to a free column.
struct Search<'a> {
    /// The row assigned to each column.
    owners: &'a mut [i32],
    distances: &'a mut [i32],
    /// The column whose owner reaches this one best.
    previous: &'a mut [i32],
    /// 1 where the distance is final.
    settled: &'a mut [i32],
}

impl Search<'_> {
    fn assign(&mut self, row: usize, costs: &[i32], scaling: &mut Scaling<'_>) -> Option<()> {
        let (mut column, length) = self.nearest_free_column(row, costs, scaling)?;
        scaling.rows[row] += length;
        for passed in (0..self.owners.len()).filter(|&passed| self.settled[passed] == 1) {
            let shift = length - self.distances[passed];
            scaling.columns[passed] -= shift;
            scaling.rows[self.owners[passed] as usize] += shift;
        }
        while let Ok(before) = usize::try_from(self.previous[column]) {
            self.owners[column] = self.owners[before];
            column = before;
        }
        self.owners[column] = row as i32;
        Some(())
    }

    /// Dijkstra's search. It returns the column and its distance.
    fn nearest_free_column(
        &mut self,
        row: usize,
        costs: &[i32],
        scaling: &Scaling<'_>,
    ) -> Option<(usize, i32)> {
        self.distances.fill(ABSENT);
        self.settled.fill(0);
        let (mut row, mut from, mut length) = (row, NONE, 0);
        loop {
            let paths = self.distances.iter_mut().zip(&mut *self.previous);
            for ((distance, previous), slack) in paths.zip(scaling.slacks(costs, row)) {
                *previous = if length + slack < *distance { from } else { *previous };
                *distance = (length + slack).min(*distance);
            }
            // Among the nearest columns a free one comes first, as it ends the search.
            let states = self.distances.iter().zip(&*self.owners).zip(&*self.settled);
            let mut ranks =
                states.map(
                    |((&distance, &owner), &settled)| {
                        if settled == 1 { i32::MAX } else { 2 * distance + i32::from(owner != NONE) }
                    },
                );
            let best = ranks.clone().min()?;
            let column = ranks.position(|rank| rank == best)?;
            length = Some(best / 2).filter(|&length| is_present(length))?;
            let Ok(owner) = usize::try_from(self.owners[column]) else { return Some((column, length)) };
            self.settled[column] = 1;
            (row, from) = (owner, column as i32);
        }
    }
}
