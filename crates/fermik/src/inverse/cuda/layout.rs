//! The types of a program, and the sizes of what strips.cuh and item.cuh keep in memory.

use crate::Scalar;
use crate::device::cuda::Program;

/// The rows of a tile, and the units in each row.
pub(super) const TILE: usize = 8;
/// The room for an item's `Summary`.
const SUMMARY_BYTES: usize = 96;

/// The caller's scalar type, and the one to compute in.
#[derive(Clone, Copy)]
pub(super) struct Types {
    stored: &'static str,
    work: &'static str,
    /// The size of the type to compute in.
    pub work_bytes: usize,
    /// The elements in a unit of two reals.
    pub per_unit: usize,
}

impl Types {
    pub fn of<T: Scalar>(widen: bool) -> Self {
        let (work, work_bytes) =
            if widen { (T::Wide::CUDA_NAME, size_of::<T::Wide>()) } else { (T::CUDA_NAME, size_of::<T>()) };
        Self { stored: T::CUDA_NAME, work, work_bytes, per_unit: if T::COMPLEX { 1 } else { 2 } }
    }

    pub fn program(self, name: &'static str, sources: &'static [&'static str]) -> Program {
        Program::new(name, sources).text("STORED", self.stored).text("WORK", self.work)
    }

    /// The number of strips that hold this many columns.
    pub fn strips(self, columns: usize) -> usize {
        columns.div_ceil(TILE * self.per_unit)
    }

    /// The size of one strip with this many tiles.
    pub fn strip_bytes(self, tiles: usize) -> usize {
        tiles * TILE * TILE * self.per_unit * self.work_bytes
    }

    pub fn matrix_bytes(self, n: usize) -> usize {
        self.strips(n) * self.strip_bytes(n.div_ceil(TILE))
    }

    /// The summary, a reciprocal and four integers a row, and two doubles a band of rows.
    pub fn notes_bytes(self, n: usize) -> usize {
        let band_bytes = TILE * (self.work_bytes + 4 * size_of::<i32>()) + 2 * size_of::<f64>();
        SUMMARY_BYTES + n.div_ceil(TILE) * band_bytes
    }
}
