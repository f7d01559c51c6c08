//! Gauss-Jordan elimination on the CPU.

use num_traits::{One, Zero};

use super::job::Job;
use crate::device::threads::Threads;
use crate::{Complex64, Result, Scalar, SimdLevel, Status};

/// # Safety
/// The job's pointers must be valid on the host.
pub(super) unsafe fn run<T: Scalar>(threads: &mut Threads, _: SimdLevel, job: &Job<T>) -> Result<()> {
    let n = job.n;
    threads.for_each(0..job.count, |item, scratch| {
        let work = scratch.slice::<T::Wide>(2 * n * n)?;
        let at = |m: super::Matrices<T>, i: usize, j: usize| {
            // SAFETY: the indices lie within the job.
            unsafe { m.start(item).offset(i as isize * m.row_stride + j as isize * m.column_stride) }
        };
        for (i, row) in work.chunks_mut(2 * n.max(1)).enumerate() {
            for j in 0..n {
                // SAFETY: the caller's promise.
                row[j] = unsafe { *at(job.input, i, j) }.cast();
                row[n + j] = if i == j { One::one() } else { Zero::zero() };
            }
        }
        let (mut sign, mut logabsdet) = (Complex64::one(), 0.0);
        let size = |x: T::Wide| x.cast::<Complex64>().norm();
        for k in 0..n {
            let best =
                (k..n).max_by(|&a, &b| size(work[a * 2 * n + k]).total_cmp(&size(work[b * 2 * n + k])));
            let best = best.unwrap_or(k);
            (0..2 * n).for_each(|j| work.swap(k * 2 * n + j, best * 2 * n + j));
            let pivot = work[k * 2 * n + k];
            sign *= pivot.cast::<Complex64>() / size(pivot) * if best == k { 1.0 } else { -1.0 };
            logabsdet += size(pivot).ln();
            let row: Vec<_> = work[k * 2 * n..][..2 * n].iter().map(|&x| x / pivot).collect();
            for (i, other) in work.chunks_mut(2 * n).enumerate() {
                let factor = other[k];
                other.iter_mut().zip(&row).for_each(|(x, &p)| *x = if i == k { p } else { *x - factor * p });
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            *job.sign.add(item) = sign.cast();
            *job.logabsdet.add(item) = logabsdet;
            *job.status.add(item) =
                if logabsdet.is_finite() { Status::Good } else { Status::Singular } as i32;
            if let Some(output) = job.output {
                (0..n * n).for_each(|e| *at(output, e / n, e % n) = work[e / n * 2 * n + n + e % n].cast());
            }
        }
        Ok(())
    })
}
