//! How far each walker has come in a run of sweeps, and the energies that it has measured.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::{Bytes, Error, Result};

/// Threads share it, but only one at a time handles a walker.
pub(super) struct Progress {
    steps: usize,
    done: Vec<AtomicUsize>,
    /// The bits of the energies, as [step][walker].
    energies: Vec<AtomicU64>,
}

impl Progress {
    pub fn new(steps: usize, walkers: usize) -> Result<Self> {
        let (mut energies, len) = (Vec::new(), steps.saturating_mul(walkers));
        energies.try_reserve_exact(len).map_err(|_| {
            let size = Bytes::of::<f64>(&[steps, walkers]);
            Error::Memory(format!(
                "the energies of {steps} sweeps would take {size}; ask for fewer at a time"
            ))
        })?;
        energies.resize_with(len, AtomicU64::default);
        Ok(Self { steps, done: (0..walkers).map(|_| AtomicUsize::new(0)).collect(), energies })
    }

    pub fn done(&self, walker: usize) -> usize {
        self.done[walker].load(Relaxed)
    }

    pub fn has_finished(&self, walker: usize) -> bool {
        self.done(walker) == self.steps
    }

    pub fn is_complete(&self) -> bool {
        (0..self.done.len()).all(|walker| self.has_finished(walker))
    }

    pub fn advance(&self, walker: usize) {
        self.done[walker].store(self.done(walker) + 1, Relaxed);
    }

    /// Sets the energy of the walker's latest sweep.
    pub fn enter(&self, walker: usize, energy: f64) {
        self.energies[(self.done(walker) - 1) * self.done.len() + walker].store(energy.to_bits(), Relaxed);
    }

    pub fn into_energies(self) -> Vec<f64> {
        self.energies.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect()
    }
}
