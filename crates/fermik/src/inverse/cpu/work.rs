//! The working copy of one matrix, and the tables of its elimination.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use super::pack::{self};
use super::scaling::SCALING_TABLES;
use crate::device::Scratch;
use crate::device::simd::CACHE_LINE;
use crate::{Result, Scalar};

/// The bytes in one row of a strip: four of the widest vectors.
pub(super) const STRIP_BYTES: usize = 4 * CACHE_LINE;
/// The most steps that are applied together.
pub(super) const MAX_BLOCK: usize = 64;

/// Pointers into one thread's scratch memory, for matrices of order `n`.
///
/// The matrix is cut into strips of columns. A strip is contiguous, so an update streams through it
/// and one thread can own it. Each row of a strip holds its real parts, then its imaginary parts.
/// Rows never move: `order` says which was the pivot row of each step.
#[derive(Clone, Copy)]
pub(super) struct Work<W: Scalar> {
    pub n: usize,
    /// The steps that are applied together: a power of two, and a multiple of `LINE`.
    pub block: usize,
    /// The distance from the real to the imaginary parts of a column of multipliers.
    pub height: usize,
    pub strips: *mut W::Real,
    /// Columns for two blocks, so that the next can be factored while one is applied.
    multipliers: *mut W::Real,
    /// See [`crate::device::pivot::Keys`].
    pub tags: *mut W::Real,
    /// The pivot of each step.
    pub pivots: *mut W,
    /// The squared norm of each row.
    pub squares: *mut f64,
    /// The pivot row of each step, and after them the unused rows.
    pub order: *mut usize,
    /// The inverse permutation of `order`.
    pub place: *mut usize,
    /// How many exchanges made `order`.
    pub exchanges: *mut usize,
    /// Two lists of the rows that updates must reach.
    pub active: *mut usize,
    /// Which tasks a team's threads have taken.
    pub claims: *const AtomicUsize,
    /// Entry (i, j) of the inverse lies at `strips + offsets[i] + offsets[n + j]`.
    pub offsets: *mut usize,
    pub scaling: *mut i32,
    /// For each step, a row to take as the pivot row unless its entry is much smaller; or null.
    pub preferred: *const i32,
}

// SAFETY: tasks that share the memory write disjoint rows or columns.
unsafe impl<W: Scalar> Sync for Work<W> {}
// SAFETY: as above.
unsafe impl<W: Scalar> Send for Work<W> {}

impl<W: Scalar> Work<W> {
    /// The real numbers in a cache line. Rows and columns are padded with zeros to a multiple.
    pub const LINE: usize = CACHE_LINE / size_of::<W::Real>();
    /// The columns in a strip, and so the distance from a real part to its imaginary part.
    pub const WIDTH: usize = STRIP_BYTES / size_of::<W>();
    /// The distance between rows of a strip.
    pub const PITCH: usize = Self::WIDTH * W::PARTS;

    /// Lays the tables out in `scratch`, and returns `extra` further bytes with them.
    pub fn new(n: usize, extra: usize, scratch: &mut Scratch) -> Result<(Self, *mut u8)> {
        // Longer blocks pass over the matrix less often, but add work in proportion to block / n.
        let block = match n {
            ..80 => 8,
            80..400 => 16,
            400..1100 => 32,
            _ => MAX_BLOCK,
        }
        .max(Self::LINE);
        // An odd number of lines, or of rows, spreads columns and strips over the cache's sets.
        let height = n.next_multiple_of(Self::LINE) | Self::LINE;
        let (column, table) = (height * size_of::<W>(), height * size_of::<usize>());
        let matrix = n.div_ceil(Self::WIDTH).saturating_mul(n | 1).saturating_mul(STRIP_BYTES);
        let scaling = SCALING_TABLES * table;
        let sizes = [
            matrix,
            2 * block * column,
            column,
            column,
            extra,
            scaling,
            2 * table,
            2 * table,
            table,
            table,
            table,
            table,
            table,
        ];
        let mut next = scratch.reserve::<u8>(sizes.into_iter().fold(0, usize::saturating_add))?;
        let [strips, multipliers, tags, pivots, extra, scaling, offsets, active, rest @ ..] =
            sizes.map(|bytes| {
                let after = next.wrapping_add(bytes);
                std::mem::replace(&mut next, after)
            });
        let [squares, order, place, exchanges, claims] = rest;
        let work = Self {
            n,
            block,
            height,
            strips: strips.cast(),
            multipliers: multipliers.cast(),
            tags: tags.cast(),
            pivots: pivots.cast(),
            scaling: scaling.cast(),
            preferred: std::ptr::null(),
            offsets: offsets.cast(),
            squares: squares.cast(),
            order: order.cast(),
            place: place.cast(),
            exchanges: exchanges.cast(),
            active: active.cast(),
            claims: claims.cast(),
        };
        Ok((work, extra))
    }

    /// The order with its padding.
    #[inline(always)]
    pub fn padded(&self) -> usize {
        self.n.next_multiple_of(Self::LINE)
    }

    /// Where a column starts, counted from `strips`.
    #[inline(always)]
    pub fn column_offset(&self, column: usize) -> usize {
        column / Self::WIDTH * (self.n | 1) * Self::PITCH + column % Self::WIDTH
    }

    /// The real part of an entry.
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut W::Real {
        self.strips.wrapping_add(row * Self::PITCH + self.column_offset(column))
    }

    /// # Safety
    /// The entry must lie within the padded matrix.
    #[inline(always)]
    pub unsafe fn set(&self, row: usize, column: usize, value: W) {
        // SAFETY: the caller's promise.
        unsafe { pack::write(self.at(row, column), Self::WIDTH, value) }
    }

    /// The column of multipliers of a step. Those of one block follow each other.
    #[inline(always)]
    pub fn multipliers(&self, step: usize) -> *mut W::Real {
        self.multipliers.wrapping_add((step & (2 * self.block - 1)) * self.multiplier_pitch())
    }

    #[inline(always)]
    pub fn multiplier_pitch(&self) -> usize {
        self.height * W::PARTS
    }

    /// Cuts `columns` where strips end.
    #[inline(always)]
    pub fn pieces(columns: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut start = columns.start;
        std::iter::from_fn(move || {
            let piece = start..(start + 1).next_multiple_of(Self::WIDTH).min(columns.end);
            start = piece.end;
            (!piece.is_empty()).then_some(piece)
        })
    }
}
