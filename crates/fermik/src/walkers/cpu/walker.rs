//! One walker on the CPU.

use std::ops::Range;
use std::slice::from_raw_parts;

use crate::device::Scratch;
use crate::device::simd::{Simd, Vector, with_simd};
use crate::orbitals::cpu::{dots, pairs, reciprocal};
use crate::walkers::state::{LAPLACIAN, NODE, ROW_ALIGNMENT, RawState, Record, VGL, probe_entry};
use crate::walkers::steps::Commit;
use crate::{Complex64, Real, Result, SimdLevel};

/// Rows that a rank-1 update treats together.
const GROUP: usize = 4;

/// Exclusive access to one walker, whose orbital rows are `R`.
pub(super) struct Walker<R, const COMPLEX: bool> {
    pub index: usize,
    pub electrons: usize,
    pub width: usize,
    pub level: SimdLevel,
    inverse: *mut f64,
    rows: *mut R,
    positions: *mut [f64; 3],
    record: *mut Record,
    moved_at: *mut u64,
    trial_rows: *const R,
    trial_position: *const [f64; 3],
    spare_row: *const R,
}

impl<R: Real, const COMPLEX: bool> Walker<R, COMPLEX> {
    /// # Safety
    /// The state must be on the host with these dimensions and types, and nothing else may use
    /// walker `index` while this lives.
    pub unsafe fn new(
        state: &RawState,
        electrons: usize,
        width: usize,
        index: usize,
        level: SimdLevel,
    ) -> Self {
        Self {
            index,
            electrons,
            width,
            level,
            inverse: state.inverse.wrapping_add(index * electrons * width),
            rows: state.rows.cast::<R>().wrapping_add(index * electrons * VGL * width),
            positions: state.positions.cast::<[f64; 3]>().wrapping_add(index * electrons),
            record: state.records.wrapping_add(index),
            moved_at: state.moved_at.wrapping_add(index * electrons),
            trial_rows: state.trial_rows.cast::<R>().wrapping_add(index * VGL * width),
            trial_position: state.trial_positions.cast::<[f64; 3]>().wrapping_add(index),
            spare_row: state.spare_rows.cast::<R>().wrapping_add(index * width),
        }
    }

    /// X[electron], of `width` numbers.
    pub fn inverse_row(&self, electron: usize) -> *mut f64 {
        assert!(electron < self.electrons);
        self.inverse.wrapping_add(electron * self.width)
    }

    /// The electron's `VGL` rows of `width` numbers.
    pub fn orbital_rows(&self, electron: usize) -> *mut R {
        assert!(electron < self.electrons);
        self.rows.wrapping_add(electron * VGL * self.width)
    }

    pub fn record(&self) -> Record {
        // SAFETY: the record is the walker's own.
        unsafe { *self.record }
    }

    pub fn position(&self, electron: usize) -> [f64; 3] {
        assert!(electron < self.electrons);
        // SAFETY: the walker has this many positions.
        unsafe { *self.positions.add(electron) }
    }

    /// ∇ ln Ψ of an electron whose inverse row is current.
    pub fn gradient(&self, electron: usize) -> [Complex64; 3] {
        let (x, gradients) =
            (self.inverse_row(electron), self.orbital_rows(electron).wrapping_add(self.width));
        // SAFETY: these are the walker's own rows.
        with_simd!(self.level, |simd| unsafe {
            dots::<_, _, R, COMPLEX, 3>(simd, x, (gradients, self.width), self.width)
        })
    }

    /// The products of a current inverse row with the values and gradients in `trial`.
    pub fn products(&self, electron: usize, trial: &[R]) -> [Complex64; 4] {
        let (x, rows) = (self.inverse_row(electron), (trial[..VGL * self.width].as_ptr(), self.width));
        // SAFETY: the trial's length was just checked.
        with_simd!(self.level, |simd| unsafe { dots::<_, _, R, COMPLEX, 4>(simd, x, rows, self.width) })
    }

    /// The product of a current inverse row with the spare row.
    pub fn spare_product(&self, electron: usize) -> Complex64 {
        self.product(electron, self.spare_row)
    }

    fn product(&self, electron: usize, own_row: *const R) -> Complex64 {
        let x = self.inverse_row(electron);
        // SAFETY: these are the walker's own rows.
        with_simd!(self.level, |simd| unsafe {
            dots::<_, _, R, COMPLEX, 1>(simd, x, (own_row, 0), self.width)[0]
        })
    }

    pub fn has_moved(&self, electron: usize, since: u64) -> bool {
        assert!(electron < self.electrons);
        // SAFETY: the walker has this many time stamps.
        unsafe { *self.moved_at.add(electron) > since }
    }

    /// Makes the trial move unless it is onto a node, and says whether it did.
    pub fn commit_trial(&self, order: &Commit, spare: &mut [f64]) -> bool {
        let (electron, [start, end]) = (order.electron, order.window);
        // SAFETY: these are the walker's own, and `inverse_row` checks the electron.
        let (x, trial, to) = unsafe {
            (
                from_raw_parts(self.inverse_row(electron), self.width),
                from_raw_parts(self.trial_rows, VGL * self.width),
                *self.trial_position,
            )
        };
        let ratio = self.product(electron, self.trial_rows);
        let is_regular =
            ratio.l1_norm() > NODE * with_simd!(self.level, |_simd| size_of_terms::<R, COMPLEX>(x, trial));
        if is_regular {
            self.commit(electron, to, trial, ratio, start..end, spare);
            self.record_moves(ratio, 1);
            // SAFETY: as above.
            unsafe { *self.moved_at.add(electron) = order.clock };
        }
        is_regular
    }

    /// Moves `electron`, and keeps the inverse rows of `window` current: with y = X[e]/ρ and u the
    /// new values, x -= (x·u) y, and X[e] = y. `spare` is room for one row.
    pub fn commit(
        &self,
        electron: usize,
        to: [f64; 3],
        trial: &[R],
        ratio: Complex64,
        window: Range<usize>,
        spare: &mut [f64],
    ) {
        let (width, own, values) = (self.width, self.inverse_row(electron), self.orbital_rows(electron));
        let (trial, y) = (&trial[..VGL * width], &mut spare[..width]);
        assert!(window.end <= self.electrons);
        // SAFETY: all rows are the walker's own or were just checked, and so are the indices.
        unsafe {
            with_simd!(self.level, |simd| {
                y.fill(0.0);
                add_multiples::<_, COMPLEX, 1>(
                    simd,
                    own,
                    [reciprocal::<COMPLEX>(ratio)],
                    (y.as_mut_ptr(), 0),
                    width,
                );
                let grouped = window.start + window.len() / GROUP * GROUP;
                for first in (window.start..grouped).step_by(GROUP) {
                    self.eliminate::<_, GROUP>(simd, first, trial.as_ptr(), y.as_ptr());
                }
                for row in grouped..window.end {
                    self.eliminate::<_, 1>(simd, row, trial.as_ptr(), y.as_ptr());
                }
            });
            own.copy_from_nonoverlapping(y.as_ptr(), width);
            values.copy_from_nonoverlapping(trial.as_ptr(), trial.len());
            *self.positions.add(electron) = to;
        }
    }

    /// Enters so many committed `moves`, which multiplied the determinant by `ratio`.
    pub fn record_moves(&self, ratio: Complex64, moves: usize) {
        // SAFETY: the record is the walker's own.
        let (record, modulus) =
            (unsafe { &mut *self.record }, if COMPLEX { ratio.norm() } else { ratio.re.abs() });
        record.sign *= ratio / modulus;
        record.logabsdet += modulus.ln();
        record.accepted += moves as u64;
    }

    /// # Safety
    /// The rows from `first` on must be the walker's, and `u` and `y` must hold `width` numbers.
    #[inline(always)]
    unsafe fn eliminate<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        first: usize,
        u: *const R,
        y: *const f64,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let (rows, width) = (self.inverse.add(first * self.width), self.width);
            let mut factors = dots::<S, R, f64, COMPLEX, ROWS>(simd, u, (rows, width), width);
            for factor in &mut factors {
                *factor = -*factor;
            }
            add_multiples::<S, COMPLEX, ROWS>(simd, y, factors, (rows, width), width);
        }
    }

    /// Records the kinetic energy and the probe's residual. Every inverse row must be current.
    pub fn measure(&self, scratch: &mut Scratch) -> Result<()> {
        let width = self.width;
        let combined = scratch.slice::<f64>(width)?;
        combined.fill(0.0);
        let (combined, mut laplacian, mut residual) = (combined.as_mut_ptr(), 0.0, 0.0);
        // SAFETY: all rows are the walker's own, or `combined`.
        with_simd!(self.level, |simd| unsafe {
            for electron in 0..self.electrons {
                let (x, rows) = (self.inverse_row(electron), self.orbital_rows(electron));
                laplacian +=
                    dots::<_, _, R, COMPLEX, 1>(simd, x, (rows.add(LAPLACIAN * width), 0), width)[0].re;
                add_multiples::<_, COMPLEX, 1>(simd, x, [probe_entry(electron).into()], (combined, 0), width);
            }
            for electron in 0..self.electrons {
                let [found] =
                    dots::<_, _, R, COMPLEX, 1>(simd, combined, (self.orbital_rows(electron), 0), width);
                let error = (found - probe_entry(electron)).l1_norm();
                residual = if error.is_nan() { f64::INFINITY } else { error.max(residual) };
            }
            ((*self.record).kinetic_energy, (*self.record).residual) = (-0.5 * laplacian, residual);
        });
        Ok(())
    }

    /// Sets X to A.
    pub fn load_matrix(&self) {
        for electron in 0..self.electrons {
            let (to, from) = (self.inverse_row(electron), self.orbital_rows(electron));
            // SAFETY: both are the walker's own rows.
            (0..self.width).for_each(|column| unsafe { *to.add(column) = (*from.add(column)).cast() });
        }
    }
}

/// Adds `factors[i]` times `source` to row i of `rows`.
///
/// # Safety
/// Every row must hold `width` numbers, a whole number of vectors, and the rows must be writable.
#[inline(always)]
unsafe fn add_multiples<S: Simd, const COMPLEX: bool, const ROWS: usize>(
    simd: S,
    source: *const f64,
    factors: [Complex64; ROWS],
    (rows, stride): (*mut f64, usize),
    width: usize,
) {
    let (mut re, mut im) = ([Vector::zero(simd); ROWS], [Vector::zero(simd); ROWS]);
    for (row, factor) in factors.into_iter().enumerate() {
        re[row] = Vector::splat(simd, factor.re);
        im[row] = pairs(simd, Complex64::new(-factor.im, factor.im));
    }
    for column in (0..width).step_by(Vector::<f64, S>::LANES) {
        // SAFETY: the caller's promise.
        unsafe {
            let y = Vector::load(simd, source.add(column));
            for row in 0..ROWS {
                let at = rows.add(row * stride + column);
                let x = re[row].mul_add(y, Vector::load(simd, at));
                (if COMPLEX { im[row].mul_add(y.swap_pairs(), x) } else { x }).store(at);
            }
        }
    }
}

/// Σ |x_j| |u_j| over a padded row, with the moduli of complex numbers as the sums of their parts'.
#[inline(always)]
fn size_of_terms<R: Real, const COMPLEX: bool>(x: &[f64], u: &[R]) -> f64 {
    let mut sums = [0.0; ROW_ALIGNMENT];
    for (x, u) in x.as_chunks::<ROW_ALIGNMENT>().0.iter().zip(u.as_chunks::<ROW_ALIGNMENT>().0) {
        for (at, sum) in sums.iter_mut().enumerate() {
            *sum += (x[at].abs() + if COMPLEX { x[at ^ 1].abs() } else { 0.0 }) * u[at].cast::<f64>().abs();
        }
    }
    sums.iter().sum()
}
