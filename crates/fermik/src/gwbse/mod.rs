//! The contractions of GW and the Bethe-Salpeter equation, on a three-centre tensor.
//!
//! Everything is real `f64`, in hartree. `i, j` are occupied orbitals, `a, b` virtual ones, `p, q, m` any,
//! and `P` auxiliary functions. Arrays may lie on the context's device or on the host, with any strides.
//! Long calls report to the context's [`crate::Monitor`].

mod bse;
mod continuation;
mod frequencies;
mod from_ao;
mod general;
mod gram;
mod messages;
mod operands;
mod pairs;
mod parts;
mod screening;
mod self_energy;
mod store;
mod team;
mod tensor;

pub use bse::{Bse, BseOptions, Excitations, Route, SolveOptions, Spin, Terms};
pub use continuation::QuasiParticle;
pub use from_ao::TensorBuilder;
pub use general::{multiply_right, transform, transform_into};
pub use gram::{weighted_gram, weighted_gram_into};
pub use screening::{Channel, dielectric, dielectric_into, rpa_energy};
pub use self_energy::{GwOptions, SelfEnergy, self_energy};
pub use team::Team;
pub use tensor::{Tensor, TensorOptions};
