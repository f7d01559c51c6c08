//! Independent pieces of dense work, each on a host thread of its own.

use crate::device::threads::Threads;
use crate::{Context, Result};

impl Context {
    /// Calls `work` for each index below `count`, in any order. While they can keep most of the CPU's threads busy,
    /// each thread takes whole indices: small matrices do not divide well, and a factorisation not at all.
    pub(crate) fn side_by_side(
        &mut self,
        count: usize,
        work: impl Fn(&mut Self, usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let (threads, last_round) = (self.threads(), count % self.threads());
        let apart = match self.queue {
            None if threads > 1 && !self.logs => {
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
