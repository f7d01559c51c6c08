//! The processes of one job. fermik sees only two collective operations, so it needs no MPI of its own.
//!
//! Before each operation the ranks exchange a short header. It tells whether one of them has failed, and whether
//! all have come to the same operation, so that an error ends every rank and none waits for ever.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::error::require;
use crate::{Element, Error, Result};

/// The most bytes in one message by default. MPI counts in 32 bits.
const CHUNK_BYTES: usize = 1 << 30;
/// A failure's message is cut to this length.
const MESSAGE_BYTES: usize = 1024;

/// A communicator. Every rank makes the same calls in the same order, from the thread that called fermik.
pub trait Collective: Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;
    /// The number of processes.
    fn size(&self) -> usize;
    /// Replaces each value by its sum over the ranks, with the same bits on all.
    fn sum(&self, values: &mut [f64]) -> Result<()>;
    /// Overwrites `bytes` with those of the rank `root`.
    fn broadcast(&self, bytes: &mut [u8], root: usize) -> Result<()>;
}

struct Shared {
    collective: Box<dyn Collective>,
    /// How many calls of [`Ranks::together`] are open.
    depth: AtomicUsize,
    /// What is ending the open calls. Every rank knows of it.
    failure: Mutex<Option<Failure>>,
}

impl Shared {
    fn failure(&self) -> MutexGuard<'_, Option<Failure>> {
        self.failure.lock().expect("nothing panics while it holds the lock")
    }
}

#[derive(Clone)]
enum Failure {
    /// The ranks have come to different steps.
    Mismatch,
    Rank(usize, String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Mismatch => Self::Argument(
                "the ranks are making different calls; each must make the same, with the same arguments"
                    .into(),
            ),
            Failure::Rank(rank, message) => Self::Rank { rank, message },
        }
    }
}

/// The ranks that work together. The default is this process alone.
///
/// A call that is given several ranks must be made by all of them, with the same arguments.
#[derive(Clone)]
pub struct Ranks {
    shared: Option<Arc<Shared>>,
    rank: usize,
    size: usize,
    chunk_bytes: usize,
    node_name: Option<Arc<str>>,
}

impl Default for Ranks {
    fn default() -> Self {
        Self { shared: None, rank: 0, size: 1, chunk_bytes: CHUNK_BYTES, node_name: None }
    }
}

impl std::fmt::Debug for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank, self.size)
    }
}

/// What the ranks are about to do.
#[derive(Clone, Copy)]
enum Step {
    Sum,
    Broadcast,
    Compare,
    Finish,
}

impl Ranks {
    /// The ranks of a communicator. One thread at a time may use them.
    pub fn new(collective: impl Collective + 'static) -> Result<Self> {
        let (rank, size) = (collective.rank(), collective.size());
        require!(rank < size, "the rank is {rank}, but there are {size}");
        let shared = Shared { collective: Box::new(collective), depth: 0.into(), failure: None.into() };
        Ok(Self { shared: (size > 1).then(|| Arc::new(shared)), rank, size, ..Self::default() })
    }

    /// Limits each message to `bytes`, instead of 1 GiB. All ranks must choose the same limit.
    pub fn with_chunk_limit(self, bytes: usize) -> Self {
        Self { chunk_bytes: bytes.clamp(size_of::<f64>(), CHUNK_BYTES), ..self }
    }

    /// Counts this rank to the node `name` instead of its machine. Ranks of different nodes share no
    /// memory, so a name for each socket gives each its own tables.
    pub fn with_node_name(self, name: &str) -> Self {
        Self { node_name: Some(name.into()), ..self }
    }

    pub(super) fn node_name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The part of `0..count` that falls to `rank` in an even division. It may be empty.
    pub fn share(&self, count: usize, rank: usize) -> Range<usize> {
        let edge = |rank: usize| (count as u128 * rank as u128).div_ceil(self.size as u128) as usize;
        edge(rank)..edge(rank + 1)
    }

    /// Runs `work` on every rank. If it fails on one, it fails on all: the others get [`Error::Rank`] with its
    /// message, at their next collective operation or at the end. Calls may nest, and a failure ends the outer
    /// ones too.
    pub fn together<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(shared) = &self.shared else { return work() };
        let depth = shared.depth.fetch_add(1, Relaxed) as u64;
        let outcome = match work() {
            Ok(value) => self.meet(shared, Step::Finish, depth, None).map(|()| value),
            Err(error) => {
                let _ = self.meet(shared, Step::Finish, depth, Some(&error));
                Err(error)
            }
        };
        if shared.depth.fetch_sub(1, Relaxed) == 1 {
            *shared.failure() = None;
        }
        outcome
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum(&self, values: &mut [f64]) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        self.meet(shared, Step::Sum, values.len() as u64, None)?;
        values
            .chunks_mut(self.chunk_bytes / size_of::<f64>())
            .try_for_each(|chunk| shared.collective.sum(chunk))
    }

    /// Overwrites `values` with those of the rank `root`.
    pub fn broadcast<T: Element>(&self, values: &mut [T], root: usize) -> Result<()> {
        require!(root < self.size, "the root is rank {root}, but there are {}", self.size);
        let (Some(shared), bytes) = (&self.shared, bytemuck::cast_slice_mut::<T, u8>(values)) else {
            return Ok(());
        };
        self.meet(shared, Step::Broadcast, (bytes.len() * self.size + root) as u64, None)?;
        bytes.chunks_mut(self.chunk_bytes).try_for_each(|chunk| shared.collective.broadcast(chunk, root))
    }

    /// The `bytes` of the rank `root`, whose number the others need not know.
    pub fn bytes_from(&self, mut bytes: Vec<u8>, root: usize) -> Result<Vec<u8>> {
        let mut len = [bytes.len()];
        self.broadcast(&mut len, root)?;
        bytes.resize(len[0], 0);
        self.broadcast(&mut bytes, root).map(|()| bytes)
    }

    /// The `own` values of every rank, equally many from each, one rank after another.
    pub fn gather(&self, own: &[f64]) -> Result<Vec<f64>> {
        let mut all = vec![0.0; own.len() * self.size];
        all[self.rank * own.len()..][..own.len()].copy_from_slice(own);
        self.sum(&mut all).map(|()| all)
    }

    /// Fails unless every rank has the same `values`, which the message calls `what`.
    pub fn require_same<T: Element>(&self, what: &str, values: &[T]) -> Result<()> {
        let Some(shared) = &self.shared else { return Ok(()) };
        let digest = crc32fast::hash(bytemuck::cast_slice(values));
        self.meet(shared, Step::Compare, digest.into(), None).map_err(|error| match error {
            Error::Argument(_) => Error::Argument(format!("the ranks differ in {what}")),
            other => other,
        })
    }

    /// Exchanges the header of a step with this `detail`, or of a `failure`.
    fn meet(&self, shared: &Shared, step: Step, detail: u64, failure: Option<&Error>) -> Result<()> {
        let known = shared.failure().clone();
        let found =
            if known.is_some() { known } else { self.compare_headers(shared, step, detail, failure)? };
        let Some(found) = found else { return Ok(()) };
        *shared.failure() = (shared.depth.load(Relaxed) > 0).then(|| found.clone());
        Err(found.into())
    }

    fn compare_headers(
        &self,
        shared: &Shared,
        step: Step,
        detail: u64,
        failure: Option<&Error>,
    ) -> Result<Option<Failure>> {
        // Numbers are equal on all ranks exactly if their variance is zero. In 12 bits, the sums are exact.
        const BITS: usize = 12;
        const DIGITS: usize = 5;
        // Ranks with different chunk limits would not match in their messages.
        let code = (detail ^ (self.chunk_bytes as u64) << 27) << 2 | step as u64;
        let digits: [f64; DIGITS] =
            std::array::from_fn(|digit| (code >> (BITS * digit) & ((1 << BITS) - 1)) as f64);
        let mut header = [[f64::from(failure.is_some()); DIGITS], digits, digits.map(|digit| digit * digit)];
        shared.collective.sum(header.as_flattened_mut())?;
        let [failures, sums, squares] = header;
        if failures[0] == 0.0 {
            let is_same = |digit: usize| sums[digit] * sums[digit] == self.size as f64 * squares[digit];
            return Ok((!(0..DIGITS).all(is_same)).then_some(Failure::Mismatch));
        }
        let mut failed = vec![0.0; self.size];
        failed[self.rank] = f64::from(failure.is_some());
        shared.collective.sum(&mut failed)?;
        let rank = failed.iter().position(|&flag| flag > 0.0).unwrap_or(0);
        let mut text = failure.map(Error::to_string).unwrap_or_default().into_bytes();
        text.resize(MESSAGE_BYTES, 0);
        shared.collective.broadcast(&mut text, rank)?;
        Ok(Some(Failure::Rank(rank, String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned())))
    }
}
