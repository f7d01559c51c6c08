//! Bringing a position's part of a table into the CPU's cache ahead of its use.
//!
//! A core drops prefetches that come faster than memory delivers them. So the kernels that run
//! meanwhile call [`Lines::step`] about every twelve cycles, and the lines set their own pace.

use std::ptr::null;

use super::RUNS;
use crate::device::simd::{CACHE_LINE, prefetch};

/// Bytes that are asked for together.
const BURST: usize = 4 * CACHE_LINE;
/// The steps that memory takes to deliver a burst. The last-level cache takes one.
const STEPS_FROM_MEMORY: usize = 3;
/// The bursts that a core can wait for at once.
const BURSTS_IN_FLIGHT: usize = 16;

/// The lines of one position that have not been asked for yet, in the order of memory.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    corner: *const u8,
    steps: [usize; 2],
    run_bytes: usize,
    run: usize,
    next: *const u8,
    end: *const u8,
    /// Steps between bursts, and until the next one.
    interval: usize,
    wait: usize,
}

impl Lines {
    pub const NONE: Self = Self {
        corner: null(),
        steps: [0; 2],
        run_bytes: 0,
        run: RUNS,
        next: null(),
        end: null(),
        interval: usize::MAX,
        wait: usize::MAX,
    };

    #[inline(always)]
    pub(super) fn new(corner: *const u8, steps: [usize; 2], run_bytes: usize, is_cached: bool) -> Self {
        let interval = if is_cached { 1 } else { STEPS_FROM_MEMORY };
        let end = corner.wrapping_add(run_bytes);
        Self { corner, steps, run_bytes, run: 0, next: corner, end, interval, wait: 1 }
    }

    #[inline(always)]
    fn next_burst(&mut self) -> Option<*const u8> {
        if self.next >= self.end {
            if self.run + 1 >= RUNS {
                self.wait = usize::MAX;
                return None;
            }
            self.run += 1;
            self.next = self.corner.wrapping_add(self.run / 4 * self.steps[0] + self.run % 4 * self.steps[1]);
            self.end = self.next.wrapping_add(self.run_bytes);
        }
        let start = self.next;
        self.next = start.wrapping_add(BURST);
        Some(start)
    }

    /// Prefetches a burst if one is due.
    #[inline(always)]
    pub fn step(&mut self) {
        self.wait -= 1;
        if self.wait == 0 {
            self.wait = self.interval;
            self.prefetch_burst();
        }
    }

    #[inline(always)]
    fn prefetch_burst(&mut self) {
        if let Some(start) = self.next_burst() {
            for at in (0..BURST).step_by(CACHE_LINE) {
                prefetch(start.wrapping_add(at));
            }
        }
    }

    /// Prefetches as many lines as a core can wait for at once.
    pub fn start(&mut self) {
        for _ in 0..BURSTS_IN_FLIGHT {
            self.prefetch_burst();
        }
    }

    /// Reads the lines that are left. In this order they stream; in the kernel's they would not.
    ///
    /// # Safety
    /// The table must be alive.
    pub unsafe fn fetch(mut self) {
        while let Some(start) = self.next_burst() {
            // SAFETY: the bytes lie within the run.
            unsafe {
                let mut line = start;
                while line < self.end {
                    line.read_volatile();
                    line = line.wrapping_add(CACHE_LINE);
                }
            }
            self.next = self.end;
        }
    }
}
