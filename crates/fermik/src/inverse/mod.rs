//! Batched inverse and log-determinant.
//!
//! Matrices are the last two axes of an array of shape `(..., n, n)`, with any strides. A determinant
//! is returned as `sign * exp(logabsdet)`, so it may lie far outside the range of `f64`.

mod cpu;
pub(crate) mod cuda;
mod determinants;
mod job;
mod limits;
mod listed;
mod staged;

pub use determinants::{Determinants, DeterminantsMut};
use job::{Job, Matrices};
pub use listed::{MatrixList, inverse_listed};
pub use staged::{inverse_staged, inverse_staged_in_place, slogdet_staged};

use crate::device::threads::Threads;
use crate::device::{Cost, runs};
use crate::error::require;
use crate::{Array, Context, Device, Result, Scalar, SimdLevel, Status, View, ViewMut};

/// How to invert.
#[derive(Clone, Copy, Debug)]
pub struct InverseOptions {
    /// Write the transpose of the inverse, without conjugation. Default: `false`.
    pub transpose: bool,
    /// Compute single precision in double, and round the result. Default: `true`.
    pub widen: bool,
    /// Wait for the result, and return an error if any matrix failed. Default: `true`.
    pub check: bool,
}

impl Default for InverseOptions {
    fn default() -> Self {
        Self { transpose: false, widen: true, check: true }
    }
}

impl InverseOptions {
    /// What a call for determinants alone does.
    fn of_slogdet(widen: bool) -> Self {
        Self { transpose: false, widen, check: false }
    }
}

/// The inverses `(..., n, n)` of the matrices `a`, of that shape and with any strides, and their determinants.
///
/// A matrix A with the inverse X is singular if `√(Σ |A_ij X_ji|²)` exceeds `1e-3 / ε`. A failed matrix gives NaN.
pub fn inverse<T: Scalar>(
    context: &mut Context,
    a: &View<'_, T>,
    options: InverseOptions,
) -> Result<(Array<T>, Determinants<T>)> {
    let mut determinants = Determinants::zeros(context, batch_shape(context.device(), a)?)?;
    let mut out = Array::zeros(context, a.shape())?;
    inverse_into(context, a, &mut out.view_mut(), &mut determinants.view_mut(), options)?;
    Ok((out, determinants))
}

/// [`inverse`] into the caller's arrays.
pub fn inverse_into<T: Scalar>(
    context: &mut Context,
    a: &View<'_, T>,
    out: &mut ViewMut<'_, T>,
    determinants: &mut DeterminantsMut<'_, T>,
    options: InverseOptions,
) -> Result<()> {
    // SAFETY: `out` is a mutable view.
    unsafe { run_strided(context, context.device(), a, Some(out), determinants, options) }
}

/// Replaces the matrices `a` by their inverses. A failed matrix is left as it was.
pub fn inverse_in_place<T: Scalar>(
    context: &mut Context,
    a: &mut ViewMut<'_, T>,
    determinants: &mut DeterminantsMut<'_, T>,
    options: InverseOptions,
) -> Result<()> {
    // SAFETY: `a` is a mutable view.
    unsafe { run_strided(context, context.device(), a, Some(a), determinants, options) }
}

/// The determinants of the matrices `a` `(..., n, n)`, at a third of the work of their inverses, or half on a
/// GPU. Only a matrix with a very small pivot is inverted, to tell whether it is singular.
///
/// It does not wait, and a failed matrix is no error: see [`Determinants`]. Single precision is
/// computed in double if `widen` is set.
pub fn slogdet<T: Scalar>(context: &mut Context, a: &View<'_, T>, widen: bool) -> Result<Determinants<T>> {
    let mut determinants = Determinants::zeros(context, batch_shape(context.device(), a)?)?;
    slogdet_into(context, a, &mut determinants.view_mut(), widen)?;
    Ok(determinants)
}

/// [`slogdet`] into the caller's arrays.
pub fn slogdet_into<T: Scalar>(
    context: &mut Context,
    a: &View<'_, T>,
    determinants: &mut DeterminantsMut<'_, T>,
    widen: bool,
) -> Result<()> {
    let options = InverseOptions::of_slogdet(widen);
    // SAFETY: there is no output.
    unsafe { run_strided(context, context.device(), a, None, determinants, options) }
}

/// Inverts one row-major host matrix in place, or only reads it without `invert`. Returns its sign and
/// `ln |det|`, or `None` if it failed.
///
/// # Safety
/// `matrix` must lead to `n` rows of `n` elements that nothing else uses.
pub(crate) unsafe fn solve_on_host<T: Scalar>(
    threads: &mut Threads,
    level: SimdLevel,
    matrix: *mut T,
    [n, row_stride]: [usize; 2],
    invert: bool,
) -> Result<Option<(T, f64)>> {
    let (mut sign, mut logabsdet, mut status) = (T::zero(), 0.0, 0);
    let (list, row_stride) = (std::ptr::null(), row_stride as isize);
    let input = Matrices { list, first: matrix, stride: 0, row_stride, column_stride: 1 };
    let job = Job {
        n,
        count: 1,
        input,
        output: invert.then_some(input),
        in_place: invert,
        widen: true,
        sign: &mut sign,
        logabsdet: &mut logabsdet,
        status: &mut status,
    };
    // SAFETY: the caller's promise.
    unsafe { cpu::run(threads, level, &job)? };
    Ok((status == Status::Good as i32).then_some((sign, logabsdet)))
}

/// Whether the host's work on matrices of order `n`, with so many `entries` in all, is worth watching.
fn is_long(context: &Context, entries: usize, n: usize) -> bool {
    const MULTIPLY_ADDS: usize = 1 << 20;
    entries.saturating_mul(n) > MULTIPLY_ADDS && context.queue.is_none()
}

pub(crate) fn batch_shape<'a, T: Scalar>(device: Device, a: &'a View<'_, T>) -> Result<&'a [usize]> {
    let shape = a.shape();
    a.require("the batch of matrices", device, shape)?;
    require!(
        matches!(shape, [.., rows, columns] if rows == columns),
        "the matrices have shape {shape:?}, but must be square: (..., n, n)"
    );
    Ok(&shape[..shape.len() - 2])
}

/// Runs a call whose arrays must be on `place`: the context's device, or the host.
///
/// # Safety
/// `out` must be a mutable view: either `a` itself, or apart from it.
unsafe fn run_strided<T: Scalar>(
    context: &mut Context,
    place: Device,
    a: &View<'_, T>,
    out: Option<&View<'_, T>>,
    determinants: &mut DeterminantsMut<'_, T>,
    options: InverseOptions,
) -> Result<()> {
    let batch = batch_shape(place, a)?;
    out.map_or(Ok(()), |out| out.require("out", place, a.shape()))?;
    determinants.require(place, batch)?;
    let (n, in_place) = (a.shape()[batch.len()], out.is_some_and(|out| std::ptr::eq(a, out)));
    let _stops = (!in_place && is_long(context, a.len(), n)).then(|| context.stoppable());
    for items in runs(batch, [a.strides(), out.unwrap_or(a).strides()]) {
        let locate = |view: &View<'_, T>, which: usize| Matrices {
            list: std::ptr::null(),
            first: view.as_ptr().cast_mut().wrapping_offset(items.offsets[which]),
            stride: items.strides[which],
            row_stride: view.strides()[batch.len()],
            column_stride: view.strides()[batch.len() + 1],
        };
        let (range, output) = (items.first..items.first + items.count, out.map(|out| locate(out, 1)));
        let job = determinants.job(n, range, locate(a, 0), output, in_place, options);
        // SAFETY: the job lies within the views, which were checked above.
        unsafe { run(context, place, &job)? };
    }
    determinants.finish(context, options)
}

/// # Safety
/// The job's pointers must be valid on `place`: the context's device, or the host.
unsafe fn run<T: Scalar>(context: &mut Context, place: Device, job: &Job<T>) -> Result<()> {
    let Job { n, count, .. } = *job;
    let _span = match job.output {
        Some(_) => context.span("inverse", || Cost::of::<T>(&[count, n, n, n], &[2, count, n, n])),
        None => context.span("slogdet", || Cost::of::<T>(&[count, n, n * n / 3], &[count, n, n])),
    };
    // SAFETY: the caller's promise.
    unsafe {
        match &mut context.queue {
            None => cpu::run(&mut context.threads, context.simd, job),
            Some(queue) if place == Device::Cpu => staged::run(&mut context.threads, queue, job),
            Some(queue) => cuda::run(queue, job),
        }
    }
}
