//! The caller's arrays as operands: their checks, their blocks, and their way to the device and back.

use crate::device::dense::{Matrix, Owned, pieces};
use crate::error::require;
use crate::{Context, Device, Result, View};

pub(super) fn stack<'a>(name: &str, a: &'a View<'_, f64>) -> Result<Matrix<'a>> {
    let shape = a.shape();
    require!(
        matches!(shape.len(), 2 | 3),
        "{name} has shape {shape:?}, but must be (rows, Q) or (items, rows, Q)"
    );
    Ok(Matrix::of(a))
}

/// A stack in blocks of at `most` so many rows, in the order of its rows.
pub(super) fn blocks<'a>(all: Matrix<'a>, most: usize) -> Vec<Matrix<'a>> {
    let all = all.joined_rows().unwrap_or(all);
    // An empty stack may have any number of items.
    let items = pieces(if all.len() == 0 { 0 } else { all.items }, most / all.rows.max(1));
    items
        .flat_map(|items| pieces(all.rows, most).map(move |rows| all.items(items.clone()).rows(rows)))
        .collect()
}

/// Lets `work` write `out`, through a temporary if that is on another device.
pub(super) fn deliver(
    context: &mut Context,
    out: Matrix<'_>,
    work: impl FnOnce(&mut Context, Matrix<'_>) -> Result<()>,
) -> Result<()> {
    if out.device == context.device() {
        return work(context, out);
    }
    let near = context.temporary(out.shape())?;
    work(context, near.matrix())?;
    context.assign(out, near.matrix())
}

pub(super) fn require_reachable<const N: usize>(
    context: &Context,
    arrays: [(&str, &View<'_, f64>); N],
) -> Result<()> {
    let mut far = arrays.into_iter().filter(|(_, view)| view.device() != Device::Cpu);
    far.try_for_each(|(name, view)| view.require(name, context.device(), view.shape()))
}

/// A contiguous copy on the context's device, unless an entry is not finite.
pub(super) fn finite_copy(context: &mut Context, name: &str, a: Matrix<'_>) -> Result<Owned> {
    let copy = context.fetch(a)?;
    require_finite(context, [(name, copy.matrix())])?;
    Ok(copy)
}

/// The sums of the squares of named matrices on the context's device, unless one is not finite. It waits.
pub(super) fn require_finite<const N: usize>(
    context: &mut Context,
    matrices: [(&str, Matrix<'_>); N],
) -> Result<[f64; N]> {
    let sums = context.squares(matrices.map(|(_, matrix)| matrix))?;
    for ((name, _), sum) in matrices.into_iter().zip(sums) {
        require!(sum.is_finite(), "{name} holds NaN, infinity or numbers above 1e150");
    }
    Ok(sums)
}
