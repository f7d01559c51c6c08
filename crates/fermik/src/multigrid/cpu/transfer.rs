//! Prolongation and restriction of one block: 8 m N flops a right-hand side, and one read of V.

use super::entries::{Entry, Part};
use crate::device::Scratch;
use crate::device::product::{Form, Lines, Product};
use crate::device::shuffle::Edge;
use crate::device::simd::{CACHE_LINE, Simd, Vector, prefetch, with_simd};
use crate::multigrid::job::Transfer;
use crate::{Real, Result, Scalar, SimdLevel};

/// Fewer right-hand sides would leave most lanes of a product idle.
const FEW_SIDES: usize = 5;
/// With few sides, memory sets the pace, so V is fetched this many bytes ahead of its use.
const AHEAD: usize = 12 << 10;
/// The vectors of each row of V whose sums a restriction keeps in registers.
const BAND_VECTORS: usize = 4;

/// One block, whose V is stored as `E`, with fields of `W`. Every method needs valid pointers, and that no
/// other task works on this block.
pub(super) struct Block<'a, E, W> {
    level: SimdLevel,
    job: &'a Transfer<'a>,
    block: usize,
    /// The right-hand sides and the vectors.
    sides: usize,
    n: usize,
    /// A part's rows of V if they have to be converted, its fine entries, and the coarse ones.
    converted: *mut W,
    fine: *mut W,
    coarse: *mut W,
    stored: std::marker::PhantomData<E>,
}

impl<'a, E: Entry, W: Scalar + Entry> Block<'a, E, W> {
    pub fn new(level: SimdLevel, job: &'a Transfer<'a>, block: usize, scratch: &mut Scratch) -> Result<Self> {
        let (n, sides, rows) = (job.blocks.vectors, job.fine.count, Part::most_rows(&job.blocks));
        let converted = scratch.reserve::<W>(rows * (n + sides) + 2 * padded::<W>(n) * sides)?;
        let (fine, coarse) = (converted.wrapping_add(rows * n), converted.wrapping_add(rows * (n + sides)));
        Ok(Self { level, job, block, sides, n, converted, fine, coarse, stored: std::marker::PhantomData })
    }

    pub unsafe fn prolong(&self) {
        let Self { level, job, sides, n, fine, coarse, .. } = *self;
        // SAFETY: the promise of the type.
        unsafe {
            self.each_coarse(|entry, side, j| match sides < FEW_SIDES {
                true => *coarse.add(side * n + j) = *entry,
                false => *coarse.add(j * sides + side) = -*entry,
            });
            for part in Part::all(&job.blocks, self.block, job.parity) {
                if sides < FEW_SIDES {
                    self.dots(self.rows(&part), part.rows().len());
                    part.scatter(job.fine, sides, |place| *fine.add(place));
                    continue;
                }
                let (out, right, rows) =
                    (Lines::new(fine, sides), Lines::new(coarse, sides), part.rows().len());
                let product = Product {
                    out,
                    fresh: true,
                    left: self.rows(&part),
                    left_step: 1,
                    right,
                    rows,
                    depth: n,
                    columns: sides,
                };
                product.part(level, 0..rows, 0..sides, Form::Plain);
                part.scatter(job.fine, sides, |place| *fine.add(place));
            }
        }
    }

    /// It forms the conjugate, `fineᴴ V`, a part at a time, which keeps the sums short.
    pub unsafe fn restrict(&self) {
        let Self { level, job, sides, n, fine, coarse, .. } = *self;
        // SAFETY: the promise of the type.
        unsafe {
            let pitch = padded::<W>(n);
            let (sums, out) = (Lines::new(coarse, 0).line(0, pitch * sides), coarse.add(pitch * sides));
            sums.fill(W::zero());
            for part in Part::all(&job.blocks, self.block, job.parity) {
                part.gather::<W, W>(job.fine, fine, sides);
                let (right, depth) = (self.rows(&part), part.rows().len());
                if sides < FEW_SIDES {
                    self.negated_sums(right, depth, Lines::new(out, pitch));
                } else {
                    let product = Product {
                        out: Lines::new(out, pitch),
                        fresh: true,
                        left: Lines::new(fine, 1),
                        left_step: sides as isize,
                        right,
                        rows: sides,
                        depth,
                        columns: n,
                    };
                    product.part(level, 0..sides, 0..n, Form::ConjugateLeft);
                }
                let terms = Lines::new(out, 0).line(0, pitch * sides);
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum -= *term);
            }
            self.each_coarse(|entry, side, j| {
                let (re, im) = sums[side * pitch + j].parts();
                *entry = W::from_parts(re, -im);
            });
        }
    }

    /// `out = -fineᴴ v` for so many `rows` of V, a band of its columns at a time. The lines of `out` are [`padded`].
    unsafe fn negated_sums(&self, v: Lines<W>, rows: usize, out: Lines<W>) {
        let Self { sides, n, fine, .. } = *self;
        // SAFETY: the promise of the type.
        with_simd!(self.level, |simd| unsafe {
            let lanes = size_of_val(&Vector::<W::Real, _>::zero(simd)) / size_of::<W>();
            for first in (0..n).step_by(BAND_VECTORS * lanes) {
                let (band, columns) =
                    (Lines::new(v.first.add(first), n), (n - first).min(BAND_VECTORS * lanes));
                // Band by band, the rows that come later are fetched in their order.
                let later = v.first.wrapping_add(first * rows + (rows * n).max(AHEAD / size_of::<W>()));
                let band = [band, Lines::new(later, columns)];
                for side in 0..sides {
                    let (weights, to) = (Lines::new(fine.add(side), sides), out.at(side).add(first));
                    match columns.div_ceil(lanes) {
                        1 => negated_sum::<W, _, 1>(simd, band, weights, [rows, columns], to),
                        2 => negated_sum::<W, _, 2>(simd, band, weights, [rows, columns], to),
                        3 => negated_sum::<W, _, 3>(simd, band, weights, [rows, columns], to),
                        _ => negated_sum::<W, _, BAND_VECTORS>(simd, band, weights, [rows, columns], to),
                    }
                }
            }
        })
    }

    /// The fine entries of so many `rows` of V as dot products. Short rows get loops of known length.
    unsafe fn dots(&self, v: Lines<W>, rows: usize) {
        // SAFETY: the promise of the type.
        with_simd!(self.level, |simd| unsafe {
            match (self.n - 1) * size_of::<W>() / size_of_val(&Vector::<W::Real, _>::zero(simd)) {
                0 => self.dots_with(simd, v, rows, 0),
                1 => self.dots_with(simd, v, rows, 1),
                2 => self.dots_with(simd, v, rows, 2),
                3 => self.dots_with(simd, v, rows, 3),
                whole => self.dots_with(simd, v, rows, whole),
            }
        })
    }

    /// It takes two rows at a time. Each has so many `whole` vectors before its last.
    #[inline(always)]
    unsafe fn dots_with<S: Simd>(&self, simd: S, v: Lines<W>, rows: usize, whole: usize) {
        let (&Self { sides, n, fine, coarse, .. }, lanes) = (self, Vector::<W::Real, S>::LANES);
        let edge = Edge::new::<W::Real>(simd, 2 * n - whole * lanes);
        for side in 0..sides {
            for first in (0..rows).step_by(2) {
                let (pair, mut sums) = ([first, (first + 1).min(rows - 1)], [Vector::zero(simd); 4]);
                // SAFETY: the promise of the type.
                unsafe {
                    let lines = [coarse.add(side * n), v.first.add(pair[0] * n), v.first.add(pair[1] * n)];
                    prefetch_bytes(
                        lines[1].wrapping_byte_add(AHEAD),
                        2 * (whole + 1) * size_of_val(&sums[0]),
                    );
                    let vectors = |index: usize| lines.map(|line| line.cast::<W::Real>().add(index * lanes));
                    for [a, b, c] in (0..whole).map(vectors) {
                        add_dots(
                            &mut sums,
                            Vector::load(simd, a),
                            [Vector::load(simd, b), Vector::load(simd, c)],
                        );
                    }
                    let [a, b, c] = vectors(whole);
                    add_dots(&mut sums, edge.load(a), [edge.load(b), edge.load(c)]);
                    let sums: [W; 2] = bytemuck::cast(Vector::sums(sums));
                    for (sum, row) in sums.into_iter().zip(pair) {
                        *fine.add(row * sides + side) = sum;
                    }
                }
            }
        }
    }

    /// Visits the block's coarse entries by right-hand side and vector.
    unsafe fn each_coarse(&self, mut visit: impl FnMut(*mut W, usize, usize)) {
        let (entries, chiralities) = (&self.job.coarse.entries, self.job.blocks.chiralities);
        for side in 0..self.sides {
            // SAFETY: the promise of the type.
            let site =
                unsafe { entries.start::<W>(side) }.wrapping_offset(entries.site(self.block / chiralities));
            for j in 0..self.n {
                let component = (self.block % chiralities * self.n + j) as isize;
                visit(site.wrapping_offset(component * entries.component_stride), side, j);
            }
        }
    }

    /// A part's rows of V.
    unsafe fn rows(&self, part: &Part<'_>) -> Lines<W> {
        // The products read V across its rows, which the hardware does not foresee.
        let bytes = part.rows().len() * self.n * size_of::<E>();
        if self.sides >= FEW_SIDES {
            prefetch_bytes(part.stored::<E>().wrapping_byte_add(bytes), bytes);
        }
        if E::PRECISION == W::PRECISION {
            return Lines::new(part.stored(), self.n);
        }
        let (len, unit) = (part.rows().len() * self.n, self.job.blocks.unit);
        // SAFETY: the promise of the type.
        with_simd!(self.level, |_simd| unsafe {
            let stored = std::slice::from_raw_parts(part.stored::<E>(), len);
            for (to, from) in std::slice::from_raw_parts_mut(self.converted, len).iter_mut().zip(stored) {
                *to = from.value(unit);
            }
        });
        Lines::new(self.converted, self.n)
    }
}

/// The length of a line that holds `n` entries in whole vectors.
fn padded<W>(n: usize) -> usize {
    n.next_multiple_of(CACHE_LINE / size_of::<W>())
}

/// `to[j] = -Σ_row conj(weights[row]) band[row][j]`, for columns that end in the last of so many `VECTORS`.
/// Each row fetches a line of `later`.
///
/// # Safety
/// The rows must be readable, and the whole vectors at `to` writable.
#[inline(always)]
unsafe fn negated_sum<W: Scalar, S: Simd, const VECTORS: usize>(
    simd: S,
    [band, later]: [Lines<W>; 2],
    weights: Lines<W>,
    [rows, columns]: [usize; 2],
    to: *mut W,
) {
    let (lanes, mut sums) = (Vector::<W::Real, S>::LANES, [[Vector::<W::Real, S>::zero(simd); 2]; VECTORS]);
    let edge = Edge::new::<W::Real>(simd, 2 * columns - (VECTORS - 1) * lanes);
    // SAFETY: the caller's promise.
    unsafe {
        for row in 0..rows {
            let [line, weight, later] = [band, weights, later]
                .map(|lines| lines.first.wrapping_offset(row as isize * lines.step).cast::<W::Real>());
            let weight = [Vector::splat(simd, *weight), Vector::splat(simd, *weight.add(1))];
            for (index, [re, im]) in sums.iter_mut().enumerate() {
                let at = line.add(index * lanes);
                prefetch(later.wrapping_add(index * lanes));
                let entries = if index + 1 < VECTORS { Vector::load(simd, at) } else { edge.load(at) };
                (*re, *im) = (entries.mul_add(weight[0], *re), entries.mul_add(weight[1], *im));
            }
        }
        for (index, [re, im]) in sums.into_iter().enumerate() {
            (im.times_i() - re).store(to.cast::<W::Real>().add(index * lanes));
        }
    }
}

/// Adds terms of the real and the imaginary part of each row's product with the weights.
#[inline(always)]
fn add_dots<R: Real, S: Simd>(sums: &mut [Vector<R, S>; 4], weights: Vector<R, S>, rows: [Vector<R, S>; 2]) {
    for ([re, im], entries) in sums.as_chunks_mut().0.iter_mut().zip(rows) {
        *re = entries.mul_add(weights.conjugate_pairs(), *re);
        *im = entries.mul_add(weights.swap_pairs(), *im);
    }
}

#[inline(always)]
fn prefetch_bytes<T>(first: *const T, bytes: usize) {
    (0..bytes).step_by(CACHE_LINE).for_each(|at| prefetch(first.wrapping_byte_add(at)));
}
