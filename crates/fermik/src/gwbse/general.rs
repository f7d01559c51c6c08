//! Products with matrices on either side, for arrays of any layout.

use super::operands::{blocks, deliver, require_finite, require_reachable, stack};
use super::store::block_rows;
use crate::device::dense::{Matrix, Near, pieces};
use crate::error::require;
use crate::{Array, Bytes, Context, Device, Result, View, ViewMut};

/// A thread of the CPU transforms about so many entries at a time, which stay in its caches.
const CACHED_ENTRIES: usize = 1 << 17;
/// If the slices are the fastest axis, so many share a cache line.
const LEAST_CPU_SLICES: usize = 8;

/// `left · slices[P] · right` for every P; see [`transform_into`].
pub fn transform(
    context: &mut Context,
    left: &View<'_, f64>,
    slices: &View<'_, f64>,
    right: &View<'_, f64>,
) -> Result<Array<f64>> {
    let mut out = Array::zeros(context, &transformed_shape(left, slices, right)?)?;
    transform_into(context, left, slices, right, &mut out.view_mut())?;
    Ok(out)
}

/// `out[P] = left · slices[P] · right`, for shapes `(l, N)`, `(Q, N, N')`, `(N', r)` and `(Q, l, r)`.
///
/// `slices` may also be packed lower triangles, `(Q, N (N + 1) / 2)`. Every array may have any strides,
/// so VOTCA's `[l][P][r]` is a transposed `out`. Arrays on the host pass through a GPU in blocks.
pub fn transform_into(
    context: &mut Context,
    left: &View<'_, f64>,
    slices: &View<'_, f64>,
    right: &View<'_, f64>,
    out: &mut ViewMut<'_, f64>,
) -> Result<()> {
    let shape = transformed_shape(left, slices, right)?;
    require_reachable(context, [("left", left), ("slices", slices), ("right", right), ("out", out)])?;
    out.require("out", out.device(), &shape)?;
    if out.is_empty() {
        return Ok(());
    }
    let (left, right) = (context.near(Matrix::of(left))?, context.near(Matrix::of(right))?);
    let (left, right, out) = (left.matrix(), right.matrix(), Matrix::of_mut(out));
    let (rows, columns, is_packed) = (left.columns, right.rows, slices.shape().len() == 2);
    let unpacked = if is_packed { unpacking(rows)? } else { Vec::new() };
    let slices = Matrix::of(slices).permuted(if is_packed { [1, 2, 0] } else { [0, 1, 2] });
    // Contract the side first that leaves less work.
    let right_first =
        rows * right.columns * (columns + left.rows) <= left.rows * columns * (rows + right.columns);
    let largest = rows.max(left.rows) * columns.max(right.columns);
    let mut most = block_rows(context.device(), 4 * largest);
    if context.device() == Device::Cpu {
        most = most.min((CACHED_ENTRIES / largest.max(1)).max(LEAST_CPU_SLICES));
    }
    let parts: Vec<_> = pieces(out.items, most).collect();
    let transform_part = |context: &mut Context, index: usize| {
        let block = &parts[index];
        let (count, mut given) = (block.len(), context.near(slices.items(block.clone()))?);
        require_finite(context, [("left", left), ("right", right), ("slices", given.matrix())])?;
        if is_packed {
            let (packed, whole) =
                (given.matrix().permuted([2, 1, 0]), context.temporary([count, rows, rows])?);
            context.gather(whole.matrix().reshaped([1, count, rows * rows]).t(), packed, &unpacked, None)?;
            given = Near::Copied(whole);
        }
        let given = given.matrix();
        let half = context.temporary(match right_first {
            true => [count, rows, right.columns],
            false => [count, left.rows, columns],
        })?;
        let half = half.matrix().in_order_of(given);
        let (first, second) =
            if right_first { ([given, right], [left, half]) } else { ([left, given], [half, right]) };
        context.multiply(half, first[0], first[1])?;
        deliver(context, out.items(block.clone()), |context, out| context.multiply(out, second[0], second[1]))
    };
    context.in_rounds([parts.len(), 2 * most * largest], transform_part, |context, round| {
        context.report("transform", round.end as f64 / parts.len() as f64)
    })
}

fn transformed_shape(
    left: &View<'_, f64>,
    slices: &View<'_, f64>,
    right: &View<'_, f64>,
) -> Result<[usize; 3]> {
    let shapes = (left.shape(), slices.shape(), right.shape());
    let fitting = match shapes {
        (&[l, n], &[count, rows, columns], &[m, r]) if (rows, columns) == (n, m) => Some([count, l, r]),
        (&[l, n], &[count, packed], &[m, r]) if n == m && packed == n * (n + 1) / 2 => Some([count, l, r]),
        _ => None,
    };
    require!(
        fitting.is_some(),
        "left, slices and right have the shapes {shapes:?}, but must be (l, N), (Q, N, M) or packed (Q, N(N+1)/2), and (M, r)"
    );
    Ok(fitting.unwrap_or_default())
}

/// `a[.., :] = a[.., :] · right` in place, for `a` of shape `(rows, Q)` or `(items, rows, Q)` with any
/// strides, and `right` of shape `(Q, Q)`. An upper triangular `right` takes half the work.
pub fn multiply_right(context: &mut Context, a: &mut ViewMut<'_, f64>, right: &View<'_, f64>) -> Result<()> {
    require_reachable(context, [("a", a), ("right", right)])?;
    let a = stack("a", a)?;
    right.require("the rotation", right.device(), &[a.columns; 2])?;
    let right = context.near(Matrix::of(right))?;
    let rotation = Rotation::new(context, right)?;
    let ordered = a.in_memory_order();
    for block in blocks(ordered, block_rows(context.device(), ordered.columns)) {
        let block = context.near(block)?;
        require_finite(context, [("a", block.matrix())])?;
    }
    let _whole = context.unbroken();
    let most = cached_rows(context, a.columns);
    let blocks = blocks(a, most);
    context.side_by_side([blocks.len(), most * a.columns], |context, index| {
        rotation.apply(context, blocks[index], blocks[index])
    })
}

/// The rows of a block that is copied and then multiplied. A narrow one stays in the CPU's caches meanwhile.
fn cached_rows(context: &Context, columns: usize) -> usize {
    const LEAST_ROWS: usize = 1024;
    let most = block_rows(context.device(), columns);
    match context.device() {
        Device::Cpu => most.min((CACHED_ENTRIES / 4 / columns.max(1)).max(LEAST_ROWS)),
        Device::Cuda(_) => most,
    }
}

/// A square matrix on the context's device that is known to be finite.
pub(super) struct Rotation<'a> {
    matrix: Near<'a>,
    is_upper: bool,
}

impl<'a> Rotation<'a> {
    pub fn new(context: &mut Context, matrix: Near<'a>) -> Result<Self> {
        let (right, order) = (matrix.matrix(), matrix.matrix().rows);
        let below = right.rows(order.min(1)..order).columns(0..order.min(1));
        // The first column tells a full matrix, which then need not come to the host.
        let [_, first_column] = require_finite(context, [("the rotation", right), ("the rotation", below)])?;
        let is_upper = first_column == 0.0 && {
            let entries = context.download(right)?;
            (0..order).all(|row| entries[row * order..][..row].iter().all(|&entry| entry == 0.0))
        };
        Ok(Self { matrix, is_upper })
    }

    /// `out = a · matrix`. They may be the same, and on the host.
    pub fn apply(&self, context: &mut Context, out: Matrix<'_>, a: Matrix<'_>) -> Result<()> {
        let copy = context.copy_near(a)?;
        deliver(context, out, |context, out| match self.is_upper {
            true => context.multiply_upper(out, copy.matrix(), self.matrix.matrix()),
            false => context.multiply(out, copy.matrix(), self.matrix.matrix()),
        })
    }
}

/// For each entry of a symmetric matrix, its place in the packed lower triangle.
pub(super) fn unpacking(order: usize) -> Result<Vec<usize>> {
    Bytes::of::<usize>(&[order, order])
        .require_on_host(format_args!("unpacking a matrix of order {order}"))?;
    let place = |row: usize, column: usize| row.max(column) * (row.max(column) + 1) / 2 + row.min(column);
    Ok((0..order * order).map(|entry| place(entry / order, entry % order)).collect())
}
