//! Keeps the owners of GPU memory alive until the work that uses it has run.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fermik::Event;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::exception;
use crate::package::imported;

/// A loop that runs ahead of the GPU would hold all its temporaries at once. So a call waits for
/// the oldest when both limits are passed, which leaves the GPU enough to do.
const MAX_CALLS: usize = 4;
const MAX_BYTES: usize = 1 << 30;

/// The arrays that one call uses.
#[derive(Default)]
pub struct Loan {
    pub owners: Vec<Py<PyAny>>,
    pub bytes: usize,
}

struct Pending {
    loans: VecDeque<(Event, Loan)>,
    bytes: usize,
    /// Whether a thread polls, so that the last loans end without a further call.
    watched: bool,
}

/// Dropping an owner can run Python code, so none is dropped under this lock.
fn pending() -> MutexGuard<'static, Pending> {
    static PENDING: Mutex<Pending> = Mutex::new(Pending { loans: VecDeque::new(), bytes: 0, watched: false });
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take_oldest(condition: impl Fn(&Pending, &Event) -> bool) -> Option<(Event, Loan)> {
    let mut pending = pending();
    let (event, loan) = pending.loans.front()?;
    let bytes = condition(&pending, event).then_some(loan.bytes)?;
    pending.bytes -= bytes;
    pending.loans.pop_front()
}

fn drop_finished() {
    // A GPU that has failed runs nothing more.
    while take_oldest(|_, event| event.has_passed().unwrap_or(true)).is_some() {}
}

/// Holds `loan` until `event` has passed.
pub fn hold(py: Python<'_>, event: Event, loan: Loan) -> PyResult<()> {
    let watched = {
        let mut pending = pending();
        pending.bytes += loan.bytes;
        pending.loans.push_back((event, loan));
        std::mem::replace(&mut pending.watched, true)
    };
    if !watched && let Err(error) = imported!(py, "fermik._cuda", "watch_pending")?.call0() {
        pending().watched = false;
        // No thread can start during shutdown, which is no reason to fail.
        if !error.is_instance_of::<PyRuntimeError>(py) {
            return Err(error);
        }
    }
    drop_finished();
    while let Some((event, _loan)) =
        take_oldest(|all, _| all.loans.len() > MAX_CALLS && all.bytes > MAX_BYTES)
    {
        py.detach(|| event.wait()).map_err(exception)?;
    }
    Ok(())
}

/// Lets go of the arrays that the GPU has finished with. If it returns False, none is left, and
/// the caller must stop polling.
#[pyfunction]
pub fn release_finished() -> bool {
    drop_finished();
    let mut pending = pending();
    pending.watched = !pending.loans.is_empty();
    pending.watched
}
