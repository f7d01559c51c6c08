//! Gauss-Jordan elimination of a group of small matrices, each with its own pivot rows.
//!
//! The steps are those of the blocked kernels, in blocks of two, and round alike. So a matrix gives
//! the same bits here as alone, and any that raises a doubt can be left to [`super::single`].

use super::group::{Group, Table, Upcoming};
use super::pack::Pack;
use crate::Scalar;
use crate::device::pivot::{Keys, from_bits};
use crate::device::shuffle::MAX_LANES;
use crate::device::simd::{Simd, Vector};

/// Eliminates the group's matrices and fills its tables. With `invert`, it leaves their inverses,
/// with rows and columns permuted.
///
/// # Safety
/// The group must have the lanes of `simd`.
#[inline(always)]
pub(super) unsafe fn eliminate<W: Scalar, S: Simd>(
    simd: S,
    group: Group<W>,
    invert: bool,
    upcoming: [Upcoming; 2],
) {
    let (n, mut kernel) = (group.n, Kernel { simd, group, keys: Keys::new(group.n), upcoming });
    // SAFETY: the caller's promise; every index is below the order.
    unsafe {
        for row in 0..n {
            Vector::splat(simd, kernel.keys.tag(row)).store(group.table(Table::Tags, row));
        }
        // Two steps a pass halve the stores, which limit the speed.
        for even in (0..n).step_by(2) {
            let first_column = if invert { 0 } else { n.min(even + 2) };
            let first = kernel.choose_pivots(even, Table::EvenMultipliers);
            if even + 1 == n {
                kernel.update_from(&first, None, first_column);
            } else {
                kernel.update::<1>(&first, None, even + 1);
                let second = kernel.choose_pivots(even + 1, Table::OddMultipliers);
                let [link] =
                    kernel.gather(|lane| first.multipliers.add(second.rows[lane] * Kernel::<W, S>::PACK));
                kernel.update_from(&first, Some((&second, link)), first_column);
            }
        }
        let square = if invert { kernel.divide() } else { Vector::zero(simd) };
        square.store(group.table(Table::InverseSquare, 0));
    }
}

/// One step of the elimination.
struct Step<R> {
    /// The pivot row of each lane.
    rows: [usize; MAX_LANES],
    /// Where those rows start.
    starts: [*mut R; MAX_LANES],
    multipliers: *mut R,
}

/// The second step of a pass, if there is one, with the first step's multiplier for its pivot row.
type Second<'a, W, S> = Option<(&'a Step<<W as Scalar>::Real>, Pack<W, S>)>;

struct Kernel<W: Scalar, S: Simd> {
    simd: S,
    group: Group<W>,
    keys: Keys,
    upcoming: [Upcoming; 2],
}

impl<W: Scalar, S: Simd> Kernel<W, S> {
    const LANES: usize = Pack::<W, S>::LANES;
    /// The distance between packs.
    const PACK: usize = Self::LANES * W::PARTS;

    #[inline(always)]
    unsafe fn load(&self, at: *const W::Real) -> Pack<W, S> {
        // SAFETY: the caller names a pack of the group.
        unsafe { Pack::load(self.simd, at, Self::LANES) }
    }

    #[inline(always)]
    unsafe fn key(&self, row: usize, column: usize) -> Vector<W::Real, S> {
        // SAFETY: the packs lie within the group.
        unsafe {
            let tags = Vector::load(self.simd, self.group.table(Table::Tags, row));
            self.keys.key(self.load(self.group.at(row, column)).square(), tags)
        }
    }

    /// Turns a column into multipliers, and leaves a column of the identity in its place.
    #[inline(always)]
    unsafe fn choose_pivots(&self, column: usize, multipliers: Table) -> Step<W::Real> {
        let (simd, group) = (self.simd, self.group);
        let (zero, one) = (Pack::zero(simd), Pack::splat(simd, W::one()));
        let mut step = Step {
            rows: [0; MAX_LANES],
            starts: [std::ptr::null_mut(); MAX_LANES],
            multipliers: group.table(multipliers, 0),
        };
        // SAFETY: the packs lie within the group, and a key always names one of its rows.
        unsafe {
            let mut best = zero.re;
            for row in 0..group.n {
                best = best.max(self.key(row, column));
            }
            best.store(group.table(Table::Keys, column));
            for lane in 0..Self::LANES {
                step.rows[lane] = self.keys.row(*group.table(Table::Keys, column).add(lane));
                step.starts[lane] = group.at(step.rows[lane], 0);
            }
            let [pivot] = self.pivot_row(&step, column);
            pivot.store(group.table(Table::Pivots, column), Self::LANES);
            let reciprocal = pivot.reciprocal(simd);
            for row in 0..group.n {
                let (key, entry) = (self.key(row, column), group.at(row, column));
                let multiplier = Pack::if_equal(key, best, zero, self.load(entry).times(reciprocal));
                multiplier.store(group.table(multipliers, row), Self::LANES);
                Pack::if_equal(key, best, one, zero).store(entry, Self::LANES);
                let (own, tags) = (group.table(Table::Reciprocals, row), group.table(Table::Tags, row));
                Pack::if_equal(key, best, reciprocal, self.load(own)).store(own, Self::LANES);
                key.if_equal(best, zero.re, Vector::load(simd, tags)).store(tags);
            }
        }
        step
    }

    /// `N` entries of each lane's own pivot row, from column `first` on.
    #[inline(always)]
    unsafe fn pivot_row<const N: usize>(&self, step: &Step<W::Real>, first: usize) -> [Pack<W, S>; N] {
        // SAFETY: the caller names columns of the group.
        unsafe { self.gather(|lane| step.starts[lane].add(first * Self::PACK)) }
    }

    /// Takes each lane from `N` packs of its own. Whole loads and masks beat the gather instruction.
    #[inline(always)]
    unsafe fn gather<const N: usize>(&self, start: impl Fn(usize) -> *mut W::Real) -> [Pack<W, S>; N] {
        let mut packs = [Pack::zero(self.simd); N];
        for lane in 0..Self::LANES {
            let mask = Vector::from_fn(self.simd, |other| from_bits(if other == lane { !0 } else { 0 }));
            for (index, pack) in packs.iter_mut().enumerate() {
                // SAFETY: the caller names packs of the group.
                let entries = unsafe { self.load(start(lane).add(index * Self::PACK)) };
                *pack = Pack { re: pack.re | (entries.re & mask), im: pack.im | (entries.im & mask) };
            }
        }
        packs
    }

    /// Applies the steps to the columns from `column` on, as many at a time as registers allow.
    #[inline(always)]
    unsafe fn update_from(&mut self, first: &Step<W::Real>, second: Second<'_, W, S>, mut column: usize) {
        let n = self.group.n;
        // SAFETY: the columns lie within the group.
        unsafe {
            while const { S::REGISTER_COUNT / W::PARTS >= 16 } && column + 4 <= n {
                self.update::<4>(first, second, column);
                column += 4;
            }
            while column + 2 <= n {
                self.update::<2>(first, second, column);
                column += 2;
            }
            if column < n {
                self.update::<1>(first, second, column);
            }
        }
    }

    /// Applies the steps to `N` columns from `column` on, by the formulas of [`super::update`].
    #[inline(always)]
    unsafe fn update<const N: usize>(
        &mut self,
        first: &Step<W::Real>,
        second: Second<'_, W, S>,
        column: usize,
    ) {
        // SAFETY: the packs lie within the group.
        unsafe {
            let first_row = self.pivot_row::<N>(first, column);
            let mut second_row = first_row;
            if let Some((second, link)) = second {
                second_row = Pack::subtract(self.pivot_row(second, column), link, first_row);
            }
            for row in 0..self.group.n {
                self.upcoming.iter_mut().for_each(Upcoming::fetch_line);
                let (start, mut sums) = (self.group.at(row, column), first_row);
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = self.load(start.add(index * Self::PACK));
                }
                sums = Pack::subtract(sums, self.load(first.multipliers.add(row * Self::PACK)), first_row);
                if let Some((second, _)) = second {
                    sums =
                        Pack::subtract(sums, self.load(second.multipliers.add(row * Self::PACK)), second_row);
                }
                for (index, sum) in sums.iter().enumerate() {
                    sum.store(start.add(index * Self::PACK), Self::LANES);
                }
            }
        }
    }

    /// Divides each row by its pivot, and returns the squared norm of the result.
    #[inline(always)]
    unsafe fn divide(&self) -> Vector<W::Real, S> {
        let (group, mut sum) = (self.group, Vector::zero(self.simd));
        for row in 0..group.n {
            let mut row_sum = Vector::zero(self.simd);
            // SAFETY: the packs lie within the group.
            unsafe {
                let reciprocal = self.load(group.table(Table::Reciprocals, row));
                for column in 0..group.n {
                    let entries = self.load(group.at(row, column)).times(reciprocal);
                    entries.store(group.at(row, column), Self::LANES);
                    row_sum = row_sum + entries.square();
                }
            }
            sum = sum + row_sum;
        }
        sum
    }
}
