//! The weighted Gram matrix `Σ aᵀ diag(weights) a`.

use super::operands::{blocks, require_finite, require_reachable, stack};
use super::store::block_rows;
use crate::device::dense::{Join, Matrix, NARROW_GRAM, pieces};
use crate::{Array, Context, Device, Result, View, ViewMut};

/// Up to so many columns, or multiply-adds, sorting the weights by sign costs more than the half of a Gram
/// matrix that it saves: on the CPU and on a GPU.
const UNSORTED_COLUMNS: [usize; 2] = [48, NARROW_GRAM];
const UNSORTED_WORK: [f64; 2] = [0.0, 5e9];

/// `Σ aᵀ diag(weights) a`; see [`weighted_gram_into`].
pub fn weighted_gram(
    context: &mut Context,
    a: &View<'_, f64>,
    weights: &View<'_, f64>,
) -> Result<Array<f64>> {
    let mut out = Array::zeros(context, &[stack("a", a)?.columns; 2])?;
    weighted_gram_into(context, a, weights, &mut out.view_mut())?;
    Ok(out)
}

/// `out[P, P'] = Σ weights[..] a[.., P] a[.., P']`, at half the work of a product.
///
/// `a` has shape `(rows, Q)` or `(items, rows, Q)` with any strides, and the `weights`, of either sign, have
/// its shape without the last axis.
pub fn weighted_gram_into(
    context: &mut Context,
    a: &View<'_, f64>,
    weights: &View<'_, f64>,
    out: &mut ViewMut<'_, f64>,
) -> Result<()> {
    require_reachable(context, [("a", a), ("weights", weights), ("out", out)])?;
    let all = stack("a", a)?;
    weights.require("weights", weights.device(), &a.shape()[..a.shape().len() - 1])?;
    out.require("out", out.device(), &[all.columns; 2])?;
    let (weights, on_gpu) =
        (context.fetch(Matrix::of(weights))?, usize::from(context.device() != Device::Cpu));
    let weights = weights.leading([1, all.items * all.rows, 1]);
    let is_sorted = all.columns > UNSORTED_COLUMNS[on_gpu]
        && all.len() as f64 * all.columns as f64 > UNSORTED_WORK[on_gpu];
    let (most, groups) = grouping(context.device(), all);
    let blocks: Vec<_> = blocks(all, most)
        .into_iter()
        .scan(0, |done, block| {
            let first = std::mem::replace(done, *done + block.items * block.rows);
            Some((block, weights.rows(first..*done)))
        })
        .collect();
    let sums = context.temporary([groups, all.columns, all.columns])?;
    let (sums, sum) = (sums.matrix(), sums.matrix().item(0));
    context.side_by_side([groups, most * all.columns], |context, group| {
        context.fill(sums.item(group), 0.0)?;
        blocks.iter().skip(group).step_by(groups).try_for_each(|&(block, weights)| {
            let mut copy = None;
            let block = match block.joined_rows().filter(|block| block.device == context.device()) {
                Some(joined) => joined,
                None => copy.insert(context.fetch(block)?).matrix().reshaped([1, weights.rows, all.columns]),
            };
            if is_sorted {
                let weights = context.download(weights)?;
                add_weighted_gram(context, sums.item(group), block, &weights)
            } else {
                add_weighted_product(context, sums.item(group), block, weights)
            }
        })
    })?;
    (1..groups).try_for_each(|group| context.combine(sum, 1.0, sums.item(group), 1.0))?;
    context.mirror(sum)?;
    require_finite(context, [("weights", weights), ("a, or the result,", sum.diagonal())])?;
    context.assign(Matrix::of_mut(out), sum)
}

/// The most rows in a block, and the number of sums that the blocks are dealt to. A narrow result has too few
/// tiles for the CPU's threads, so these take a sum each.
fn grouping(device: Device, all: Matrix<'_>) -> (usize, usize) {
    const NARROW: usize = 768;
    const LEAST_ROWS: usize = 1024;
    const LEAST_ENTRIES: usize = 1 << 17;
    const MOST_GROUPS: usize = 32;
    let (rows, most) = (all.items * all.rows, block_rows(device, all.columns));
    if device != Device::Cpu || all.columns > NARROW {
        return (most, 1);
    }
    let groups = (rows / LEAST_ROWS).min(all.len() / LEAST_ENTRIES).clamp(1, MOST_GROUPS);
    (rows.div_ceil(groups * rows.div_ceil(groups * most).max(1)), groups)
}

/// Adds all of `aᵀ diag(weights) a` to `out`.
fn add_weighted_product(
    context: &mut Context,
    out: Matrix<'_>,
    a: Matrix<'_>,
    weights: Matrix<'_>,
) -> Result<()> {
    const CPU_ROWS: usize = 256;
    let most = if context.device() == Device::Cpu { CPU_ROWS.min(a.rows) } else { a.rows };
    let room = context.temporary([1, most, a.columns])?;
    pieces(a.rows, most).try_for_each(|rows| {
        let (a, scaled) = (a.rows(rows.clone()), room.leading([1, rows.len(), a.columns]).in_order_of(a));
        context.entrywise(scaled, a, Join::Product, weights.rows(rows), 0.0)?;
        context.add_product(out, 1.0, a.t(), scaled)
    })
}

/// Adds `aᵀ diag(weights) a` to the lower triangle of `out`: one symmetric update for each sign.
pub(super) fn add_weighted_gram(
    context: &mut Context,
    out: Matrix<'_>,
    a: Matrix<'_>,
    weights: &[f64],
) -> Result<()> {
    // Products are quicker on rows that start on cache lines.
    const ALIGNMENT: usize = 8;
    // The CPU scales what stays in its caches. A GPU scales the next part during the product.
    const PART_ROWS: [usize; 2] = [512, 10_000];
    let on_gpu = context.device() != Device::Cpu;
    let (most, slots) = (PART_ROWS[usize::from(on_gpu)].min(a.rows), 1 + usize::from(on_gpu));
    let [height, width] = [most, a.columns].map(|len| len.next_multiple_of(ALIGNMENT));
    let room = context.temporary([slots, height, width])?;
    let room = if a.has_dense_rows() { room.matrix() } else { room.leading([slots, width, height]).t() };
    let mut turn = 0;
    context.mark_for_side()?;
    for (sign, negative) in [(1.0, false), (-1.0, true)] {
        let rows: Vec<_> = (0..a.rows).filter(|&row| (weights[row] < 0.0) == negative).collect();
        for part in pieces(rows.len(), most) {
            let (rows, scaled) =
                (&rows[part.clone()], room.item(turn % slots).rows(0..part.len()).columns(0..a.columns));
            let roots: Vec<_> = rows.iter().map(|&row| weights[row].abs().sqrt()).collect();
            context.on_side(|context| context.gather(scaled, a, rows, Some(&roots)))?;
            context.mark_for_side()?;
            context.add_gram(out, sign, scaled)?;
            turn += 1;
        }
    }
    Ok(())
}
