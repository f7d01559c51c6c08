//! Copying, pickling and storing `fermik.Orbitals`.

use fermik::{Context, Device};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::Object;
use crate::arrays::Library;
use crate::call::Call;
use crate::errors::{checked, parsed};
use crate::orbitals::Orbitals;
use crate::package::imported;

/// Runs work that takes no arrays.
pub fn run_on<R: Send>(
    py: Python<'_>,
    device: Device,
    work: impl FnOnce(&mut Context) -> fermik::Result<R> + Send,
) -> PyResult<R> {
    Call::new(Library::numpy(py), device)?.run(work)
}

#[pymethods]
impl Orbitals {
    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(this: Py<Self>, _memo: &Object<'_>) -> Py<Self> {
        this
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let orbitals = &this.get().0;
        let reduce = imported!(this.py(), "fermik._pickling", "reduce")?;
        reduce.call1((this, orbitals.table_id(), orbitals.columns().to_vec()))
    }

    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let len = run_on(py, self.0.device(), |context| self.0.byte_len(context))?;
        PyBytes::new_with(py, len, |out| {
            run_on(py, self.0.device(), |context| self.0.write_bytes(context, out))
        })
    }

    #[staticmethod]
    fn _from_bytes(
        py: Python<'_>,
        data: &[u8],
        #[pyo3(from_py_with = parsed)] device: Device,
    ) -> PyResult<Self> {
        run_on(py, device, |context| fermik::Orbitals::from_bytes(context, data)).map(Self)
    }

    fn _with_columns(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = checked)] columns: Vec<u32>,
        #[pyo3(from_py_with = checked)] kinetic_energy: Option<f64>,
    ) -> PyResult<Self> {
        run_on(py, self.0.device(), |context| self.0.with_columns(context, &columns, kinetic_energy))
            .map(Self)
    }
}
