//! The methods of `fermik.Orbitals` that take rows of an inverse.

use fermik::{Derivatives, Scalar};
use pyo3::prelude::*;

use crate::Object;
use crate::arrays::{Access, Borrowed, Dtype, Library, Native, Order, with_scalar};
use crate::call::{Call, Operand};
use crate::orbitals::{Orbitals, split};
use crate::package::{imported, named_tuple};

#[pymethods]
impl Orbitals {
    /// The ratios Σ_j φ_j(r) x_j of virtual particles, without conjugation.
    ///
    /// Args:
    ///     r: Shape (walkers, points, 3), or with `counts` (total, 3), walker by walker.
    ///     rows: Each walker's x, of shape (walkers, n). The result has their precision.
    ///     counts: The number of points of each walker, if they differ.
    ///
    /// Returns:
    ///     An array of the shape of `r` without its last axis.
    #[pyo3(signature = (r, rows, counts=None))]
    fn ratios<'py>(
        &self,
        r: &Object<'py>,
        rows: &Object<'py>,
        counts: Option<&Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (dtype, arguments) = Arguments::new(&self.0, r, rows)?;
        with_scalar!(dtype, ratios_as(arguments, counts))
    }

    /// One trial move a walker, in one pass over the table.
    ///
    /// Args:
    ///     r: Shape (walkers, 3).
    ///     rows: Each walker's inverse row x, of shape (walkers, n). The results have their precision.
    ///
    /// Returns:
    ///     `vgl` as from the method of that name, the `ratio` Σ_j φ_j x_j (walkers,), and the `gradient`
    ///     Σ_j ∇φ_j x_j / ratio (walkers, 3).
    fn vgl_ratio<'py>(&self, r: &Object<'py>, rows: &Object<'py>) -> PyResult<Object<'py>> {
        let (dtype, arguments) = Arguments::new(&self.0, r, rows)?;
        with_scalar!(dtype, vgl_ratio_as(arguments))
    }
}

struct Arguments<'a, 'py> {
    orbitals: &'a fermik::Orbitals,
    call: Call<'py>,
    r: Operand<'py, f64>,
    rows: Borrowed<'py>,
}

impl<'a, 'py> Arguments<'a, 'py> {
    /// Also returns the type of the results: the orbitals' kind of number, in the rows' precision.
    fn new(orbitals: &'a fermik::Orbitals, r: &Object<'py>, rows: &Object<'py>) -> PyResult<(Dtype, Self)> {
        let mut call = Call::new(Library::of(r)?, orbitals.device())?;
        let (r, rows) = (call.input("r", r, Order::Contiguous)?, call.borrow(rows, Access::Read)?);
        let dtype = match rows.layout.dtype.scalar("rows")? {
            Dtype { kind: b'f', size } if orbitals.is_complex() => Dtype { kind: b'c', size: 2 * size },
            dtype => dtype,
        };
        Ok((dtype, Self { orbitals, call, r, rows }))
    }
}

fn ratios_as<'py, T: Scalar + Native>(
    arguments: Arguments<'_, 'py>,
    counts: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let Arguments { orbitals, mut call, r, rows } = arguments;
    let counts = counts.map(|counts| call.numbers("counts", counts)).transpose()?;
    let rows = call.read::<T>("rows", rows, Order::DenseRows)?;
    let mut ratios = call.output::<T>(r.leading_shape())?;
    let (r, rows, mut view) = (r.view(), rows.view(), ratios.view_mut());
    call.run(move |context| match counts {
        Some(counts) => orbitals.ragged_ratios(context, &r, &counts, &rows, &mut view),
        None => orbitals.ratios(context, &r, &rows, &mut view),
    })?;
    call.result(ratios)
}

fn vgl_ratio_as<'py, T: Scalar + Native>(arguments: Arguments<'_, 'py>) -> PyResult<Object<'py>> {
    let Arguments { orbitals, mut call, r, rows } = arguments;
    let rows = call.read::<T>("rows", rows, Order::DenseRows)?;
    let walkers = rows.shape().first().copied().unwrap_or(1);
    let shape = [walkers, Derivatives::Laplacian.rows(), orbitals.count()];
    let mut results = [call.output::<T>(&shape)?, call.output(&[walkers])?, call.output(&[walkers, 3])?];
    let (r, rows, [mut vgl, mut ratio, mut gradient]) =
        (r.view(), rows.view(), results.each_mut().map(Operand::view_mut));
    call.run(move |context| orbitals.vgl_ratio(context, &r, &rows, &mut vgl, &mut ratio, &mut gradient))?;
    let mut results = call.results(results)?;
    results[0] = split(&call.library, Derivatives::Laplacian, results[0].clone(), &shape)?;
    named_tuple(imported!(call.library.py(), "fermik._results", "VglRatio")?, results)
}
