//! Spline evaluation on the CPU, one vector of splines at a time.
//!
//! Along z, four coefficients give the value and its derivatives through their differences, which
//! takes fewer multiplications than weights and loses fewer digits. The 16 results are then summed
//! with weights in x and y, in one register for each term. Values are measured from a central
//! coefficient, so that the sums for derivatives cancel no large numbers either.
//!
//! `TERMS` names the set of derivatives: 1, 10 or 20 partial derivatives, or [`LAPLACIAN_TERMS`].

use std::ptr::null;

use num_traits::Zero;

use super::derivatives::LAPLACIAN_ROW;
use super::{EXPONENTS, HALO, RawTable};
use crate::device::simd::{CACHE_LINE, Simd, Vector, prefetch};
use crate::{Element, Real, Scalar};

/// The value, the gradient, and the Laplacian's three parts: one for each order of ∂/∂z.
pub(crate) const LAPLACIAN_TERMS: usize = 7;
/// The first term that is not the value or the gradient.
pub(crate) const SECOND: usize = 4;
/// The (x, y) pairs of a stencil.
const RUNS: usize = 16;
/// Beyond this many cells, a position has no digits left for the place within its cell.
const FARTHEST: f64 = 1e14;

/// A type that tables store.
pub(crate) trait Coefficient: Element {
    /// The type that it is evaluated in.
    type Real: Real;
    const SCALED: bool = false;
    fn widen(self) -> Self::Real;
}

impl<R: Real> Coefficient for R {
    type Real = R;
    #[inline(always)]
    fn widen(self) -> R {
        self
    }
}

/// A 16-bit coefficient.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Scaled(i16);

impl Coefficient for Scaled {
    type Real = f32;
    const SCALED: bool = true;
    #[inline(always)]
    fn widen(self) -> f32 {
        self.0.into()
    }
}

/// Where a position lies in a table.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// The position in cells, not wrapped.
    pub cells: [f64; 3],
    /// The first of its 64 rows, in elements.
    pub corner: usize,
    fraction: [f64; 3],
    sign: f64,
}

impl RawTable {
    /// A position that is not finite gets a valid corner and NaN weights.
    #[inline(always)]
    pub fn locate(&self, r: [f64; 3]) -> Place {
        let mut place = Place { cells: [0.0; 3], corner: 0, fraction: [0.0; 3], sign: 1.0 };
        for axis in 0..3 {
            let u = (0..3).map(|a| r[a] * self.reciprocal[a][axis]).sum::<f64>();
            let u = if u.abs() < FARTHEST { u } else { f64::NAN };
            // Rounding must not push a position on a cell face to the far side.
            let wraps = if -f64::EPSILON < u && u < 0.0 { 0.0 } else { u.floor() };
            let along = (u - wraps) * f64::from(self.grid[axis]);
            let index = (along as i32).min(self.grid[axis] - 1);
            place.cells[axis] = u;
            place.fraction[axis] = along - f64::from(index);
            place.corner = place.corner * (self.grid[axis] as usize + HALO) + index as usize;
            if wraps as i64 & i64::from(self.antiperiodic[axis]) != 0 {
                place.sign = -place.sign;
            }
        }
        place.corner *= self.stride;
        place
    }

    /// The steps along x and y, in elements.
    #[inline(always)]
    fn steps(&self) -> [usize; 2] {
        let along_y = (self.grid[2] as usize + HALO) * self.stride;
        [(self.grid[1] as usize + HALO) * along_y, along_y]
    }

    /// The cache lines that an evaluation at `place` will read.
    #[inline(always)]
    pub fn lines(&self, place: &Place, element_size: usize) -> Lines {
        let corner = self.coefficients.wrapping_add(place.corner * element_size);
        let (steps, run_bytes) =
            (self.steps().map(|step| step * element_size), 4 * self.stride * element_size);
        Lines { corner, steps, run_bytes, run: 0, next: corner, end: corner.wrapping_add(run_bytes) }
    }

    /// # Safety
    /// The table must be on the host, and evaluated in `R`.
    #[inline(always)]
    unsafe fn to_cartesian<'a, R>(self) -> &'a [[R; 20]; 21] {
        // SAFETY: the caller's promise.
        unsafe { &*self.to_cartesian.cast() }
    }
}

/// The table's lines for one position, to be prefetched bit by bit during other work.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    corner: *const u8,
    steps: [usize; 2],
    run_bytes: usize,
    run: usize,
    next: *const u8,
    end: *const u8,
}

impl Lines {
    pub const NONE: Self =
        Self { corner: null(), steps: [0; 2], run_bytes: 0, run: RUNS, next: null(), end: null() };
    /// Lines in one call of [`Self::prefetch`].
    const BURST: usize = 4;

    #[inline(always)]
    pub fn prefetch(&mut self) {
        if self.next >= self.end {
            if self.run + 1 >= RUNS {
                return;
            }
            self.run += 1;
            self.next = self.corner.wrapping_add(self.run / 4 * self.steps[0] + self.run % 4 * self.steps[1]);
            self.end = self.next.wrapping_add(self.run_bytes);
        }
        for line in 0..Self::BURST {
            prefetch(self.next.wrapping_add(line * CACHE_LINE));
        }
        self.next = self.next.wrapping_add(Self::BURST * CACHE_LINE);
    }
}

/// The weights of four coefficients at fraction `t`, for each order of derivative.
#[inline(always)]
fn weights(t: f64) -> [[f64; 4]; 4] {
    let (s, sixth) = (1.0 - t, 1.0 / 6.0);
    let middle = |t: f64| 2.0 / 3.0 + t * t * (0.5 * t - 1.0);
    let slope = |t: f64| t * (1.5 * t - 2.0);
    [
        [s * s * s * sixth, middle(t), middle(s), t * t * t * sixth],
        [-0.5 * s * s, slope(t), -slope(s), 0.5 * t * t],
        [s, 3.0 * t - 2.0, 3.0 * s - 2.0, t],
        [-1.0, 3.0, -3.0, 1.0],
    ]
}

/// The order of ∂/∂z that a term takes.
#[inline(always)]
const fn z_order<const TERMS: usize>(term: usize) -> usize {
    if TERMS == LAPLACIAN_TERMS && term >= SECOND { term - SECOND } else { EXPONENTS[term][2] }
}

/// The weights of one position.
pub(crate) struct Stencil<C: Coefficient, S: Simd, const TERMS: usize> {
    simd: S,
    table: RawTable,
    corner: *const C,
    sign: Vector<C::Real, S>,
    fraction_z: Vector<C::Real, S>,
    /// The weights of the first and the last coefficient along z, in the value and the slope.
    outer_z: [[Vector<C::Real, S>; 2]; 2],
    xy: [[C::Real; RUNS]; TERMS],
}

impl<C: Coefficient, S: Simd, const TERMS: usize> Stencil<C, S, TERMS> {
    /// # Safety
    /// The table must be on the host, hold `C`, and outlive the stencil.
    #[inline(always)]
    pub unsafe fn new(simd: S, table: &RawTable, place: &Place) -> Self {
        let (x, y, z) = (weights(place.fraction[0]), weights(place.fraction[1]), weights(place.fraction[2]));
        // SAFETY: the caller's promise.
        let metric = unsafe { &table.to_cartesian::<C::Real>()[LAPLACIAN_ROW] };
        let mut xy = [[C::Real::zero(); RUNS]; TERMS];
        let mut add = |term: usize, partial: usize, factor: f64| {
            let [along_x, along_y, _] = EXPONENTS[partial];
            for run in 0..RUNS {
                xy[term][run] += (place.sign * factor * x[along_x][run / 4] * y[along_y][run % 4]).cast();
            }
        };
        for term in 0..if TERMS == LAPLACIAN_TERMS { SECOND } else { TERMS } {
            add(term, term, 1.0);
        }
        if TERMS == LAPLACIAN_TERMS {
            for partial in SECOND..10 {
                add(SECOND + EXPONENTS[partial][2], partial, metric[partial].cast());
            }
        }
        let mut outer_z = [[Vector::zero(simd); 2]; 2];
        for (outer, z) in outer_z.iter_mut().zip(z) {
            *outer = [Vector::splat(simd, z[0].cast()), Vector::splat(simd, z[3].cast())];
        }
        let corner = table.coefficients.cast::<C>().wrapping_add(place.corner);
        Self {
            simd,
            table: *table,
            corner,
            sign: Vector::splat(simd, place.sign.cast()),
            fraction_z: Vector::splat(simd, place.fraction[2].cast()),
            outer_z,
            xy,
        }
    }

    /// The Cartesian derivatives of the splines from `column` on, in the order of [`EXPONENTS`], or
    /// with the Laplacian at [`SECOND`]. Each load also prefetches the element `ahead` of it.
    ///
    /// # Safety
    /// A whole vector from `column` on must lie within the table's stride.
    #[inline(always)]
    pub unsafe fn evaluate(&self, column: usize, ahead: isize) -> [Vector<C::Real, S>; TERMS] {
        let (simd, [step_x, step_y]) = (self.simd, self.table.steps());
        let mut sums = [Vector::zero(simd); TERMS];
        // SAFETY: the row is one of the 64, which `locate` keeps inside the table.
        let centre = unsafe { self.load(self.corner.add(step_x + step_y + self.table.stride + column)) };
        for x in 0..4 {
            for y in 0..4 {
                // SAFETY: `locate` keeps the 64 rows inside the table.
                let along_z =
                    unsafe { self.along_z(self.corner.add(x * step_x + y * step_y + column), centre, ahead) };
                for (term, sum) in sums.iter_mut().enumerate() {
                    let weight = Vector::splat(simd, self.xy[term][4 * x + y]);
                    *sum = weight.mul_add(along_z[z_order::<TERMS>(term)], *sum);
                }
            }
        }
        sums[0] = self.sign.mul_add(centre, sums[0]);
        if C::SCALED {
            // SAFETY: a scaled table has one scale a column.
            let scales = unsafe { Vector::load_from(simd, self.table.scales.add(column)) };
            for sum in &mut sums {
                *sum = *sum * scales;
            }
        }
        self.cartesian(sums)
    }

    /// # Safety
    /// A vector at `from` must be readable.
    #[inline(always)]
    unsafe fn load(&self, from: *const C) -> Vector<C::Real, S> {
        // SAFETY: the caller's promise.
        Vector::from_fn(self.simd, |lane| unsafe { *from.add(lane) }.widen())
    }

    /// The value less `centre`, and the derivatives along z.
    ///
    /// # Safety
    /// Four rows from `first` on must be readable.
    #[inline(always)]
    unsafe fn along_z(
        &self,
        first: *const C,
        centre: Vector<C::Real, S>,
        ahead: isize,
    ) -> [Vector<C::Real, S>; 4] {
        let mut c = [Vector::zero(self.simd); 4];
        for (z, c) in c.iter_mut().enumerate() {
            let row = first.wrapping_add(z * self.table.stride);
            prefetch(row.wrapping_offset(ahead));
            // SAFETY: the caller's promise.
            *c = unsafe { self.load(row) };
        }
        let slope = c[2] - c[1];
        let (low, high) = (slope - (c[1] - c[0]), (c[3] - c[2]) - slope);
        let [value, first] = self.outer_z;
        [
            value[1].mul_add(high, value[0].mul_add(low, self.fraction_z.mul_add(slope, c[1] - centre))),
            first[1].mul_add(high, first[0].mul_add(low, slope)),
            self.fraction_z.mul_add(high - low, low),
            high - low,
        ]
    }

    #[inline(always)]
    fn cartesian(&self, sums: [Vector<C::Real, S>; TERMS]) -> [Vector<C::Real, S>; TERMS] {
        // SAFETY: the promise made to `new`.
        let matrix = unsafe { self.table.to_cartesian::<C::Real>() };
        let mut out = sums;
        // Derivatives mix only within their order.
        for (start, end) in [(1, SECOND), (SECOND, 10), (10, 20)] {
            if end > TERMS {
                break;
            }
            for row in start..end {
                out[row] = Vector::splat(self.simd, matrix[row][start]) * sums[start];
                for term in start + 1..end {
                    out[row] = Vector::splat(self.simd, matrix[row][term]).mul_add(sums[term], out[row]);
                }
            }
        }
        if TERMS == LAPLACIAN_TERMS {
            out[SECOND] = sums[SECOND] + sums[SECOND + 1] + sums[SECOND + 2];
        }
        out
    }
}
