//! Files on disk. This is the only module that knows HDF5.

mod bytes;
mod eshdf;
mod hdf5;

pub use eshdf::OrbitalFile;
