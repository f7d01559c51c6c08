//! The CPU's instruction sets, and the ways into code that is compiled for the one chosen at run time.
//!
//! A kernel is written once over [`Vector`] and entered through [`SimdLevel::dispatch`] or, as an
//! expression, [`with_simd`]. Everything that it calls must be `#[inline(always)]`: only inlined code is
//! compiled for the chosen level.

mod lanes;
mod prefetch;
mod vector;

use std::fmt;

pub(super) use lanes::Lanes;
pub(crate) use prefetch::{prefetch, prefetch_near};
pub(crate) use pulp::{Simd, WithSimd};
pub(crate) use vector::Vector;

use crate::{Error, Result};

/// Bytes in a cache line, and in the widest vector.
pub(crate) const CACHE_LINE: usize = 64;

/// An instruction set that this machine has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(pub(crate) Level);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
}

impl SimdLevel {
    /// Every level that this machine has, widest last.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            Some(Level::Portable),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Level::Avx512),
        ];
        levels.into_iter().flatten().map(Self)
    }

    /// The widest level that this machine has.
    pub fn widest() -> Self {
        Self::available().last().unwrap_or(Self(Level::Portable))
    }

    /// The level that `FERMIK_SIMD` names, or else the widest.
    pub(crate) fn chosen() -> Result<Self> {
        let Ok(name) = std::env::var("FERMIK_SIMD") else { return Ok(Self::widest()) };
        Self::available().find(|level| level.to_string() == name).ok_or_else(|| {
            let names: Vec<_> = Self::available().map(|level| level.to_string()).collect();
            Error::Argument(format!("FERMIK_SIMD is {name:?}, but this CPU has {}", names.join(", ")))
        })
    }

    /// Runs `kernel` compiled for this level.
    #[inline]
    pub(crate) fn dispatch<K: WithSimd>(self, kernel: K) -> K::Output {
        match self.0 {
            Level::Portable => pulp::Scalar128b.vectorize(kernel),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) => Simd::vectorize(simd, kernel),
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(simd) => Simd::vectorize(simd, kernel),
        }
    }
}

impl fmt::Display for SimdLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
        })
    }
}

/// A closure that consumes this can be called only once. Any other is called through a shim, which
/// the compiler may decline to inline, and then compiles without the instruction set.
#[cfg(target_arch = "x86_64")]
pub(crate) struct Once;

#[cfg(target_arch = "x86_64")]
impl Once {
    #[inline(always)]
    pub fn consume(self) {}
}

/// Evaluates `$body` compiled for a [`SimdLevel`], with `$simd` bound to its instruction set.
macro_rules! with_simd {
    ($level:expr, |$simd:ident| $body:expr) => {
        match $level.0 {
            $crate::device::simd::Level::Portable => {
                let $simd = pulp::Scalar128b;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::device::simd::Level::Avx2($simd) => $crate::device::simd::with_simd!(@in $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::device::simd::Level::Avx512($simd) => $crate::device::simd::with_simd!(@in $simd, $body),
        }
    };
    (@in $simd:ident, $body:expr) => {{
        let once = $crate::device::simd::Once;
        $simd.vectorize(
            #[inline(always)]
            || {
                once.consume();
                $body
            },
        )
    }};
}
pub(crate) use with_simd;
