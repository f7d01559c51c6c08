//! Orbitals on a GPU.

use std::ffi::CStr;

use super::evaluate::Job;
use super::ratios::Ratios;
use super::{OrbitalKind, Orbitals, RawOrbitals};
use crate::device::cuda::{COMPLEX_SOURCE, Launch, Program, Queue, REDUCE_SOURCE, WARP};
use crate::{Derivatives, Real, Result, TableShape, TableType, spline};

pub(crate) const SOURCE: &str = include_str!("orbitals.cuh");
const MAX_THREADS: usize = 256;

/// What device code that evaluates orbitals is specialised for.
#[derive(Clone, Copy)]
pub(crate) struct Variant {
    pub table: TableShape,
    pub kind: OrbitalKind,
}

impl Variant {
    pub fn of(orbitals: &Orbitals) -> Self {
        Self { table: orbitals.table(), kind: orbitals.kind() }
    }

    /// Variants that between them reach all the code.
    pub fn samples() -> [Self; 3] {
        use OrbitalKind::*;
        [
            (TableType::F32, ComplexToReal, 416),
            (TableType::F64, RealToReal, 5),
            (TableType::I16, ComplexToComplex, 112),
        ]
        .map(|(element, kind, splines)| Self { table: TableShape { grid: [8; 3], splines, element }, kind })
    }

    /// Threads of a block that take the pairs of columns in equal rounds.
    pub fn threads(&self) -> usize {
        let pairs = self.table.splines.div_ceil(2);
        pairs.div_ceil(pairs.div_ceil(MAX_THREADS)).next_multiple_of(WARP)
    }

    /// `program` with the macros that `orbitals.cuh` needs.
    pub fn specialise(&self, program: Program) -> Program {
        self.table
            .specialise(program)
            .flag("HAS_PHASE", self.kind != OrbitalKind::RealToReal)
            .number("THREADS", self.threads())
    }
}

fn program<O: Real>(variant: Variant, set: Derivatives) -> Program {
    const SOURCES: &[&str] = &[COMPLEX_SOURCE, spline::CUDA_SOURCE, SOURCE, include_str!("evaluate.cu")];
    variant
        .specialise(Program::new("orbitals", SOURCES))
        .number("SET_NUMBER", set as usize)
        .text("OUTPUT", O::CUDA_NAME)
}

/// # Safety
/// The job's pointers must be valid on the queue's GPU, which must hold the orbitals.
pub(super) unsafe fn evaluate<O: Real>(
    queue: &Queue,
    orbitals: &Orbitals,
    set: Derivatives,
    job: &Job<O>,
) -> Result<()> {
    let program = program::<O>(Variant::of(orbitals), set);
    // SAFETY: the caller's promise.
    unsafe { launch(queue, orbitals, (&program, c"evaluate"), job.count, *job) }
}

fn ratios_program<X: Real, O: Real>(variant: Variant, set: Derivatives) -> Program {
    const SOURCES: &[&str] =
        &[COMPLEX_SOURCE, REDUCE_SOURCE, spline::CUDA_SOURCE, SOURCE, include_str!("ratios.cu")];
    variant
        .specialise(Program::new("ratios", SOURCES))
        .number("SET_NUMBER", set as usize)
        .text("ENTRY", X::CUDA_NAME)
        .flag("IS_COMPLEX_ROW", variant.kind.parts() == 2)
        .text("OUTPUT", O::CUDA_NAME)
}

/// # Safety
/// As for [`evaluate`].
pub(super) unsafe fn ratios<X: Real, O: Real>(
    queue: &Queue,
    orbitals: &Orbitals,
    job: &Ratios<X, O>,
) -> Result<()> {
    let program = ratios_program::<X, O>(Variant::of(orbitals), job.set());
    // SAFETY: the caller's promise.
    unsafe { launch(queue, orbitals, (&program, c"ratios"), job.count, *job) }
}

/// # Safety
/// The kernel's parameter must be the orbitals and then `job`, which must be valid for them.
unsafe fn launch<J>(
    queue: &Queue,
    orbitals: &Orbitals,
    (program, kernel): (&Program, &'static CStr),
    blocks: usize,
    job: J,
) -> Result<()> {
    #[repr(C)]
    struct Arguments<J>(RawOrbitals, J);
    let launch = Launch { program, kernel, blocks, threads: Variant::of(orbitals).threads(), shared: 0 };
    // SAFETY: the caller's promise.
    unsafe { queue.launch(launch, &Arguments(orbitals.raw(), job)) }
}

/// Programs that between them reach all of this family's device code.
pub(crate) fn sample_programs() -> Vec<Program> {
    let [first, second, third] = Variant::samples();
    vec![
        program::<f32>(first, Derivatives::Value),
        program::<f32>(first, Derivatives::Laplacian),
        program::<f64>(second, Derivatives::Hessian),
        program::<f64>(third, Derivatives::Third),
        ratios_program::<f64, f32>(first, Derivatives::Laplacian),
        ratios_program::<f32, f32>(third, Derivatives::Value),
    ]
}
