//! Dense algebra on a GPU. The libraries count by columns, so they see each row-major matrix transposed.

use cudarc::cublas::sys::{self as blas, cublasFillMode_t, cublasOperation_t};
use cudarc::cusolver::sys as solver;

use super::{Entries, Join, Matrix, Owned, Product};
use crate::device::cuda::{COMPLEX_SOURCE, Launch, Program, Queue, REDUCE_SOURCE};
use crate::error::require;
use crate::{Context, Error, Result};

const THREADS: usize = 256;
/// As in dense.cu.
const DEPTH: usize = 4;
/// The side of the square that a block covers where reads and writes run across each other.
const SQUARE: usize = THREADS.isqrt();

/// cuSOLVER counts the entries of a matrix in 32 bits.
const MAX_FACTORED_ORDER: usize = i32::MAX.isqrt() as usize;

/// The lower triangle of a row-major matrix.
const LOWER: cublasFillMode_t = cublasFillMode_t::CUBLAS_FILL_MODE_UPPER;
const AS_IT_IS: cublasOperation_t = cublasOperation_t::CUBLAS_OP_N;
const TRANSPOSED: cublasOperation_t = cublasOperation_t::CUBLAS_OP_T;

pub(crate) fn program() -> Program {
    const SOURCES: &[&str] = &[COMPLEX_SOURCE, REDUCE_SOURCE, include_str!("dense.cu")];
    Program::new("dense", SOURCES).number("THREADS", THREADS).number("SQUARE", SQUARE)
}

/// `Matrix` in dense.cu.
#[repr(C)]
struct Raw(*mut f64, [isize; 3]);

fn raw(matrix: Matrix<'_>) -> Raw {
    Raw(matrix.pointer, matrix.strides)
}

fn narrow(size: usize) -> Result<i32> {
    require!(
        size <= i32::MAX as usize,
        "a matrix has {size} rows or columns, but cuBLAS counts them in 32 bits"
    );
    Ok(size as i32)
}

/// The step between rows, if they are contiguous and apart.
fn pitch(matrix: Matrix<'_>) -> Option<i32> {
    let [item, row, column] = matrix.strides;
    let row = if matrix.rows == 1 { matrix.columns as isize } else { row };
    let suits = (column == 1 || matrix.columns == 1) && row >= matrix.columns as isize && item >= 0;
    row.max(1).try_into().ok().filter(|_| suits)
}

/// A factor as cuBLAS takes it, from a copy if its strides do not suit.
struct Factor {
    pointer: *const f64,
    operation: cublasOperation_t,
    pitch: i32,
    item_stride: i64,
    _copy: Option<Owned>,
}

impl Factor {
    fn new(context: &mut Context, matrix: Matrix<'_>) -> Result<Self> {
        let (pointer, item_stride) = (matrix.pointer.cast_const(), matrix.strides[0] as i64);
        let forms = [(AS_IT_IS, pitch(matrix)), (TRANSPOSED, pitch(matrix.t()))];
        if let Some((operation, pitch)) = forms.into_iter().find_map(|(form, pitch)| Some((form, pitch?))) {
            return Ok(Self { pointer, operation, pitch, item_stride, _copy: None });
        }
        narrow(matrix.columns)?;
        let copy = context.fetch(if item_stride == 0 { matrix.item(0) } else { matrix })?;
        let factor = Self::new(context, copy.matrix().broadcast(matrix.shape()))?;
        Ok(Self { _copy: Some(copy), ..factor })
    }
}

pub(super) fn multiply(context: &mut Context, product: Product<'_>) -> Result<()> {
    let Product { out, adds, scale, a, b } = product;
    let keep = f64::from(adds);
    if out.len() == 0 || a.columns == 0 {
        return context.add_constant(out, 0.0, keep);
    }
    // cuBLAS wants the items of the result apart from each other.
    let is_apart = out.items == 1 || out.strides[0] as usize >= out.rows * pitch(out).unwrap_or(0) as usize;
    let Some(out_pitch) = pitch(out).filter(|_| is_apart) else {
        if pitch(out).is_none() && pitch(out.t()).is_some() {
            return multiply(context, product.t());
        }
        narrow(out.columns)?;
        let dense = context.temporary(out.shape())?;
        multiply(context, Product { out: dense.matrix(), adds: false, ..product })?;
        return context.combine(out, 1.0, dense.matrix(), keep);
    };
    let (rows, columns, depth, items) =
        (narrow(out.rows)?, narrow(out.columns)?, narrow(a.columns)?, narrow(out.items)?);
    let (a, b, stride) = (Factor::new(context, a)?, Factor::new(context, b)?, out.strides[0] as i64);
    // SAFETY: the shapes were checked, and each matrix is valid on this GPU.
    context.gpu_queue().with_blas(|handle| unsafe {
        #[rustfmt::skip]
        let status = match items {
            1 => blas::cublasDgemm_v2(
                handle, b.operation, a.operation, columns, rows, depth, &scale,
                b.pointer, b.pitch, a.pointer, a.pitch, &keep, out.pointer, out_pitch,
            ),
            _ => blas::cublasDgemmStridedBatched(
                handle, b.operation, a.operation, columns, rows, depth, &scale,
                b.pointer, b.pitch, b.item_stride, a.pointer, a.pitch, a.item_stride,
                &keep, out.pointer, out_pitch, stride, items,
            ),
        };
        status
    })
}

pub(super) fn add_gram(context: &mut Context, out: Matrix<'_>, scale: f64, a: Matrix<'_>) -> Result<()> {
    let (order, depth, a) = (narrow(out.rows)?, narrow(a.rows)?, Factor::new(context, a)?);
    // SAFETY: as in `multiply`.
    context.gpu_queue().with_blas(|handle| unsafe {
        blas::cublasDsyrk_v2(
            handle,
            LOWER,
            a.operation,
            order,
            depth,
            &scale,
            a.pointer,
            a.pitch,
            &1.0,
            out.pointer,
            order,
        )
    })
}

/// `out = lower⁻¹ out`
pub(super) fn solve_lower(queue: &mut Queue, out: Matrix<'_>, lower: Matrix<'_>) -> Result<()> {
    let (side, diagonal) =
        (blas::cublasSideMode_t::CUBLAS_SIDE_RIGHT, blas::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT);
    let n = narrow(out.rows)?;
    // SAFETY: as in `multiply`.
    queue.with_blas(|handle| unsafe {
        blas::cublasDtrsm_v2(
            handle,
            side,
            LOWER,
            AS_IT_IS,
            diagonal,
            n,
            n,
            &1.0,
            lower.pointer,
            n,
            out.pointer,
            n,
        )
    })
}

pub(super) fn cholesky(context: &mut Context, matrix: Matrix<'_>) -> Result<bool> {
    let order = matrix.rows;
    require!(
        order <= MAX_FACTORED_ORDER,
        "a GPU factors matrices up to order {MAX_FACTORED_ORDER}, but not {order}"
    );
    // cuSOLVER is quicker on its own lower triangle.
    let (n, fill, mut len, mut info) = (order as i32, solver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER, 0, 0);
    let queue = context.gpu_queue();
    mirror(queue, matrix)?;
    // SAFETY: as in `multiply`; the scratch memory holds the workspace and then the report.
    unsafe {
        queue.with_solver(|handle| {
            solver::cusolverDnDpotrf_bufferSize(handle, fill, n, matrix.pointer, n, &mut len)
        })?;
        let work = queue.scratch.reserve::<f64>(len as usize + 1)?;
        let report = work.wrapping_add(len as usize).cast::<i32>();
        queue.with_solver(|handle| {
            solver::cusolverDnDpotrf(handle, fill, n, matrix.pointer, n, work, len, report)
        })?;
        mirror(queue, matrix.t())?;
        queue.copy(report, &mut info, 1)?;
    }
    queue.synchronize()?;
    match info {
        ..0 => Err(Error::Device(format!("cuSOLVER refuses argument {} of a Cholesky factorisation", -info))),
        _ => Ok(info == 0),
    }
}

fn launch<A>(queue: &Queue, kernel: &'static std::ffi::CStr, blocks: usize, arguments: &A) -> Result<()> {
    // SAFETY: each caller passes the struct of its kernel, with checked shapes.
    unsafe {
        queue.launch(Launch { program: &program(), kernel, blocks, threads: THREADS, shared: 0 }, arguments)
    }
}

pub(super) fn mirror(queue: &Queue, out: Matrix<'_>) -> Result<()> {
    #[repr(C)]
    struct Arguments(Raw, u32, u32);
    let squares = out.rows.div_ceil(SQUARE);
    launch(queue, c"mirror", squares * squares, &Arguments(raw(out), out.rows as u32, squares as u32))
}

pub(super) fn row_dots(queue: &Queue, out: Matrix<'_>, a: Matrix<'_>, b: Matrix<'_>) -> Result<()> {
    #[repr(C)]
    struct Arguments([Raw; 3], usize);
    launch(queue, c"row_dots", a.rows, &Arguments([out, a, b].map(raw), a.columns))
}

pub(super) fn entries(context: &mut Context, job: Entries<'_>) -> Result<()> {
    #[repr(C)]
    struct Arguments([Raw; 3], *const u64, Join, [f64; 2], [usize; 2], [u32; 4]);
    let Entries { out, a, mut b, rows, join, scale, keep } = job;
    let mut list = std::ptr::null();
    if let Some(rows) = rows {
        let count = if join == Join::First { 0 } else { rows.len() };
        // SAFETY: the weights of a gather are one column on the host.
        let weights = unsafe { std::slice::from_raw_parts(b.pointer.cast::<u64>(), count) };
        let [rows, weights] = context.share_lists([bytemuck::cast_slice(rows), weights])?;
        (list, b.pointer) = (rows, weights.cast_mut().cast());
    }
    let widest = if out.runs_along_rows() && a.runs_along_rows() { THREADS } else { SQUARE };
    let width = out.columns.div_ceil(DEPTH).next_power_of_two().min(widest);
    let (height, strips) = (THREADS / width, out.columns.div_ceil(width * DEPTH));
    let bands = out.rows.div_ceil(height);
    let grid = [height, width, bands, strips].map(|size| size as u32);
    let arguments = Arguments([out, a, b].map(raw), list, join, [scale, keep], [out.rows, out.columns], grid);
    launch(context.gpu_queue(), c"entries", out.items * bands * strips, &arguments)
}
