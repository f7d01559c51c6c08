//! Dense algebra on the host: faer's sequential kernels on tiles that the threads share.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::{matmul::matmul, triangular_solve::solve_lower_triangular_in_place};
use faer::{Accum, MatMut, Par};

use super::{Entries, Join, Matrix, Product, pieces};
use crate::device::simd::with_simd;
use crate::device::threads::Threads;
use crate::{Result, SimdLevel};

/// The least multiply-adds for a task, and the least entries for one that only moves them.
const TASK_WORK: usize = 1 << 21;
const TASK_ENTRIES: usize = 1 << 16;
/// A call can stop only between tasks, so each is at most a fraction of a second.
const MOST_TASK_WORK: usize = 1 << 34;
/// Tiles are no narrower. Above it, faer's rounding does not depend on a tile's shape.
const LEAST_TILE: usize = 96;
/// Tasks a thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 3;
/// The side of the squares in which a transposing copy works.
const SQUARE: usize = 16;

/// The first item.
fn faer(matrix: Matrix<'_>) -> MatMut<'_, f64> {
    let [_, row, column] = matrix.strides;
    // SAFETY: the matrix is valid on the host, and only one that overlaps nothing is written.
    unsafe { MatMut::from_raw_parts_mut(matrix.pointer, matrix.rows, matrix.columns, row, column) }
}

/// The work that one task should have, out of a `total`.
fn share(threads: &Threads, total: usize) -> usize {
    if threads.count() == 1 {
        MOST_TASK_WORK
    } else {
        (total / (TASKS_PER_THREAD * threads.count())).clamp(TASK_WORK, MOST_TASK_WORK)
    }
}

pub(super) fn multiply(threads: &mut Threads, products: &[Product<'_>]) -> Result<()> {
    let work = |product: &Product<'_>| product.out.len() * product.a.columns.max(1);
    let share = share(threads, products.iter().map(work).sum());
    let mut tasks = Vec::new();
    for product in products.iter().filter(|product| product.out.len() > 0) {
        let Product { out, a, b, .. } = *product;
        let item_work = work(product) / out.items;
        // Halve the longer side until the tiles are small enough.
        let (mut down, mut across) = (1, 1);
        while item_work / (down * across) > share
            && (out.rows / down).max(out.columns / across) >= 2 * LEAST_TILE
        {
            *(if out.rows / down >= out.columns / across { &mut down } else { &mut across }) *= 2;
        }
        for items in pieces(out.items, share / item_work) {
            for rows in pieces(out.rows, out.rows.div_ceil(down)) {
                tasks.extend(pieces(out.columns, out.columns.div_ceil(across)).map(|columns| Product {
                    out: out.items(items.clone()).rows(rows.clone()).columns(columns.clone()),
                    a: a.items(items.clone()).rows(rows.clone()),
                    b: b.items(items.clone()).columns(columns),
                    ..*product
                }));
            }
        }
    }
    let together = if tasks.iter().map(work).sum::<usize>() < 2 * TASK_WORK { tasks.len().max(1) } else { 1 };
    threads.for_each(tasks.chunks(together), |tasks, _| {
        for Product { out, adds, scale, a, b } in tasks {
            for item in 0..out.items {
                let accumulate = if *adds { Accum::Add } else { Accum::Replace };
                matmul(
                    faer(out.item(item)),
                    accumulate,
                    faer(a.item(item)),
                    faer(b.item(item)),
                    *scale,
                    Par::Seq,
                );
            }
        }
        Ok(())
    })
}

pub(super) fn add_gram(threads: &mut Threads, out: Matrix<'_>, scale: f64, a: Matrix<'_>) -> Result<()> {
    if cfg!(debug_assertions) {
        // A GPU may change the upper triangle, so tests without one must find code that relies on it.
        (0..out.rows).for_each(|row| faer(out.rows(row..row + 1).columns(row + 1..out.rows)).fill(f64::NAN));
    }
    let side = (share(threads, out.len() * a.rows / 2) / a.rows).isqrt().max(2 * LEAST_TILE);
    let bands: Vec<_> = pieces(out.rows, side).collect();
    let below = (0..bands.len()).flat_map(|row| (0..row).map(move |column| (row, column)));
    let tiles: Vec<_> = below.chain((0..bands.len()).map(|band| (band, band))).collect();
    threads.for_each(tiles.into_iter(), |(row, column), _| {
        let full = BlockStructure::Rectangular;
        let (rows, columns) = (bands[row].clone(), bands[column].clone());
        // The transpose is column-major, which faer prefers.
        let tile = faer(out.rows(rows.clone()).columns(columns.clone()).t());
        let shape = if row == column { BlockStructure::TriangularUpper } else { full };
        let (left, right) = (faer(a.columns(columns).t()), faer(a.columns(rows)));
        triangular::matmul(tile, shape, Accum::Add, left, full, right, full, scale, Par::Seq);
        Ok(())
    })
}

pub(super) fn mirror(out: Matrix<'_>) -> Result<()> {
    for first in (0..out.rows).step_by(SQUARE) {
        for row in first + 1..out.rows {
            for column in first..row.min(first + SQUARE) {
                // SAFETY: both entries lie in the matrix.
                unsafe { *out.at(0, column, row) = *out.at(0, row, column) };
            }
        }
    }
    Ok(())
}

pub(super) fn cholesky(matrix: Matrix<'_>) -> bool {
    // faer wants columns: it factors the mirror image in the upper triangle.
    let _ = mirror(matrix);
    let mut memory =
        MemBuffer::new(llt::cholesky_in_place_scratch::<f64>(matrix.rows, Par::Seq, Default::default()));
    let (stack, columns) = (MemStack::new(&mut memory), matrix.t());
    let outcome =
        llt::cholesky_in_place(faer(columns), Default::default(), Par::Seq, stack, Default::default());
    outcome.is_ok() && mirror(columns).is_ok()
}

/// `out = lower⁻¹ out`, for a lower triangular `out`.
pub(super) fn solve_lower(threads: &mut Threads, out: Matrix<'_>, lower: Matrix<'_>) -> Result<()> {
    threads.for_each(pieces(out.columns, LEAST_TILE), |columns, _| {
        let rest = columns.start..out.rows;
        let (lower, out) = (lower.rows(rest.clone()).columns(rest.clone()), out.rows(rest).columns(columns));
        solve_lower_triangular_in_place(faer(lower).as_ref(), faer(out), Par::Seq);
        Ok(())
    })
}

pub(super) fn row_dots(
    threads: &mut Threads,
    level: SimdLevel,
    out: Matrix<'_>,
    a: Matrix<'_>,
    b: Matrix<'_>,
) -> Result<()> {
    const CHAINS: usize = 32;
    let is_dense = a.strides[2] == 1 && b.strides[2] == 1;
    let whole = if is_dense { a.columns / CHAINS * CHAINS } else { 0 };
    threads.for_each(pieces(a.rows, 4 * TASK_ENTRIES / a.columns.max(1)), |rows, _| {
        // SAFETY: the shapes were checked, and the tasks write distinct entries.
        with_simd!(level, |_simd| unsafe {
            for row in rows {
                let mut sums = [0.0; CHAINS];
                for first in (0..whole).step_by(CHAINS) {
                    let (left, right) = (a.at(0, row, 0).add(first), b.at(0, row, 0).add(first));
                    for (chain, sum) in sums.iter_mut().enumerate() {
                        *sum += *left.add(chain) * *right.add(chain);
                    }
                }
                for column in whole..a.columns {
                    sums[column % CHAINS] += *a.at(0, row, column) * *b.at(0, row, column);
                }
                *out.at(0, row, 0) = sums.iter().sum();
            }
        });
        Ok(())
    })
}

pub(super) fn entries(threads: &mut Threads, level: SimdLevel, job: Entries<'_>) -> Result<()> {
    let out = job.out;
    let bands = pieces(out.rows, (TASK_ENTRIES / out.columns).max(SQUARE)).len();
    let rows_of = |band: usize| band * out.rows / bands..(band + 1) * out.rows / bands;
    let together = TASK_ENTRIES * bands / (out.rows * out.columns);
    threads.for_each(pieces(out.items * bands, together), |tasks, _| {
        // SAFETY: the shapes and rows were checked, and the tasks write distinct entries.
        with_simd!(level, |_simd| unsafe {
            for task in tasks {
                job.band(task / bands, rows_of(task % bands));
            }
        });
        Ok(())
    })
}

impl Entries<'_> {
    #[inline(always)]
    unsafe fn band(&self, item: usize, rows: std::ops::Range<usize>) {
        let Self { out, a, b, join, scale, keep, .. } = *self;
        let source = |row: usize| self.rows.map_or(row, |rows| rows[row]);
        let by_rows = out.strides[2] == 1 && a.strides[2] == 1 && !a.pointer.is_null();
        // SAFETY: the promise of `entries`.
        unsafe {
            if by_rows && (join == Join::First || (join == Join::Product && b.strides[2] == 0)) {
                // A plain copy of rows without gaps is one long row.
                let is_one = join == Join::First
                    && self.rows.is_none()
                    && [out.strides[1], a.strides[1]] == [out.columns as isize; 2];
                let (columns, step) =
                    if is_one { (rows.len() * out.columns, rows.len()) } else { (out.columns, 1) };
                for row in rows.step_by(step.max(1)) {
                    let (from, to) = (a.at(item, source(row), 0), out.at(item, row, 0));
                    let factor = if join == Join::First { scale } else { scale * *b.at(item, row, 0) };
                    if keep == 0.0 {
                        (0..columns).for_each(|column| *to.add(column) = factor * *from.add(column));
                    } else {
                        (0..columns).for_each(|column| {
                            *to.add(column) = factor * *from.add(column) + keep * *to.add(column)
                        });
                    }
                }
                return;
            }
            // Squares suit any order of the two sides.
            let width = if a.runs_along_rows() && out.runs_along_rows() { out.columns } else { SQUARE };
            let is_copy = join == Join::First && keep == 0.0 && !a.pointer.is_null();
            for first in (0..out.columns).step_by(width) {
                for row in rows.clone() {
                    let (from, columns) = (source(row), first..out.columns.min(first + width));
                    if is_copy {
                        columns.for_each(|column| {
                            *out.at(item, row, column) = scale * *a.at(item, from, column)
                        });
                        continue;
                    }
                    for column in columns {
                        let value = if a.pointer.is_null() { 1.0 } else { *a.at(item, from, column) };
                        let value = match join {
                            Join::First => value,
                            Join::Product => value * *b.at(item, row, column),
                            Join::Quotient => value / *b.at(item, row, column),
                            Join::Maximum => value.max(*b.at(item, row, column)),
                        };
                        let to = out.at(item, row, column);
                        *to = if keep == 0.0 { scale * value } else { scale * value + keep * *to };
                    }
                }
            }
        }
    }
}
