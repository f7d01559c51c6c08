//! Which rows of the inverses are up to date.
//!
//! Let the rows of a range of electrons be current, with u the new orbital rows of those that moved
//! and y their inverse rows. Every other row x then follows by x -= Σ (x·u) y. Moves update only the
//! small window around them. Windows nest in larger ranges, and a range passes its moves on to the
//! rest of the next larger one when the focus leaves it, so most of the work is in large products.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

pub(super) type Sizes = SmallVec<[usize; 16]>;

/// The order to pass moves on: the rows of `outer` outside `inner` are to take in those electrons of
/// `inner` that moved after the time `since`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Spread {
    pub inner: Range<usize>,
    pub outer: Range<usize>,
    pub since: u64,
}

#[derive(Clone)]
pub(super) struct Focus {
    electrons: usize,
    /// The length of the ranges at each level, from the window up; each divides the next.
    sizes: Sizes,
    /// When each level last passed its moves on.
    spread_at: SmallVec<[u64; 16]>,
    electron: usize,
    clock: u64,
}

impl Focus {
    pub fn new(electrons: usize, sizes: Sizes) -> Self {
        Self { electrons, spread_at: smallvec![0; sizes.len()], sizes, electron: 0, clock: 0 }
    }

    /// Changes to other sizes, and returns the old ones. Every row must be current.
    pub fn regroup(&mut self, sizes: Sizes) -> Sizes {
        assert!(self.spread_at.iter().all(|&time| time == self.clock));
        self.spread_at = smallvec![self.clock; sizes.len()];
        std::mem::replace(&mut self.sizes, sizes)
    }

    fn range(&self, level: usize) -> Range<usize> {
        let size = self.sizes.get(level).copied().unwrap_or(self.electrons);
        let start = self.electron / size * size;
        start..self.electrons.min(start + size)
    }

    /// The electrons whose rows are current, and that may move.
    pub fn window(&self) -> Range<usize> {
        self.range(0)
    }

    /// The length of a whole window.
    pub fn window_length(&self) -> usize {
        self.sizes[0]
    }

    /// The time stamp for moves that are about to be made.
    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// Brings `target` into the window, or with `None` makes every row current, through `spread`.
    pub fn shift<E>(
        &mut self,
        target: Option<usize>,
        mut spread: impl FnMut(Spread) -> Result<(), E>,
    ) -> Result<(), E> {
        for level in 0..self.sizes.len() {
            let (inner, outer, since) = (self.range(level), self.range(level + 1), self.spread_at[level]);
            if target.is_some_and(|target| inner.contains(&target)) {
                break;
            }
            if since < self.clock && inner != outer {
                spread(Spread { inner, outer, since })?;
            }
            self.spread_at[level] = self.clock;
        }
        self.electron = target.unwrap_or(self.electron);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_takes_in_every_move_once() {
        let n = 23;
        let mut focus = Focus::new(n, smallvec![2, 6, 12]);
        // seen[row][electron] is the last move of that electron which the row has taken in.
        let (mut seen, mut moved_at) = (vec![vec![0; n]; n], vec![0; n]);
        for target in (0..n).chain((0..200).map(|i| i * i % n)).map(Some).chain([None]) {
            let done = focus.shift(target, |Spread { inner, outer, since }| {
                assert!(inner.clone().all(|row| seen[row] == moved_at));
                for row in outer.filter(|row| !inner.contains(row)) {
                    for source in inner.clone().filter(|&source| moved_at[source] > since) {
                        assert!(seen[row][source] < moved_at[source]);
                        seen[row][source] = moved_at[source];
                    }
                }
                Ok::<_, ()>(())
            });
            assert!(done.is_ok() && focus.window().all(|row| seen[row] == moved_at));
            if let Some(electron) = target {
                moved_at[electron] = focus.tick();
                focus.window().for_each(|row| seen[row][electron] = moved_at[electron]);
            }
        }
        assert!(seen.iter().all(|row| *row == moved_at));
    }
}
