//! Borrowed stacks of `f64` matrices.

use std::marker::PhantomData;
use std::ops::Range;

use crate::device::{Device, View, ViewMut};

/// A stack of matrices with any strides. Like a `Cell`, it may be written through any copy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix<'a> {
    pub(super) pointer: *mut f64,
    pub device: Device,
    pub items: usize,
    pub rows: usize,
    pub columns: usize,
    /// From one item, one row and one column to the next.
    pub(super) strides: [isize; 3],
    borrow: PhantomData<&'a f64>,
}

// SAFETY: tasks that share a matrix write disjoint parts of it.
unsafe impl Send for Matrix<'_> {}
// SAFETY: as above.
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    /// # Safety
    /// `rows * columns` elements at `pointer` must be valid on `device` during `'a`.
    pub unsafe fn from_raw(pointer: *mut f64, device: Device, rows: usize, columns: usize) -> Self {
        let strides = [0, columns as isize, 1];
        Self { pointer, device, items: 1, rows, columns, strides, borrow: PhantomData }
    }

    /// Row-major host data, which must only be read.
    pub fn on_host(data: &'a [f64], rows: usize, columns: usize) -> Self {
        assert_eq!(data.len(), rows * columns);
        // SAFETY: the slice has that size.
        unsafe { Self::from_raw(data.as_ptr().cast_mut(), Device::Cpu, rows, columns) }
    }

    /// Row-major host data to write.
    pub fn on_host_mut(data: &'a mut [f64], rows: usize, columns: usize) -> Self {
        assert_eq!(data.len(), rows * columns);
        // SAFETY: the slice has that size.
        unsafe { Self::from_raw(data.as_mut_ptr(), Device::Cpu, rows, columns) }
    }

    /// A view of at most three axes, which must only be read. One axis makes a row.
    pub fn of(view: &'a View<'_, f64>) -> Self {
        let (mut shape, mut strides, missing) = ([1; 3], [0; 3], 3 - view.shape().len());
        shape[missing..].copy_from_slice(view.shape());
        strides[missing..].copy_from_slice(view.strides());
        let ([items, rows, columns], pointer) = (shape, view.as_ptr().cast_mut());
        Self { pointer, device: view.device(), items, rows, columns, strides, borrow: PhantomData }
    }

    /// [`Self::of`] to write.
    pub fn of_mut(view: &'a mut ViewMut<'_, f64>) -> Self {
        Self::of(view)
    }

    /// The address of the first entry.
    pub fn first(&self) -> *mut f64 {
        self.pointer
    }

    pub fn shape(&self) -> [usize; 3] {
        [self.items, self.rows, self.columns]
    }

    pub fn len(&self) -> usize {
        self.items * self.rows * self.columns
    }

    /// Each matrix transposed.
    pub fn t(self) -> Self {
        self.permuted([0, 2, 1])
    }

    /// Axis `j` of the result is axis `order[j]` of items, rows and columns.
    pub fn permuted(self, order: [usize; 3]) -> Self {
        self.with(order.map(|axis| self.shape()[axis]), order.map(|axis| self.strides[axis]))
    }

    pub fn item(self, item: usize) -> Self {
        self.items(item..item + 1)
    }

    pub fn items(self, range: Range<usize>) -> Self {
        self.part(0, range)
    }

    pub fn rows(self, range: Range<usize>) -> Self {
        self.part(1, range)
    }

    pub fn columns(self, range: Range<usize>) -> Self {
        self.part(2, range)
    }

    /// The diagonal of each matrix, as a row.
    pub fn diagonal(self) -> Self {
        let [item, row, column] = self.strides;
        self.with([self.items, 1, self.rows.min(self.columns)], [item, 0, row + column])
    }

    /// Repeats each axis of extent 1 to fill `shape`. The result must only be read.
    pub fn broadcast(self, shape: [usize; 3]) -> Self {
        let own = self.shape();
        assert!(
            (0..3).all(|axis| own[axis] == shape[axis] || own[axis] == 1),
            "{own:?} does not fit {shape:?}"
        );
        self.with(shape, [0, 1, 2].map(|axis| if own[axis] == shape[axis] { self.strides[axis] } else { 0 }))
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_contiguous(&self) -> bool {
        let dense = [self.rows * self.columns, self.columns, 1];
        self.len() == 0
            || (0..3).all(|axis| self.shape()[axis] == 1 || self.strides[axis] == dense[axis] as isize)
    }

    /// The same contiguous elements in another shape.
    pub fn reshaped(self, [items, rows, columns]: [usize; 3]) -> Self {
        assert!(self.is_contiguous() && items * rows * columns == self.len());
        self.with([items, rows, columns], [rows * columns, columns, 1].map(|stride| stride as isize))
    }

    /// The rows of one matrix, as a stack of `items` matrices.
    pub fn split_rows(self, items: usize) -> Self {
        assert!(self.items == 1 && self.rows.is_multiple_of(items));
        let ([_, row, column], rows) = (self.strides, self.rows / items.max(1));
        self.with([items, rows, self.columns], [rows as isize * row, row, column])
    }

    /// The stack as one tall matrix, if its strides allow that.
    pub fn joined_rows(self) -> Option<Self> {
        let [item, row, column] = self.strides;
        let row = if self.rows == 1 { item } else { row };
        let is_even = self.items == 1 || item == self.rows as isize * row;
        is_even.then(|| self.with([1, self.items * self.rows, self.columns], [0, row, column]))
    }

    /// Whether neighbours in a row are at least as near as neighbours in a column.
    pub fn has_dense_rows(&self) -> bool {
        self.rows == 1 || (self.columns > 1 && self.strides[2].abs() <= self.strides[1].abs())
    }

    /// Whether a walk along each row suits its memory, as it does where the row is one broadcast entry.
    pub(super) fn runs_along_rows(&self) -> bool {
        self.strides[2].abs() <= 1 || self.has_dense_rows()
    }

    /// Whether each row lies in memory without gaps.
    pub fn has_contiguous_rows(&self) -> bool {
        self.strides[2] == 1 || self.columns == 1
    }

    /// This contiguous memory as a stack of the same shape, by rows or by columns as `other` is.
    pub fn in_order_of(self, other: Matrix<'_>) -> Self {
        if other.has_dense_rows() { self } else { self.reshaped(self.t().shape()).t() }
    }

    /// The same entries, with the axes ordered by falling stride.
    pub fn in_memory_order(self) -> Self {
        let mut order = [0, 1, 2];
        order.sort_by_key(|&axis| (self.shape()[axis] > 1, std::cmp::Reverse(self.strides[axis].abs())));
        self.permuted(order)
    }

    pub(super) fn at(&self, item: usize, row: usize, column: usize) -> *mut f64 {
        let [a, b, c] = self.strides;
        self.pointer.wrapping_offset(item as isize * a + row as isize * b + column as isize * c)
    }

    fn part(self, axis: usize, range: Range<usize>) -> Self {
        let mut shape = self.shape();
        assert!(range.start <= range.end && range.end <= shape[axis], "{range:?} is not within {shape:?}");
        shape[axis] = range.len();
        let pointer = self.pointer.wrapping_offset(range.start as isize * self.strides[axis]);
        Self { pointer, ..self.with(shape, self.strides) }
    }

    fn with(self, [items, rows, columns]: [usize; 3], strides: [isize; 3]) -> Self {
        Self { items, rows, columns, strides, ..self }
    }
}

/// `0..len` in pieces of at most `size`, as even as they can be. The larger come first, so that work on a
/// later piece reuses the temporaries of the first, and cannot run out of memory half way.
pub(crate) fn pieces(len: usize, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    let count = len.div_ceil(size.max(1));
    let start = move |piece: usize| piece * (len / count) + piece.min(len % count);
    (0..count).map(move |piece| start(piece)..start(piece + 1))
}
