//! Inverses of matrices that lie at separate addresses.

use super::job::Matrices;
use super::{DeterminantsMut, InverseOptions, is_long, run};
use crate::error::require;
use crate::{Context, Device, Result, Scalar, View};

/// Row-major matrices at separate addresses.
pub struct MatrixList<'a> {
    /// The address of each matrix: a contiguous list on the same device as the matrices.
    pub addresses: View<'a, usize>,
    /// The step from one row to the next, in elements.
    pub row_stride: usize,
}

/// [`inverse_into`](super::inverse_into) for matrices of order `n` at separate addresses, or in place without `out`.
///
/// # Safety
/// Each address must lead to `n` rows of `n` aligned elements on the context's device. Matrices that
/// are written must overlap no other.
pub unsafe fn inverse_listed<T: Scalar>(
    context: &mut Context,
    n: usize,
    a: &MatrixList<'_>,
    out: Option<&MatrixList<'_>>,
    determinants: &mut DeterminantsMut<'_, T>,
    options: InverseOptions,
) -> Result<()> {
    let (device, batch) = (context.device(), a.addresses.shape());
    let input = a.locate(n, device, batch)?;
    let output = out.unwrap_or(a).locate(n, device, batch)?;
    determinants.require(device, batch)?;
    let entries = a.addresses.len().saturating_mul(n * n);
    let _stops = (out.is_some() && is_long(context, entries, n)).then(|| context.stoppable());
    let job = determinants.job(n, 0..a.addresses.len(), input, Some(output), out.is_none(), options);
    // SAFETY: the caller's promise.
    unsafe { run(context, device, &job)? };
    determinants.finish(context, options)
}

impl MatrixList<'_> {
    fn locate<T>(&self, n: usize, device: Device, batch: &[usize]) -> Result<Matrices<T>> {
        self.addresses.require_contiguous("the list of matrices", device, batch)?;
        require!(self.row_stride >= n, "the row stride {} is less than the order {n}", self.row_stride);
        let (list, row_stride) = (self.addresses.as_ptr().cast(), self.row_stride as isize);
        Ok(Matrices { list, first: std::ptr::null_mut(), stride: 0, row_stride, column_stride: 1 })
    }
}
