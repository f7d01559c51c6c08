//! What a set of walkers keeps in memory.

use crate::{
    Array, Bytes, Complex64, Context, Derivatives, Device, Element, Orbitals, Result, Scalar, View, ViewMut,
};

/// Rows are padded with zeros to a multiple of this many real numbers.
pub(super) const ROW_ALIGNMENT: usize = 16;
/// The value, gradient and Laplacian rows that each electron keeps.
pub(super) const VGL: usize = Derivatives::Laplacian.rows();
/// The row of the Laplacian among them.
pub(super) const LAPLACIAN: usize = VGL - 1;

/// The numbers of one walker. `state.cuh` has the same struct.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Record {
    pub sign: Complex64,
    pub logabsdet: f64,
    /// As of the last measurement, as is `residual`.
    pub kinetic_energy: f64,
    /// The largest entry of A Xᵀ s - s, for the probe vector s.
    pub residual: f64,
    pub accepted: u64,
}

impl Record {
    pub fn is_within(&self, tolerance: f64) -> bool {
        self.residual <= tolerance
    }
}

/// A tolerance that no residual is within.
pub(super) const EVERY_WALKER: f64 = -1.0;

/// Work on the whole of a walker.
#[derive(Clone, Copy)]
pub(super) enum Pass {
    /// Records the kinetic energy and the residual. Every inverse row must be current.
    Measure,
    /// Sets X to A, ready to be inverted in place.
    LoadMatrix,
}

/// A move is onto a node if less than this part of Σ |x_j φ_j| is left in its ratio. The inverse would
/// lose as many digits.
pub(super) const NODE: f64 = 1e-7;

/// Entry `electron` of the residual probe: irregular, and between 1/2 and 3/2 in size.
pub(super) fn probe_entry(electron: usize) -> f64 {
    const GOLDEN_RATIO: u32 = 0x9E37_79B9;
    let bits = (electron as u32 + 1).wrapping_mul(GOLDEN_RATIO);
    let centred = f64::from(bits as i32) / (1u64 << 31) as f64;
    centred + 0.5f64.copysign(centred)
}

pub(super) struct State {
    pub count: usize,
    pub electrons: usize,
    /// Real numbers in a padded row.
    pub width: usize,
    /// X = (A⁻¹)ᵀ as [walker][electron][width].
    pub inverse: Array<f64>,
    /// A and its derivatives as [walker][electron][VGL][width], in the precision of the table.
    pub rows: Array<u8>,
    pub positions: Array<f64>,
    /// When each electron last moved, by the clock of `Focus`.
    pub moved_at: Array<u64>,
    pub records: Array<Record>,
    /// The proposed move of one electron: its rows as [walker][VGL][width], and its position.
    pub trial_rows: Array<u8>,
    pub trial_positions: Array<f64>,
    /// Room for one row of values a walker.
    pub spare_rows: Array<u8>,
}

/// The state as kernels see it. `state.cuh` has the same struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct RawState {
    pub inverse: *mut f64,
    pub rows: *mut u8,
    pub positions: *mut f64,
    pub moved_at: *mut u64,
    pub records: *mut Record,
    pub trial_rows: *mut u8,
    pub trial_positions: *mut f64,
    pub spare_rows: *mut u8,
}

// SAFETY: tasks that share a state work on disjoint walkers.
unsafe impl Sync for RawState {}

fn real_size(orbitals: &Orbitals) -> usize {
    if orbitals.table().element.is_double() { size_of::<f64>() } else { size_of::<f32>() }
}

impl State {
    /// The memory that `count` walkers take.
    pub fn bytes(count: usize, electrons: usize, complex: bool, double: bool) -> Bytes {
        let width = (electrons * (1 + usize::from(complex))).next_multiple_of(ROW_ALIGNMENT);
        let each_number = size_of::<f64>() + VGL * if double { size_of::<f64>() } else { size_of::<f32>() };
        // The trial move takes about as much as one more electron.
        let each_electron = width * each_number + size_of::<([f64; 3], u64)>();
        Bytes(Bytes::of::<u8>(&[count, electrons + 1, each_electron]).0 + Bytes::of::<Record>(&[count]).0)
    }

    pub fn zeros(context: &Context, orbitals: &Orbitals, count: usize) -> Result<Self> {
        let (electrons, width) = (orbitals.count(), orbitals.width().next_multiple_of(ROW_ALIGNMENT));
        Ok(Self {
            count,
            electrons,
            width,
            inverse: Array::zeros(context, &[count, electrons, width])?,
            rows: Array::zeros(context, &[count, electrons, VGL, width, real_size(orbitals)])?,
            positions: Array::zeros(context, &[count, electrons, 3])?,
            moved_at: Array::zeros(context, &[count, electrons])?,
            records: Array::zeros(context, &[count])?,
            trial_rows: Array::zeros(context, &[count, VGL, width, real_size(orbitals)])?,
            trial_positions: Array::zeros(context, &[count, 3])?,
            spare_rows: Array::zeros(context, &[count, width, real_size(orbitals)])?,
        })
    }

    pub fn device(&self) -> Device {
        self.inverse.device()
    }

    pub fn raw(&mut self) -> RawState {
        RawState {
            inverse: self.inverse.pointer(),
            rows: self.rows.pointer(),
            positions: self.positions.pointer(),
            moved_at: self.moved_at.pointer(),
            records: self.records.pointer(),
            trial_rows: self.trial_rows.pointer(),
            trial_positions: self.trial_positions.pointer(),
            spare_rows: self.spare_rows.pointer(),
        }
    }

    /// The positions, and the rows as (walkers, n, VGL, n). `T` must be the orbitals' kind of number
    /// in the table's precision.
    pub fn positions_and_rows<T: Scalar>(&mut self) -> (View<'_, f64>, ViewMut<'_, T>) {
        assert_eq!(self.rows.shape().last(), Some(&size_of::<T::Real>()));
        let (n, row) = (self.electrons, self.row_stride::<T>());
        let strides = [n * VGL * row, VGL * row, row, 1];
        // SAFETY: these are the array's own dimensions, and `self` is borrowed mutably.
        let rows =
            unsafe { strided(self.rows.pointer().cast(), [self.count, n, VGL, n], strides, self.device()) };
        (self.positions.view(), rows)
    }

    /// The spare rows as (walkers, n). `T` is as for [`Self::positions_and_rows`].
    pub fn spare_rows_mut<T: Scalar>(&mut self) -> ViewMut<'_, T> {
        assert_eq!(self.spare_rows.shape().last(), Some(&size_of::<T::Real>()));
        let (shape, strides) = ([self.count, self.electrons], [self.row_stride::<T>(), 1]);
        // SAFETY: these are the array's own dimensions, and `self` is borrowed mutably.
        unsafe { strided(self.spare_rows.pointer().cast(), shape, strides, self.device()) }
    }

    /// Copies walkers, as (to, from) pairs. `source` may be this state, if no source is overwritten.
    ///
    /// # Safety
    /// Both states must be of the same orbitals and hold those walkers, and nothing else may use this one.
    pub unsafe fn copy_walkers(
        &self,
        context: &mut Context,
        source: &Self,
        pairs: &[[u32; 2]],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.inverse.copy_items(context, &source.inverse, pairs)?;
            self.rows.copy_items(context, &source.rows, pairs)?;
            self.positions.copy_items(context, &source.positions, pairs)?;
            self.moved_at.copy_items(context, &source.moved_at, pairs)?;
            self.records.copy_items(context, &source.records, pairs)
        }
    }

    fn row_stride<T: Scalar>(&self) -> usize {
        let stride = self.width / (1 + usize::from(T::COMPLEX));
        assert!(stride >= self.electrons);
        stride
    }
}

/// # Safety
/// As for [`ViewMut::from_raw`].
unsafe fn strided<'a, T: Element, const N: usize>(
    first: *mut T,
    shape: [usize; N],
    strides: [usize; N],
    device: Device,
) -> ViewMut<'a, T> {
    // SAFETY: the caller's promise.
    unsafe { ViewMut::from_raw(first, &shape, &strides.map(|stride| stride as isize), device) }
}
