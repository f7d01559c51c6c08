//! Inverses on a GPU.

use super::job::Job;
use crate::device::cuda::{Program, Queue};
use crate::{Error, GpuInfo, Result, Scalar};

/// # Safety
/// The job's pointers must be valid on the queue's GPU.
pub(super) unsafe fn run<T: Scalar>(_: &mut Queue, _: &Job<T>) -> Result<()> {
    Err(Error::Device("the inverse has no GPU kernel".into()))
}

/// Programs that between them reach all of this family's device code.
pub(crate) fn sample_programs(_: &GpuInfo) -> Vec<Program> {
    Vec::new()
}
