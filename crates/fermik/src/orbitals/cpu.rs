//! Orbitals on the CPU: φ = exp(i k·r) q, so each ∂/∂r_a of q becomes ∂/∂r_a + i k_a.

use std::any::TypeId;
use std::f64::consts::TAU;

use super::evaluate::Job;
use super::{OrbitalKind, Orbitals, RawOrbitals};
use crate::device::simd::{CACHE_LINE, Simd, Vector, with_simd};
use crate::spline::cpu::{Coefficient, LAPLACIAN_TERMS, Lines, Place, SECOND, Scaled, Stencil};
use crate::spline::{EXPONENTS, lowered};
use crate::{Context, Derivatives, Real, Result, Scalar, SimdLevel, TableType};

/// A task evaluates about this many splines, summed over its positions.
const SPLINES_A_TASK: usize = 1 << 15;
/// How many lines ahead of itself an evaluation prefetches when it does not know the next position.
const LINES_AHEAD: usize = 3;

/// Evaluates one position at a time, in the table's own precision `R`.
pub(crate) struct Evaluator<'a, R> {
    orbitals: &'a Orbitals,
    raw: RawOrbitals,
    level: SimdLevel,
    set: Derivatives,
    /// A row of phases, then the rows of those columns that cannot go straight to the output.
    work: &'a mut [R],
}

impl<'a, R: Real> Evaluator<'a, R> {
    /// The length of the `work` that [`Self::new`] takes.
    pub fn work_len(orbitals: &Orbitals, set: Derivatives) -> usize {
        (1 + set.distinct()) * orbitals.table().stride()
    }

    pub fn new(orbitals: &'a Orbitals, level: SimdLevel, set: Derivatives, work: &'a mut [R]) -> Self {
        assert_eq!(orbitals.table().element.is_double(), size_of::<R>() == size_of::<f64>());
        assert!(orbitals.device() == crate::Device::Cpu && work.len() >= Self::work_len(orbitals, set));
        Self { orbitals, raw: orbitals.raw(), level, set, work }
    }

    #[inline]
    pub fn locate(&self, r: [f64; 3]) -> Place {
        with_simd!(self.level, |_simd| self.raw.table.locate(r))
    }

    pub fn lines(&self, place: &Place) -> Lines {
        self.raw.table.lines(place, self.orbitals.table().element.size())
    }

    /// Writes the distinct derivatives at `place`, and meanwhile prefetches those of `next`.
    ///
    /// # Safety
    /// `out` must lead to as many rows of the orbitals' width, `row_stride` apart. The places must
    /// come from [`Self::locate`].
    pub unsafe fn write(&mut self, place: &Place, next: Option<&Place>, out: *mut R, row_stride: isize) {
        let element = self.orbitals.table().element;
        let own_lines = (LINES_AHEAD * CACHE_LINE / element.size()) as isize;
        let ahead = next.map_or(own_lines, |next| next.corner as isize - place.corner as isize);
        let rows = Rows { out, row_stride, work: self.work.as_mut_ptr() };
        // SAFETY: the caller's promise, and `new` checked that `R` is the type of evaluation.
        unsafe {
            match element {
                TableType::I16 => write::<Scaled>(self.source(), place, ahead, rows.cast()),
                TableType::F32 => write::<f32>(self.source(), place, ahead, rows.cast()),
                TableType::F64 => write::<f64>(self.source(), place, ahead, rows.cast()),
            }
        }
    }

    fn source(&self) -> Source<'_> {
        Source { orbitals: self.orbitals, raw: &self.raw, level: self.level, set: self.set }
    }
}

#[derive(Clone, Copy)]
struct Source<'a> {
    orbitals: &'a Orbitals,
    raw: &'a RawOrbitals,
    level: SimdLevel,
    set: Derivatives,
}

#[derive(Clone, Copy)]
struct Rows<R> {
    out: *mut R,
    row_stride: isize,
    work: *mut R,
}

impl<R> Rows<R> {
    fn cast<U>(self) -> Rows<U> {
        Rows { out: self.out.cast(), row_stride: self.row_stride, work: self.work.cast() }
    }
}

/// # Safety
/// As for [`Evaluator::write`], with a table of `C`.
#[inline(never)]
unsafe fn write<C: Coefficient>(source: Source<'_>, place: &Place, ahead: isize, rows: Rows<C::Real>) {
    macro_rules! with_terms {
        ($terms:expr) => {
            // SAFETY: the caller's promise.
            with_simd!(source.level, |simd| unsafe {
                kernel::<C, _, { $terms }>(simd, source, place, ahead, rows)
            })
        };
    }
    match source.set {
        Derivatives::Value => with_terms!(1),
        Derivatives::Laplacian => with_terms!(LAPLACIAN_TERMS),
        Derivatives::Hessian => with_terms!(10),
        Derivatives::Third => with_terms!(20),
    }
}

/// # Safety
/// As for [`write`].
#[inline(always)]
unsafe fn kernel<C: Coefficient, S: Simd, const TERMS: usize>(
    simd: S,
    source: Source<'_>,
    place: &Place,
    ahead: isize,
    rows: Rows<C::Real>,
) {
    let (raw, selection, lanes) = (*source.raw, &*source.orbitals.selection, Vector::<C::Real, S>::LANES);
    let (stride, distinct) = (raw.table.stride, if TERMS == LAPLACIAN_TERMS { SECOND + 1 } else { TERMS });
    let span = selection.span.start / lanes * lanes..selection.span.end.next_multiple_of(lanes);
    let straight = selection.in_place / lanes * lanes;
    let has_phase = source.orbitals.kind() != OrbitalKind::RealToReal;
    // SAFETY: `work` has a row of `stride` for the phases and one for each derivative, the span lies
    // within the stride, and only whole vectors of outputs go straight to `out`.
    unsafe {
        let (angles, aside) = (rows.work, rows.work.add(stride));
        if has_phase {
            write_angles(
                &raw,
                place.cells,
                span.start,
                std::slice::from_raw_parts_mut(angles.add(span.start), span.len()),
            );
        }
        let stencil = Stencil::<C, S, TERMS>::new(simd, &raw.table, place);
        for column in span.step_by(lanes) {
            let mut q = stencil.evaluate(column, ahead);
            if has_phase {
                let signed_k = raw.signed_k.cast::<C::Real>().add(column);
                let k = [
                    Vector::load(simd, signed_k),
                    Vector::load(simd, signed_k.add(stride)),
                    Vector::load(simd, signed_k.add(2 * stride)),
                ];
                add_wave_vector(&mut q, k);
                let phase = sine_of_turns(simd, Vector::load(simd, angles.add(column)));
                for q in &mut q[..distinct] {
                    *q = phase.mul_pairs(*q);
                }
            }
            let (to, step) =
                if column < straight { (rows.out, rows.row_stride) } else { (aside, stride as isize) };
            for (row, q) in q[..distinct].iter().enumerate() {
                q.store(to.add(column).offset(row as isize * step));
            }
        }
        for (output, &column) in selection.columns.iter().enumerate().skip(straight) {
            for row in 0..distinct {
                *rows.out.add(output).offset(row as isize * rows.row_stride) =
                    *aside.add(row * stride + column as usize);
            }
        }
    }
}

/// Angles within a quarter turn of zero whose sines are cos k·r in even columns and sin k·r in odd ones.
///
/// # Safety
/// The orbitals must be on the host, and the columns from the even `first` on within their stride.
#[inline(always)]
unsafe fn write_angles<R: Real>(raw: &RawOrbitals, cells: [f64; 3], first: usize, angles: &mut [R]) {
    // Adding and subtracting this rounds to an integer, in code that vectorises at every level.
    const ROUNDER: f64 = 1.5 / f64::EPSILON;
    // SAFETY: the caller's promise.
    let along = |axis: usize| unsafe {
        std::slice::from_raw_parts(raw.reduced_k.add(axis * raw.table.stride + first), angles.len())
    };
    let (x, y, z) = (along(0), along(1), along(2));
    for (column, angle) in angles.iter_mut().enumerate() {
        let lag = if column % 2 == 0 { 0.0 } else { 0.25 };
        let turns = x[column] * cells[0] + y[column] * cells[1] + z[column] * cells[2] - lag;
        *angle = (0.25 - (turns - ((turns + ROUNDER) - ROUNDER)).abs()).cast();
    }
}

/// sin(2π turns) for |turns| ≤ 1/4, by as much of its Taylor series as the precision needs.
#[inline(always)]
fn sine_of_turns<R: Real, S: Simd>(simd: S, turns: Vector<R, S>) -> Vector<R, S> {
    const SERIES: [f64; 11] = {
        let (mut series, mut term) = ([TAU; 11], 1);
        while term < series.len() {
            series[term] = -series[term - 1] * TAU * TAU / (2 * term * (2 * term + 1)) as f64;
            term += 1;
        }
        series
    };
    let (square, terms) = (turns * turns, if size_of::<R>() == size_of::<f64>() { 11 } else { 7 });
    let mut sum = Vector::splat(simd, SERIES[terms - 1].cast());
    for coefficient in SERIES[..terms - 1].iter().rev() {
        sum = sum.mul_add(square, Vector::splat(simd, coefficient.cast()));
    }
    sum * turns
}

/// Replaces each ∂/∂r_a by ∂/∂r_a + i k_a.
#[inline(always)]
fn add_wave_vector<R: Real, S: Simd, const TERMS: usize>(
    q: &mut [Vector<R, S>; TERMS],
    signed_k: [Vector<R, S>; 3],
) {
    for (axis, k) in signed_k.into_iter().enumerate() {
        if TERMS == LAPLACIAN_TERMS {
            // (∂ + ik)² q = ∂² q + ik (∂q + (∂ + ik) q)
            let shifted = k.mul_add(q[0].swap_pairs(), q[1 + axis]);
            q[SECOND] = k.mul_add((q[1 + axis] + shifted).swap_pairs(), q[SECOND]);
            q[1 + axis] = shifted;
            continue;
        }
        // Pascal's triangle: each pass shifts one more factor of every derivative that has one left.
        for pass in 0..3 {
            for term in (1..TERMS).rev() {
                if EXPONENTS[term][axis] > pass {
                    q[term] = k.mul_add(q[lowered(term, axis)].swap_pairs(), q[term]);
                }
            }
        }
    }
}

/// # Safety
/// The job's pointers must be valid on the host.
pub(super) unsafe fn evaluate<O: Real>(
    context: &mut Context,
    orbitals: &Orbitals,
    set: Derivatives,
    job: &Job<O>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        match orbitals.table().element.is_double() {
            true => evaluate_in::<f64, O>(context, orbitals, set, job),
            false => evaluate_in::<f32, O>(context, orbitals, set, job),
        }
    }
}

/// # Safety
/// As for [`evaluate`].
unsafe fn evaluate_in<R: Real, O: Real>(
    context: &mut Context,
    orbitals: &Orbitals,
    set: Derivatives,
    job: &Job<O>,
) -> Result<()> {
    let (level, width) = (context.simd, orbitals.width());
    let is_direct = TypeId::of::<R>() == TypeId::of::<O>() && set.distinct() == set.rows();
    let (task_len, work_len) = (SPLINES_A_TASK.div_ceil(width), Evaluator::<R>::work_len(orbitals, set));
    context.threads.for_each((0..job.count).step_by(task_len), |first, scratch| {
        let (work, staged) = scratch.slice::<R>(work_len + set.distinct() * width)?.split_at_mut(work_len);
        let mut evaluator = Evaluator::new(orbitals, level, set, work);
        let end = job.count.min(first + task_len);
        // SAFETY: every item lies within the job.
        unsafe {
            let mut place = evaluator.locate(job.position(first));
            for item in first..end {
                let next = (item + 1 < end).then(|| evaluator.locate(job.position(item + 1)));
                let out = job.out.offset(item as isize * job.out_stride);
                if is_direct {
                    evaluator.write(&place, next.as_ref(), out.cast(), job.row_stride);
                } else {
                    evaluator.write(&place, next.as_ref(), staged.as_mut_ptr(), width as isize);
                    with_simd!(level, |_simd| expand(set, staged, width, out, job.row_stride));
                }
                place = next.unwrap_or(place);
            }
        }
        Ok(())
    })
}

impl<O> Job<O> {
    /// # Safety
    /// The job must be on the host, and `item` within it.
    unsafe fn position(&self, item: usize) -> [f64; 3] {
        // SAFETY: the caller's promise.
        [0, 1, 2].map(|axis| unsafe {
            *self.positions.offset(item as isize * self.position_stride + axis * self.axis_stride)
        })
    }
}

/// Copies distinct derivatives to every output row that holds them, in the output's precision.
///
/// # Safety
/// `out` must lead to the set's rows of `width`, `row_stride` apart.
#[inline(always)]
unsafe fn expand<R: Real, O: Real>(
    set: Derivatives,
    distinct: &[R],
    width: usize,
    out: *mut O,
    row_stride: isize,
) {
    for row in 0..set.rows() {
        // SAFETY: the caller's promise.
        let to = unsafe { std::slice::from_raw_parts_mut(out.offset(row as isize * row_stride), width) };
        for (to, from) in to.iter_mut().zip(&distinct[set.source_of(row) * width..]) {
            *to = from.cast();
        }
    }
}
