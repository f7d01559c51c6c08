//! Keeps the inverses true: passes moves on, probes the residual, and inverts afresh where that has grown.

use super::state::{EVERY_WALKER, Pass, State};
use super::{Walkers, cpu, cuda};
use crate::inverse::inverse_listed;
use crate::{
    Array, Complex64, Context, Derivatives, Determinants, InverseOptions, MatrixList, Result, Scalar, Status,
    View, ViewMut,
};

/// Stands for the unprobed moves while a refresh is unfinished, so that any later call starts with the probe.
pub(super) const UNFINISHED: usize = usize::MAX;

impl Walkers {
    /// Brings every row up to date, and records each kinetic energy and residual.
    pub(super) fn measure(&mut self, context: &mut Context) -> Result<()> {
        self.orbitals.require_device(context)?;
        self.shift(context, None)?;
        self.run(context, Pass::Measure, EVERY_WALKER)?;
        self.unprobed = 0;
        self.review(context)
    }

    /// Makes the inverse row of `electron` current, or with `None` every row.
    pub(super) fn shift(&mut self, context: &mut Context, electron: Option<usize>) -> Result<()> {
        self.focus.shift(electron, |order| match context.queue() {
            None => cpu::spread(context, &self.orbitals, &mut self.state, order),
            Some(queue) => cuda::spread(queue, &self.orbitals, &mut self.state, order),
        })
    }

    /// Runs `pass` on the walkers whose residual is not within `tolerance`.
    fn run(&mut self, context: &mut Context, pass: Pass, tolerance: f64) -> Result<()> {
        match context.queue() {
            None => cpu::run(context, &self.orbitals, &mut self.state, pass, tolerance),
            Some(queue) => cuda::run(queue, &self.orbitals, &mut self.state, pass, tolerance),
        }
    }

    /// Fetches a measurement, and repeats it with a fresh inverse wherever the probe asks for one.
    pub(super) fn review(&mut self, context: &mut Context) -> Result<()> {
        self.fetch_records(context)?;
        let stale = self.records.iter().filter(|record| !record.is_within(self.tolerance)).count();
        if stale == 0 {
            return Ok(());
        }
        self.refreshes += stale as u64;
        self.refresh(context, self.tolerance)?;
        self.run(context, Pass::Measure, self.tolerance)?;
        self.fetch_records(context)
    }

    pub(super) fn fetch_records(&mut self, context: &Context) -> Result<()> {
        context.copy(&self.state.records.view(), &mut ViewMut::new(&mut self.records, &[self.state.count])?)
    }

    pub(super) fn evaluate_rows<T: Scalar>(&mut self, context: &mut Context) -> Result<()> {
        let (positions, mut rows) = self.state.positions_and_rows::<T>();
        self.orbitals.evaluate_into(context, Derivatives::Laplacian, &positions, &mut rows)
    }

    /// Computes inverse and determinant afresh for the walkers whose residual is not within `tolerance`.
    pub(super) fn refresh(&mut self, context: &mut Context, tolerance: f64) -> Result<()> {
        // X holds no inverse from here on, and the inversion may run out of memory.
        self.unprobed = UNFINISHED;
        self.run(context, Pass::LoadMatrix, tolerance)?;
        let stale: Vec<_> =
            (0..self.count()).filter(|&index| !self.records[index].is_within(tolerance)).collect();
        let status = match self.orbitals.is_complex() {
            false => self.invert::<f64>(context, &stale)?,
            true => self.invert::<Complex64>(context, &stale)?,
        };
        context.copy(&View::new(&self.records, &[self.count()])?, &mut self.state.records.view_mut())?;
        self.unprobed = 0;
        Status::check("the Slater matrix of walker", &status)
    }

    /// Inverts the matrices that X holds, enters their determinants, and returns every walker's status.
    fn invert<T: Scalar<Real = f64>>(
        &mut self,
        context: &mut Context,
        walkers: &[usize],
    ) -> Result<Vec<i32>> {
        let State { electrons, width, .. } = self.state;
        let address =
            |&index: &usize| self.state.inverse.pointer().wrapping_add(index * electrons * width) as usize;
        let addresses =
            Array::from_slice(context, &walkers.iter().map(address).collect::<Vec<_>>(), &[walkers.len()])?;
        let matrices =
            MatrixList { addresses: addresses.view(), row_stride: width / self.orbitals.kind().parts() };
        let mut found = Determinants::<T>::zeros(context, &[walkers.len()])?;
        let options = InverseOptions { transpose: true, check: false, ..InverseOptions::default() };
        // SAFETY: the addresses are those of distinct walkers' inverses, whose entries are `T`.
        unsafe { inverse_listed(context, electrons, &matrices, None, &mut found.view_mut(), options)? };
        let (signs, logs, codes) =
            (found.sign.to_vec(context)?, found.logabsdet.to_vec(context)?, found.status.to_vec(context)?);
        let mut status = vec![Status::Good as i32; self.count()];
        for (item, &index) in walkers.iter().enumerate() {
            (self.records[index].sign, self.records[index].logabsdet) = (signs[item].cast(), logs[item]);
            status[index] = codes[item];
        }
        Ok(status)
    }
}
