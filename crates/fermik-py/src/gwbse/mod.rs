//! What `fermik.gwbse` is built on. Its Python modules hold the defaults and the documentation.

mod bse;
mod general;
mod placement;
mod screening;
mod tensor;

use std::ops::Range;

pub use bse::{Bse, oscillator_strengths};
use fermik::{Context, Device, View, ViewMut};
pub use general::{multiply_right, release_temporaries, transform, weighted_gram};
use pyo3::prelude::*;
pub use screening::{dielectric, gw_defaults, quasi_particles, rpa_energy, self_energy};
pub use tensor::Tensor;

use crate::Object;
use crate::arguments::{checked, parsed};
use crate::arrays::{Access, Library, Native, Order};
use crate::call::{Call, Operand};
use crate::errors::{exception, require};
use crate::package::imported;

/// A call on `device` that returns arrays of `library`.
fn call_on<'py>(library: Library<'py>, device: Device) -> PyResult<Call<'py>> {
    if device != Device::Cpu {
        imported!(library.py(), "fermik._cuda", "load_dense_algebra")?.call0()?;
    }
    Ok(Call::new(library, device)?.streaming())
}

/// The device of this name, or else the one that holds `array`.
fn chosen_device(name: Option<&Object<'_>>, array: &Object<'_>) -> PyResult<Device> {
    name.map_or_else(|| Ok(Library::of(array)?.device), parsed)
}

/// Lets `work` fill the caller's `out`, or else a new array of this shape, and returns that.
fn fill<'py>(
    mut call: Call<'py>,
    out: Option<&Object<'py>>,
    (shape, order): (&[usize], Order),
    work: impl FnOnce(&mut Context, &mut ViewMut<'_, f64>) -> fermik::Result<()> + Send,
) -> PyResult<Object<'py>> {
    let mut result: Operand<'py, f64> = match out {
        Some(out) => call.write("out", out, call.borrow(out, Access::Write)?, order)?,
        None => call.output(shape)?,
    };
    let mut view = result.view_mut();
    call.run(move |context| work(context, &mut view))?;
    call.result(result)
}

/// The elements of an argument, which must have this shape; `None` admits any extent.
fn on_host<T: Native>(name: &str, object: &Object<'_>, shape: &[Option<usize>]) -> PyResult<Vec<T>> {
    let mut call = Call::beside(object)?;
    let array = call.input::<T>(name, object, Order::Contiguous)?;
    let (found, view) = (array.shape(), array.view());
    let axes = shape.len();
    require!(found.len() == axes, "{name} has shape {found:?}, but the number of its axes must be {axes}");
    let wanted: Vec<_> = shape.iter().zip(found).map(|(wanted, &found)| wanted.unwrap_or(found)).collect();
    require!(found == wanted, "{name} has shape {found:?}, but must have shape {wanted:?}");
    call.run(|context| context.to_vec(&view))
}

/// An argument with one axis, on the host.
fn list(name: &str, object: &Object<'_>) -> PyResult<Vec<f64>> {
    on_host(name, object, &[None])
}

/// Host data as an array of `library`.
fn array_of<'py, T: Native>(library: &Library<'py>, data: &[T], shape: &[usize]) -> PyResult<Object<'py>> {
    Call::new(library.clone(), library.device)?.result_from(&View::new(data, shape).map_err(exception)?)
}

/// A `range` or a pair `(start, stop)` of orbitals. Use it in `from_py_with`.
fn orbitals(value: &Object<'_>) -> PyResult<Option<Range<usize>>> {
    let ends = imported!(value.py(), "fermik.gwbse._arguments", "ends")?.call1((value,))?;
    Ok(checked::<Option<(usize, usize)>>(&ends)?.map(|(start, stop)| start..stop))
}
