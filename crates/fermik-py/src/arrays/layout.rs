//! Where the elements of an array lie.

use std::ops::Range;

use fermik::Device;
use smallvec::SmallVec;

use super::Dtype;

pub type Axes<T> = SmallVec<[T; 6]>;

/// What an operation needs of an array's strides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Any,
    /// The last axis has no gaps.
    DenseRows,
    /// Row-major order without gaps.
    Contiguous,
}

#[derive(Clone, PartialEq)]
pub struct Layout {
    pub address: usize,
    pub shape: Axes<usize>,
    /// In bytes.
    pub strides: Axes<isize>,
    pub dtype: Dtype,
    pub device: Device,
    pub native_byte_order: bool,
    pub writable: bool,
}

impl Layout {
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The extent and stride of each axis whose stride matters.
    fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(extent, _)| extent > 1)
    }

    /// Whether kernels can use the elements where they lie.
    pub fn suits(&self, order: Order) -> bool {
        let size = self.dtype.size;
        // A GPU loads a complex number in one piece.
        let alignment = if self.device == Device::Cpu && self.dtype.kind == b'c' { size / 2 } else { size };
        let aligned = self.address.is_multiple_of(alignment)
            && self.long_axes().all(|(_, stride)| stride.unsigned_abs().is_multiple_of(size));
        let follows = |span, (extent, stride)| (stride == span).then(|| span * extent as isize);
        let ordered = match order {
            Order::Any => true,
            Order::DenseRows => {
                self.shape.last() <= Some(&1) || self.strides.last() == Some(&(size as isize))
            }
            Order::Contiguous => self.long_axes().rev().try_fold(size as isize, follows).is_some(),
        };
        self.is_empty() || (self.native_byte_order && aligned && ordered)
    }

    /// The addresses from the lowest element to the end of the highest.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        self.long_axes().fold(self.address..self.address + self.dtype.size, |span, (extent, stride)| {
            let reach = (extent as isize - 1).wrapping_mul(stride);
            span.start.wrapping_add_signed(reach.min(0))..span.end.wrapping_add_signed(reach.max(0))
        })
    }

    /// Whether two indices may lead to one element: some axis does not step over all finer ones.
    pub fn may_overlap_itself(&self) -> bool {
        let mut axes: Axes<_> =
            self.long_axes().map(|(extent, stride)| (stride.unsigned_abs(), extent)).collect();
        axes.sort_unstable();
        let nest = |span, (stride, extent)| (stride >= span).then(|| span + stride * (extent - 1));
        !self.is_empty() && axes.into_iter().try_fold(self.dtype.size, nest).is_none()
    }

    pub fn element_strides(&self) -> Axes<isize> {
        self.strides.iter().map(|stride| stride / self.dtype.size as isize).collect()
    }
}

pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
