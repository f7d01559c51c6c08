//! The determinants and statuses that a batch returns.

use super::InverseOptions;
use super::job::{Job, Matrices};
use crate::{Array, Context, Device, Result, Scalar, Status, ViewMut};

/// The determinants of a batch. Each array has the shape of the batch.
pub struct Determinants<T> {
    /// `det / |det|`: 0 for a singular matrix, NaN for one that is not finite.
    pub sign: Array<T>,
    /// `ln |det|`: minus infinity for a singular matrix, NaN for one that is not finite.
    pub logabsdet: Array<f64>,
    /// A [`Status`] as a number; 0 is good.
    pub status: Array<i32>,
}

impl<T: Scalar> Determinants<T> {
    /// Room for the determinants of a batch of this shape.
    pub fn zeros(context: &Context, batch: &[usize]) -> Result<Self> {
        Ok(Self {
            sign: Array::zeros(context, batch)?,
            logabsdet: Array::zeros(context, batch)?,
            status: Array::zeros(context, batch)?,
        })
    }

    /// Borrows the arrays as the output of a call.
    pub fn view_mut(&mut self) -> DeterminantsMut<'_, T> {
        DeterminantsMut {
            sign: self.sign.view_mut(),
            logabsdet: self.logabsdet.view_mut(),
            status: self.status.view_mut(),
        }
    }
}

/// The caller's contiguous arrays for the fields of [`Determinants`].
pub struct DeterminantsMut<'a, T> {
    /// See [`Determinants::sign`].
    pub sign: ViewMut<'a, T>,
    /// See [`Determinants::logabsdet`].
    pub logabsdet: ViewMut<'a, f64>,
    /// See [`Determinants::status`].
    pub status: ViewMut<'a, i32>,
}

impl<T: Scalar> DeterminantsMut<'_, T> {
    pub(crate) fn require(&self, device: Device, batch: &[usize]) -> Result<()> {
        self.sign.require_contiguous("sign", device, batch)?;
        self.logabsdet.require_contiguous("logabsdet", device, batch)?;
        self.status.require_contiguous("status", device, batch)
    }

    /// The job that writes these `items`.
    pub(super) fn job(
        &mut self,
        n: usize,
        items: std::ops::Range<usize>,
        input: Matrices<T>,
        output: Option<Matrices<T>>,
        in_place: bool,
        options: InverseOptions,
    ) -> Job<T> {
        Job {
            n,
            count: items.len(),
            input,
            output: output.map(|output| if options.transpose { output.transposed() } else { output }),
            in_place,
            widen: options.widen,
            sign: self.sign.as_mut_ptr().wrapping_add(items.start),
            logabsdet: self.logabsdet.as_mut_ptr().wrapping_add(items.start),
            status: self.status.as_mut_ptr().wrapping_add(items.start),
        }
    }

    /// With `options.check`, waits and fails on the first status that is not good.
    pub(super) fn finish(&self, context: &Context, options: InverseOptions) -> Result<()> {
        if !options.check || self.status.is_empty() {
            return Ok(());
        }
        if self.status.device() != Device::Cpu {
            return Status::check("matrix", &context.to_vec(&self.status)?);
        }
        // SAFETY: the view is contiguous and on the host.
        Status::check("matrix", unsafe {
            std::slice::from_raw_parts(self.status.as_ptr(), self.status.len())
        })
    }
}
