//! NumPy's arrays, which stand for all arrays on the host.

use std::ptr::null_mut;

use fermik::{Bytes, Device};
use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, get_type_object};
use numpy::{PY_ARRAY_API, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::layout::Axes;
use super::{Dtype, Layout, Native};
use crate::Object;
use crate::errors::OutOfMemoryError;

/// Whether this is an `ndarray`, and not of a subclass that gives its elements another meaning.
pub fn is_plain(object: &Object<'_>) -> bool {
    // SAFETY: the pointer is to a live object.
    unsafe { numpy::npyffi::PyArray_CheckExact(object.py(), object.as_ptr()) != 0 }
}

pub fn layout(array: &Object<'_>) -> PyResult<Layout> {
    let array = array.cast::<PyUntypedArray>()?;
    let descriptor = array.dtype();
    // SAFETY: the pointer is to a live array.
    let fields = unsafe { &(*array.as_array_ptr()).fields };
    Ok(Layout {
        address: fields.data.expose_provenance(),
        shape: Axes::from_slice(array.shape()),
        strides: Axes::from_slice(array.strides()),
        dtype: Dtype::of(&descriptor),
        device: Device::Cpu,
        native_byte_order: descriptor.is_native_byteorder() != Some(false),
        writable: fields.flags & NPY_ARRAY_WRITEABLE != 0,
    })
}

/// A row-major array with arbitrary content. `PyArray::new` would panic if memory runs out.
pub fn empty<'py, T: Native>(py: Python<'py>, shape: &[usize]) -> PyResult<Object<'py>> {
    // SAFETY: NumPy takes over the descriptor, only reads the extents, and returns a new reference.
    let array = unsafe {
        let (class, descriptor) =
            (get_type_object(py, NpyTypes::PyArray_Type), numpy::dtype::<T::InNumpy>(py).into_dtype_ptr());
        let (rank, extents) = (shape.len() as i32, shape.as_ptr().cast_mut().cast());
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            descriptor,
            rank,
            extents,
            null_mut(),
            null_mut(),
            0,
            null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)
    };
    array.map_err(|cause| {
        let size = Bytes::of::<T>(shape);
        OutOfMemoryError::new_err(format!("cannot make a result of shape {shape:?}, {size} ({cause})"))
    })
}

/// A NumPy scalar for an array without axes, as NumPy's own functions return.
pub fn unwrap_scalar(array: Object<'_>) -> PyResult<Object<'_>> {
    let (py, array) = (array.py(), array.cast_into::<PyUntypedArray>()?);
    // SAFETY: NumPy takes over the reference to the array, and returns a new one.
    unsafe { Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast())) }
}
