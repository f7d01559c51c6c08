//! Reads and writes the caller's arrays for one item of a job.

use std::ops::Range;

use super::determinant::Determinant;
use super::pack;
use super::work::Work;
use crate::inverse::job::{Job, Matrices};
use crate::{Scalar, Status};

/// The entries that are copied together.
const RUN: usize = 4;

/// A matrix of a job whose pointers are valid on the host, used by no other task.
#[derive(Clone, Copy)]
pub(super) struct Item<'a, T> {
    pub job: &'a Job<T>,
    index: usize,
}

impl<'a, T: Scalar> Item<'a, T> {
    /// # Safety
    /// As the type says, and `index` must lie within the job.
    #[inline(always)]
    pub unsafe fn new(job: &'a Job<T>, index: usize) -> Self {
        Self { job, index }
    }

    #[inline(always)]
    fn row(&self, matrices: &Matrices<T>, row: usize) -> *mut T {
        // SAFETY: the promise of `new`.
        unsafe { matrices.start(self.index) }.wrapping_offset(row as isize * matrices.row_stride)
    }

    /// The entries of a row of the input.
    #[inline(always)]
    pub fn input_row(&self, row: usize) -> impl Iterator<Item = T> {
        assert!(row < self.job.n);
        let (start, stride) = (self.row(&self.job.input, row), self.job.input.column_stride);
        // SAFETY: the promise of `new`.
        (0..self.job.n as isize).map(move |column| unsafe { *start.offset(column * stride) })
    }

    /// Copies rows of the input.
    ///
    /// # Safety
    /// `work` must have the job's order, and these rows of it must be the caller's alone.
    pub unsafe fn load<W: Scalar>(&self, work: &Work<W>, rows: Range<usize>) {
        let (work, stride) = (*work, self.job.input.column_stride);
        for row in rows {
            let start = self.row(&self.job.input, row);
            for columns in Work::<W>::pieces(0..work.n) {
                let from = start.wrapping_offset(columns.start as isize * stride);
                let to = work.at(row, columns.start);
                let copy = |count: usize, stride: isize| {
                    for index in 0..count {
                        // SAFETY: the caller's promise.
                        unsafe {
                            let value = *from.offset(index as isize * stride);
                            pack::write::<W>(to.add(index), Work::<W>::WIDTH, value.cast());
                        }
                    }
                };
                // The constant stride lets the compiler use vectors.
                if stride == 1 { copy(columns.len(), 1) } else { copy(columns.len(), stride) }
            }
        }
    }

    /// Writes some `lines` of the inverse: rows or columns, whichever are denser in the output.
    ///
    /// # Safety
    /// Entry (i, j) must be readable at `entries + rows[i] + columns[j]`, as for [`pack::read`], and
    /// both tables must have the job's order.
    #[inline(never)] // In a wide instruction set, the loop would become slow gathers and scatters.
    pub unsafe fn store<W: Scalar>(
        &self,
        entries: *const W::Real,
        imaginary: usize,
        [mut rows, mut columns]: [&[usize]; 2],
        lines: Range<usize>,
    ) {
        let Some(mut output) = self.job.output else { return };
        if output.row_stride.abs() < output.column_stride.abs() {
            (output, rows, columns) = (output.transposed(), columns, rows);
        }
        // Runs of entries are read first and then written together, in vectors if they are adjacent.
        let (runs, rest) = columns.as_chunks::<RUN>();
        let copy = |stride: isize| {
            for line in lines.clone() {
                let (from, mut to) = (entries.wrapping_add(rows[line]), self.row(&output, line));
                // SAFETY: the caller's promise.
                let read =
                    |offset: usize| unsafe { pack::read::<W>(from.add(offset), imaginary) }.cast::<T>();
                let mut write = |value: T| {
                    // SAFETY: the promise of `new`; a line gets one value for each offset.
                    unsafe { *to = value };
                    to = to.wrapping_offset(stride);
                };
                runs.iter().for_each(|run| run.map(read).into_iter().for_each(&mut write));
                rest.iter().for_each(|&offset| write(read(offset)));
            }
        };
        if output.column_stride == 1 { copy(1) } else { copy(output.column_stride) }
    }

    #[inline(always)]
    pub fn succeed<W: Scalar>(&self, determinant: &Determinant<W>) {
        self.report(Status::Good, determinant.sign.cast(), determinant.logabsdet);
    }

    pub fn fail(&self, status: Status) {
        let nan = T::from_parts(f64::NAN, f64::NAN);
        if let Some(output) = self.job.output.filter(|_| !self.job.in_place) {
            for row in 0..self.job.n {
                for column in 0..self.job.n as isize {
                    // SAFETY: the promise of `new`.
                    unsafe { *self.row(&output, row).offset(column * output.column_stride) = nan };
                }
            }
        }
        match status {
            Status::Singular => self.report(status, T::zero(), f64::NEG_INFINITY),
            _ => self.report(status, nan, f64::NAN),
        }
    }

    #[inline(always)]
    pub fn report(&self, status: Status, sign: T, logabsdet: f64) {
        // SAFETY: the promise of `new`.
        unsafe {
            *self.job.sign.add(self.index) = sign;
            *self.job.logabsdet.add(self.index) = logabsdet;
            *self.job.status.add(self.index) = status as i32;
        }
    }
}
