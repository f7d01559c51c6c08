//! Inverses and determinants on the CPU: deals the batch to threads and kernels.

mod blocked;
mod determinant;
mod evening;
mod group;
mod item;
mod lanes;
mod limits;
mod order_two;
mod pack;
mod panel;
mod rounds;
mod scaling;
mod single;
mod update;
mod work;

use std::any::Any;
use std::ops::Range;
use std::sync::OnceLock;

use blocked::Blocked;
use group::Group;
use item::Item;
use limits::Limits;
use work::Work;

use super::job::Job;
use crate::device::Scratch;
use crate::device::threads::Threads;
use crate::{Complex32, Complex64, Result, Scalar, SimdLevel, Status};

/// The least work for a task, in multiply-adds. Waking a thread costs about as much.
const TASK_WORK: usize = 1 << 21;
/// What a matrix costs besides its n³ multiply-adds, as an addition to n.
const OVERHEAD_ORDER: usize = 12;
/// Sharing a matrix keeps about one thread busy for each so many columns.
const COLUMNS_PER_THREAD: usize = 192;

/// # Safety
/// The job's pointers must be valid on the host.
pub(super) unsafe fn run<T: Scalar>(threads: &mut Threads, level: SimdLevel, job: &Job<T>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { run_any(threads, level, job) }
}

/// Not generic, so that the kernels are compiled once, and not again in every crate that calls them.
#[inline(never)]
unsafe fn run_any(threads: &mut Threads, level: SimdLevel, job: &dyn Any) -> Result<()> {
    // SAFETY: the promise of `run`.
    let result = unsafe {
        None.or_else(|| run_if::<f64>(threads, level, job))
            .or_else(|| run_if::<Complex64>(threads, level, job))
            .or_else(|| run_if::<f32>(threads, level, job))
            .or_else(|| run_if::<Complex32>(threads, level, job))
    };
    result.expect("there are four scalar types")
}

unsafe fn run_if<T: Scalar>(threads: &mut Threads, level: SimdLevel, job: &dyn Any) -> Option<Result<()>> {
    let job = job.downcast_ref::<Job<T>>()?;
    let run = if job.widen { run_as::<T, T::Wide> } else { run_as::<T, T> };
    // SAFETY: the promise of `run`.
    Some(unsafe { run(threads, level, job) })
}

/// Runs a job in the arithmetic of `W`.
unsafe fn run_as<T: Scalar, W: Scalar>(threads: &mut Threads, level: SimdLevel, job: &Job<T>) -> Result<()> {
    if job.n == 0 {
        // SAFETY: the promise of `run`.
        (0..job.count).for_each(|index| unsafe { Item::new(job, index) }.report(Status::Good, T::one(), 0.0));
        return Ok(());
    }
    // The matrices of an incomplete last round are shared, if that keeps more threads busy.
    let last_round = job.count % threads.count();
    let shared = if last_round < job.n / COLUMNS_PER_THREAD { last_round } else { 0 };
    let dealt = job.count - shared;
    let chunk = (TASK_WORK / (job.n + OVERHEAD_ORDER).saturating_pow(3)).max(1).next_power_of_two();
    let chunks = (0..dealt).step_by(chunk).map(|first| first..dealt.min(first + chunk));
    // SAFETY: the promise of `run`; the ranges are disjoint.
    unsafe {
        threads.for_each(chunks, |items, scratch| run_alone::<T, W>(level, job, items, scratch))?;
        if shared > 0 { run_shared::<T, W>(threads, level, job, dealt..job.count) } else { Ok(()) }
    }
}

/// Solves `items` on the calling thread.
unsafe fn run_alone<T: Scalar, W: Scalar>(
    level: SimdLevel,
    job: &Job<T>,
    items: Range<usize>,
    scratch: &mut Scratch,
) -> Result<()> {
    let (limits, lanes) = (Limits::new::<T, W>(job.n), Group::<W>::lanes(level, job.n));
    let (work, memory) = Work::<W>::new(job.n, lanes.map_or(0, |_| Group::<W>::bytes(job.n)), scratch)?;
    let mut blocked = Blocked { level, work, team: None };
    let mut first = items.start;
    // SAFETY: the promise of `run`, and the memory is laid out for the job's order.
    unsafe {
        let mut solve = |index| single::solve(Item::new(job, index), &mut blocked, &limits);
        if job.n == 2 && job.output.is_none() {
            return order_two::solve(level, job, items, &limits).try_for_each(solve);
        }
        if let Some(lanes) = lanes {
            let (group, strict) = (Group::<W>::new(job.n, lanes, memory), limits.stricter());
            while group.pays_for(items.end - first) {
                let members = first..items.end.min(first + lanes);
                let doubtful = group.solve(level, job, members.clone(), &strict);
                members
                    .clone()
                    .filter(|index| doubtful >> (index - first) & 1 == 1)
                    .try_for_each(&mut solve)?;
                first = members.end;
            }
        }
        (first..items.end).try_for_each(solve)
    }
}

/// Solves `items` one after another, each on all threads.
unsafe fn run_shared<T: Scalar, W: Scalar>(
    threads: &mut Threads,
    level: SimdLevel,
    job: &Job<T>,
    mut items: Range<usize>,
) -> Result<()> {
    // The matrix lives in the caller's scratch memory, which the team's tasks leave alone.
    let work = OnceLock::new();
    threads.for_each(0..1, |_, scratch| {
        let (own, _) = Work::<W>::new(job.n, 0, scratch)?;
        work.get_or_init(|| own);
        Ok(())
    })?;
    let limits = Limits::new::<T, W>(job.n);
    let mut blocked = Blocked { level, work: *work.wait(), team: Some(threads) };
    // SAFETY: the promise of `run`.
    items.try_for_each(|index| unsafe { single::solve(Item::new(job, index), &mut blocked, &limits) })
}
