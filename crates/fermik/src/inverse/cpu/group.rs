//! Small matrices in groups, one in each lane of a vector: their layout, input and results.

use std::marker::PhantomData;
use std::ops::Range;

use super::determinant::Determinant;
use super::item::Item;
use super::lanes;
use super::limits::{Limits, RowSquares};
use super::pack::{self, Pack};
use crate::device::pivot::Keys;
use crate::device::shuffle::MAX_LANES;
use crate::device::simd::{CACHE_LINE, Simd, Vector, WithSimd, prefetch};
use crate::inverse::job::{Job, Matrices};
use crate::{Scalar, SimdLevel};

/// The order at which a full group no longer beats its matrices one by one.
const MAX_ORDER: usize = 48;
/// A group must stay well within the second-level cache.
const MAX_BYTES: usize = 160 << 10;

/// The rows of packs that follow the matrices' own, each with one pack a step or a row.
#[derive(Clone, Copy)]
pub(super) enum Table {
    EvenMultipliers,
    OddMultipliers,
    Pivots,
    /// The reciprocal of each row's pivot.
    Reciprocals,
    /// The tags of the rows; see [`Keys`].
    Tags,
    /// The key of each step's pivot.
    Keys,
    /// The squared norm of each row of the input.
    RowSquares,
    /// What each row was multiplied by, if any lane had uneven ones.
    RowScales,
    /// One pack: the squared norm of the inverse.
    InverseSquare,
}

/// As many matrices as a vector has lanes, as one row-major matrix of packs.
#[derive(Clone, Copy)]
pub(super) struct Group<W: Scalar> {
    pub n: usize,
    pub lanes: usize,
    packs: *mut W::Real,
}

impl<W: Scalar> Group<W> {
    /// The matrices in a group, or `None` if those of order `n` are faster one by one.
    pub fn lanes(level: SimdLevel, n: usize) -> Option<usize> {
        let lanes = level.dispatch(LaneCount::<W>(PhantomData));
        (n <= MAX_ORDER && n * n * lanes * size_of::<W>() <= MAX_BYTES).then_some(lanes)
    }

    /// The memory that a group needs.
    pub fn bytes(n: usize) -> usize {
        (n + Table::InverseSquare as usize + 1) * (n | 1) * W::PARTS * CACHE_LINE
    }

    /// # Safety
    /// `lanes` must come from [`Self::lanes`], and `memory` must be [`Self::bytes`] long and the
    /// group's alone.
    pub unsafe fn new(n: usize, lanes: usize, memory: *mut u8) -> Self {
        Self { n, lanes, packs: memory.cast() }
    }

    /// Whether a group beats `count` matrices one by one. Its lead shrinks as the order grows.
    pub fn pays_for(self, count: usize) -> bool {
        count > 1 && count * MAX_ORDER >= self.lanes * self.n
    }

    /// Solves the ordinary matrices among `items`, and returns a bit for each of the others.
    ///
    /// # Safety
    /// As for [`Item::new`], for at least one and at most `lanes` items of the group's order.
    /// `level` must be the one that gave `lanes`.
    pub unsafe fn solve<T: Scalar>(
        self,
        level: SimdLevel,
        job: &Job<T>,
        items: Range<usize>,
        limits: &Limits,
    ) -> u32 {
        level.dispatch(Solve { group: self, job, items, limits })
    }

    /// The real parts of a pack. Its imaginary parts follow them.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut W::Real {
        self.packs.wrapping_add(self.offset(row, column))
    }

    #[inline(always)]
    pub fn table(self, table: Table, index: usize) -> *mut W::Real {
        self.at(self.n + table as usize, index)
    }

    /// Rows of odd length spread over the cache's sets.
    #[inline(always)]
    fn offset(self, row: usize, column: usize) -> usize {
        (row * (self.n | 1) + column) * self.lanes * W::PARTS
    }

    #[inline(always)]
    unsafe fn load<T: Scalar, S: Simd>(self, simd: S, job: &Job<T>, items: &Range<usize>) {
        let (input, mut starts) = (job.input, [std::ptr::null_mut(); MAX_LANES]);
        // SAFETY: the promise of `solve`.
        unsafe {
            for (lane, start) in starts[..self.lanes].iter_mut().enumerate() {
                // Spare lanes repeat a matrix: leftover bits could be slow subnormal numbers.
                *start = input.start((items.start + lane).min(items.end - 1));
            }
            for row in 0..self.n {
                let mut sum = Vector::zero(simd);
                for column in 0..self.n {
                    let offset = row as isize * input.row_stride + column as isize * input.column_stride;
                    let entry = |lane: usize| (*starts[lane].offset(offset)).parts();
                    let entries = Pack::<W, S> {
                        re: Vector::from_fn(simd, |lane| entry(lane).0.cast()),
                        im: Vector::from_fn(simd, |lane| entry(lane).1.cast()),
                    };
                    entries.store(self.at(row, column), self.lanes);
                    sum = sum + entries.square();
                }
                sum.store(self.table(Table::RowSquares, row));
            }
        }
    }

    /// Writes the results of a lane, unless there is a doubt. `offsets` is room to work in.
    #[inline(always)]
    unsafe fn finish<T: Scalar>(
        self,
        lane: usize,
        item: Item<'_, T>,
        (limits, is_evened): (&Limits, bool),
        [rows, columns]: &mut [[usize; MAX_ORDER]; 2],
    ) -> bool {
        let (n, keys) = (self.n, Keys::new(self.n));
        let (mut used, mut exchanges, mut squares) = (0u64, 0, RowSquares::NONE);
        // SAFETY: the lane lies within the packs, and the offsets within the matrix.
        unsafe {
            let entry = |table, index| self.table(table, index).add(lane);
            for (step, offset) in rows[..n].iter_mut().enumerate() {
                let row = keys.row(*entry(Table::Keys, step));
                (*offset, columns[row]) = (self.offset(row, 0), self.offset(0, step));
                exchanges += (used >> row).count_ones() as usize;
                used |= 1 << row;
                squares = squares.with((*entry(Table::RowSquares, step)).cast());
            }
            let pivots = (0..n).map(|step| pack::read(entry(Table::Pivots, step), self.lanes));
            let mut determinant = Determinant::<W>::new(pivots, exchanges);
            let ordinary = used == (1 << n) - 1
                && limits.is_balanced(squares)
                && limits.trusts(squares, &determinant)
                && squares.bound_products((*entry(Table::InverseSquare, 0)).cast()) <= limits.products;
            if ordinary {
                if is_evened {
                    self.restore_rows(
                        lane,
                        &mut determinant,
                        &columns[..if item.job.output.is_some() { n } else { 0 }],
                    );
                }
                item.succeed(&determinant);
                item.store::<W>(self.packs.add(lane), self.lanes, [&rows[..n], &columns[..n]], 0..n);
            }
            ordinary
        }
    }
}

/// Matrices that will be needed soon. Fetching them bit by bit during an elimination hides the
/// memory's latency.
pub(super) struct Upcoming {
    next: *const u8,
    end: *const u8,
}

impl Upcoming {
    /// A group's worth from `first` on, or nothing if the matrices do not lie close together.
    #[inline(always)]
    fn new<T: Copy, W: Scalar>(group: Group<W>, matrices: Option<Matrices<T>>, first: usize) -> Self {
        let close =
            |matrices: &Matrices<T>| (1..=2 * (group.n * group.n) as isize).contains(&matrices.stride);
        let [next, end] = [first, first + group.lanes].map(|index| match matrices.filter(close) {
            Some(matrices) => matrices.first.wrapping_offset(index as isize * matrices.stride).cast(),
            None => std::ptr::null_mut::<u8>(),
        });
        Self { next, end }
    }

    #[inline(always)]
    pub fn fetch_line(&mut self) {
        if self.next < self.end {
            prefetch(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
    }
}

struct LaneCount<W>(PhantomData<W>);

impl<W: Scalar> WithSimd for LaneCount<W> {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> usize {
        Pack::<W, S>::LANES
    }
}

struct Solve<'a, T, W: Scalar> {
    group: Group<W>,
    job: &'a Job<T>,
    items: Range<usize>,
    limits: &'a Limits,
}

impl<T: Scalar, W: Scalar> WithSimd for Solve<'_, T, W> {
    type Output = u32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> u32 {
        // The same number of lanes, but now a constant.
        let group = Group { lanes: Pack::<W, S>::LANES, ..self.group };
        let (mut doubtful, mut offsets) = (0, [[0; MAX_ORDER]; 2]);
        let upcoming = [
            Upcoming::new(group, Some(self.job.input), self.items.end),
            Upcoming::new(group, self.job.output.filter(|_| !self.job.in_place), self.items.start),
        ];
        // SAFETY: the promise of `Group::solve`.
        unsafe {
            group.load(simd, self.job, &self.items);
            let (evened, evened_limits) = (group.even_rows(simd, self.limits), self.limits.evened());
            lanes::eliminate(simd, group, self.job.output.is_some(), upcoming);
            for (lane, index) in self.items.enumerate() {
                let limits =
                    if evened >> lane & 1 == 1 { (&evened_limits, true) } else { (self.limits, false) };
                let ordinary = group.finish(lane, Item::new(self.job, index), limits, &mut offsets);
                doubtful |= u32::from(!ordinary) << lane;
            }
        }
        doubtful
    }
}
