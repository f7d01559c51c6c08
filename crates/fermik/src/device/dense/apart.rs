//! Independent pieces of dense work, each on a host thread of its own.

use std::ops::Range;

use crate::device::threads::Threads;
use crate::{Context, Result};

/// The most temporary entries that all threads hold together. Larger work divides well by itself.
const MOST_ENTRIES: usize = 1 << 26;

impl Context {
    /// [`Self::side_by_side`] in rounds of one index a thread. After each, `done` gets its indices.
    pub(crate) fn in_rounds(
        &mut self,
        [count, entries]: [usize; 2],
        work: impl Fn(&mut Self, usize) -> Result<()> + Sync,
        mut done: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let at_once = if self.queue.is_none() { self.threads() } else { 1 };
        (0..count).step_by(at_once).try_for_each(|first| {
            let round = first..count.min(first + at_once);
            self.side_by_side([round.len(), entries], |context, turn| work(context, first + turn))?;
            done(self, round)
        })
    }

    /// Calls `work`, which takes about so many temporary `entries`, for each index below `count`, in any order.
    /// While they can keep most of the CPU's threads busy, each thread takes whole indices: small matrices do not
    /// divide well, and a factorisation not at all.
    pub(crate) fn side_by_side(
        &mut self,
        [count, entries]: [usize; 2],
        work: impl Fn(&mut Self, usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let (threads, last_round) = (self.threads(), count % self.threads());
        let apart = match self.queue {
            None if threads > 1
                && !self.logs
                && entries.saturating_mul(threads.min(count)) <= MOST_ENTRIES =>
            {
                count - if 2 * last_round > threads { 0 } else { last_round }
            }
            _ => 0,
        };
        let (simd, pool, _stops) = (self.simd, self.pool.clone(), self.stoppable());
        self.threads.for_each(0..apart, |index, _| {
            work(&mut Self { pool: pool.clone(), ..Self::with(simd, Threads::new(1), None) }, index)
        })?;
        (apart..count).try_for_each(|index| work(self, index))
    }
}
