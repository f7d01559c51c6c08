//! A tall matrix that stays on its device, or streams through a GPU that has no room for it.

use std::ops::Range;

use crate::device::dense::{Matrix, Owned, pieces};
use crate::error::require;
use crate::{Bytes, Context, Device, Result};

/// The bytes of a block on the CPU, of one that lies on a GPU, and of one that streams.
const CPU_BLOCK: f64 = 12e6;
const GPU_BLOCK: f64 = 1e9;
const STREAMED_BLOCK: f64 = 128e6;
/// The CPU's products need this many rows to run at full speed.
const LEAST_CPU_ROWS: usize = 1024;
/// The bytes of a block of slices on the CPU, which is read several times.
const CACHED_SLICES: f64 = 4e6;
/// Slices that are converted at a time, at least: they become the rows' fastest axis.
const LEAST_SLICES: usize = 48;
/// The blocks that may exist at a time.
const BLOCKS: f64 = 8.0;
/// The part of a GPU's budget that one matrix may keep for itself.
const RESIDENT_SHARE: f64 = 0.75;
/// The part of the free memory that the default budget takes.
const DEFAULT_SHARE: f64 = 0.8;

/// The caller's budget, or else most of what is free on the context's device.
pub(super) fn budget(context: &Context, memory: Option<Bytes>) -> Result<Bytes> {
    let Some(memory) = memory else {
        return Ok(Bytes(DEFAULT_SHARE * Bytes::available(context.device())?.0));
    };
    require!(memory.0 > 0.0, "the memory budget is {} bytes; it must be positive", memory.0);
    Ok(memory)
}

/// The rows of `columns` numbers that one block of work has on this device.
pub(super) fn block_rows(device: Device, columns: usize) -> usize {
    let rows = |bytes: f64| (bytes / Bytes::of::<f64>(&[columns.max(1)]).0) as usize;
    if device == Device::Cpu {
        rows(CPU_BLOCK).max(LEAST_CPU_ROWS.min(rows(GPU_BLOCK)))
    } else {
        rows(GPU_BLOCK)
    }
    .max(1)
}

/// `0..rows` in even blocks of whole `unit`s, with at most `most` rows unless one unit has more.
pub(super) fn whole_units(rows: usize, unit: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let unit = unit.max(1);
    pieces(rows / unit, most / unit).map(move |units| units.start * unit..units.end * unit)
}

pub(super) struct Store {
    data: Owned,
    /// Where the work runs.
    pub device: Device,
    /// What the matrix leaves of its budget.
    pub spare: Bytes,
}

impl Store {
    /// Room with arbitrary content. The message of a refusal names it as `what`.
    pub fn new(context: &Context, what: &str, [rows, columns]: [usize; 2], budget: Bytes) -> Result<Self> {
        let (device, size) = (context.device(), Bytes::of::<f64>(&[rows, columns]));
        let home = if size.0 <= RESIDENT_SHARE * budget.0 { device } else { Device::Cpu };
        // Asking the system takes longer than making a small tensor.
        if home == Device::Cpu && size.0 > CPU_BLOCK {
            size.require(home, what, "use fewer orbitals, or divide it among more machines")?;
        }
        let spare = if home == device {
            (budget.0 - size.0).max((1.0 - RESIDENT_SHARE) * budget.0)
        } else {
            budget.0
        };
        Ok(Self { data: Owned::lasting(home, [1, rows, columns])?, device, spare: Bytes(spare) })
    }

    pub fn matrix(&self) -> Matrix<'_> {
        self.data.matrix()
    }

    pub fn is_resident(&self) -> bool {
        self.matrix().device == self.device
    }

    /// The rows of `columns` numbers that one block of work has within the budget.
    pub fn block_rows(&self, columns: usize) -> usize {
        let bytes = (self.spare.0 / BLOCKS).min(if self.is_resident() { f64::MAX } else { STREAMED_BLOCK });
        block_rows(self.device, columns).min((bytes / Bytes::of::<f64>(&[columns.max(1)]).0) as usize).max(1)
    }

    /// The slices of so many `entries` that one block of work has. They become columns of the matrix.
    pub fn block_slices(&self, entries: usize) -> usize {
        let cached = if self.device == Device::Cpu {
            (CACHED_SLICES / Bytes::of::<f64>(&[entries]).0) as usize
        } else {
            usize::MAX
        };
        self.block_rows(entries).min(cached).max(LEAST_SLICES)
    }

    /// Calls `work` on the listed `rows`, a block at a time, with its place in the list. A block is a
    /// contiguous matrix on the context's device with a multiple of `unit` rows, and must only be read.
    pub fn for_blocks(
        &self,
        context: &mut Context,
        rows: &[usize],
        unit: usize,
        mut work: impl FnMut(&mut Context, Matrix<'_>, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let all = self.matrix();
        let blocks: Vec<_> = whole_units(rows.len(), unit, self.block_rows(all.columns)).collect();
        if !self.is_resident() {
            return context.stream_rows(all, rows, &blocks, work);
        }
        for block in blocks {
            let listed = &rows[block.clone()];
            if listed.windows(2).all(|pair| pair[1] == pair[0] + 1) {
                work(context, all.rows(listed[0]..listed[0] + listed.len()), block)?;
            } else {
                let copy = context.temporary([1, listed.len(), all.columns])?;
                context.gather(copy.matrix(), all, listed, None)?;
                work(context, copy.matrix(), block)?;
            }
        }
        Ok(())
    }
}
