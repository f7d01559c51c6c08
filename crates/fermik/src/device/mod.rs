//! Where work runs and where data lives: the layer under every family of kernels.

mod array;
mod bytes;
mod context;
mod counters;
pub(crate) mod cuda;
pub(crate) mod dense;
pub(crate) mod exponents;
pub(crate) mod gather;
mod idle;
pub(crate) mod logarithm;
mod memory;
mod monitor;
mod node;
pub(crate) mod pivot;
pub(crate) mod product;
pub(crate) mod random;
mod ranks;
mod scalar;
mod shared;
pub(crate) mod shuffle;
pub(crate) mod simd;
pub(crate) mod sine;
pub(crate) mod threads;
mod trace;
mod view;

use std::fmt;
use std::str::FromStr;

pub use array::Array;
pub use bytes::Bytes;
pub use context::Context;
pub use counters::UpdateCounts;
pub use cuda::{Event, GpuInfo, Stream};
pub(crate) use memory::{Buffer, Scratch};
pub(crate) use monitor::pulse;
pub use monitor::{Monitor, Progress};
pub use node::Node;
pub(crate) use node::Replica;
pub use ranks::{Collective, Ranks};
pub use scalar::{Complex32, Complex64, Element, Real, Scalar};
pub use simd::SimdLevel;
pub use threads::default_threads;
pub(crate) use trace::Cost;
pub(crate) use view::{Run, runs};
pub use view::{View, ViewMut};

use crate::error::require;
use crate::{Error, Result};

/// A processor with its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    /// The host's cores.
    Cpu,
    /// An NVIDIA GPU, by its CUDA ordinal.
    Cuda(usize),
}

/// The CPU, then every GPU that the driver reports.
pub fn devices() -> Vec<Device> {
    let gpus = (0..cuda::gpu_count().unwrap_or(0)).map(Device::Cuda);
    std::iter::once(Device::Cpu).chain(gpus).collect()
}

impl Device {
    /// Fails unless the argument `name`, which lies on `place`, is on this device.
    #[inline]
    pub(crate) fn require_argument(self, name: &str, place: Self) -> Result<()> {
        require!(place == self, "{name} is on {place}, but the call runs on {self}; move it there");
        Ok(())
    }

    /// Fails unless a call on the object `name`, which cannot leave its `home`, runs on this device.
    #[inline]
    pub(crate) fn require_object(self, name: &str, home: Self) -> Result<()> {
        require!(home == self, "{name} is on {home}, but the call runs on {self}; use a context on {home}");
        Ok(())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            _ => name.strip_prefix("cuda:").and_then(|n| n.parse().ok()).map(Self::Cuda),
        }
        .ok_or_else(|| Error::Argument(format!("unknown device {name:?}; use cpu, cuda or cuda:N")))
    }
}
