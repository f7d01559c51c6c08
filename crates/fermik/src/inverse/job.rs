//! What the checked interface hands to a device.

/// Where the matrices of a batch lie. Device code has the same struct.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Matrices<T> {
    /// Matrix `i` starts at `list[i]`, or at `first + i * stride` if `list` is null.
    pub list: *const *mut T,
    pub first: *mut T,
    pub stride: isize,
    pub row_stride: isize,
    pub column_stride: isize,
}

impl<T> Matrices<T> {
    /// The same memory, read as the transposed matrices.
    pub fn transposed(self) -> Self {
        Self { row_stride: self.column_stride, column_stride: self.row_stride, ..self }
    }

    /// Whether neighbours in a row are nearer than neighbours in a column.
    pub fn has_dense_rows(&self) -> bool {
        self.column_stride.abs() <= self.row_stride.abs()
    }

    /// The batch without its first `count` matrices.
    pub fn skip(self, count: usize) -> Self {
        let list = if self.list.is_null() { self.list } else { self.list.wrapping_add(count) };
        Self { list, first: self.first.wrapping_offset(count as isize * self.stride), ..self }
    }

    /// Where matrix `index` starts.
    ///
    /// # Safety
    /// The matrices must be on the host, and `index` within the batch.
    pub unsafe fn start(&self, index: usize) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe {
            if self.list.is_null() {
                self.first.offset(index as isize * self.stride)
            } else {
                *self.list.add(index)
            }
        }
    }
}

/// A batch of `count` matrices of order `n`, with every pointer valid on the context's device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Job<T> {
    pub n: usize,
    pub count: usize,
    pub input: Matrices<T>,
    /// Where the inverses go, or `None` for determinants alone. Transposition is in the strides.
    pub output: Option<Matrices<T>>,
    /// Whether the output is the input's memory. A failed item is then kept, and otherwise NaN.
    pub in_place: bool,
    /// Whether single precision is computed in double.
    pub widen: bool,
    /// `count` contiguous elements each.
    pub sign: *mut T,
    pub logabsdet: *mut f64,
    pub status: *mut i32,
}

// SAFETY: tasks that share a job write disjoint items.
unsafe impl<T: Send> Send for Job<T> {}
// SAFETY: as above.
unsafe impl<T: Send> Sync for Job<T> {}
