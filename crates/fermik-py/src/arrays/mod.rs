//! Arrays of any Python library, as addresses and strides.

mod dlpack;
mod dtype;
mod host;
mod layout;
mod library;

pub(crate) use dtype::with_scalar;
pub use dtype::{Dtype, Native};
pub use layout::{Layout, Order, overlap};
pub use library::{Access, Borrowed, Library};
