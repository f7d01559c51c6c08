//! What the extension uses from the package's Python modules.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Object;

/// An attribute of a module, which is imported on first use.
macro_rules! imported {
    ($py:expr, $module:literal, $name:literal) => {{
        static ITEM: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        ITEM.import($py, $module, $name)
    }};
}
pub(crate) use imported;

/// An instance of a named tuple, made without its slow constructor.
pub fn named_tuple<'py>(
    class: &Object<'py>,
    fields: impl IntoIterator<Item = Object<'py>, IntoIter: ExactSizeIterator>,
) -> PyResult<Object<'py>> {
    let py = class.py();
    imported!(py, "fermik._results", "new_tuple")?.call1((class, PyTuple::new(py, fields)?))
}
