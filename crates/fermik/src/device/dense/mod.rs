//! Dense `f64` algebra on either device. Algorithms above it are written once.
//!
//! Each operation asserts its shapes. What it writes must not overlap what it reads, except that
//! `combine` and `entrywise` may write an entry over the one that it is made from.

mod apart;
mod cpu;
pub(crate) mod cuda;
mod matrix;
mod near;
mod pool;
mod stream;

pub(crate) use matrix::{Matrix, pieces};
pub(crate) use near::Near;
pub(crate) use pool::{Owned, Pool};

use super::{Bytes, Context, Cost, Device};
use crate::Result;

/// Columns in a step of a triangular product, at least. A GPU needs wider steps.
const STEP_COLUMNS: [usize; 2] = [48, 256];
/// cuBLAS does not divide the sums of a symmetric update, so up to this order most of a GPU would idle.
pub(crate) const NARROW_GRAM: usize = 512;

/// `out = scale · a · b`, or added to `out`.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub out: Matrix<'a>,
    pub adds: bool,
    pub scale: f64,
    pub a: Matrix<'a>,
    pub b: Matrix<'a>,
}

impl<'a> Product<'a> {
    /// `out = a · b` for each item. A factor of one item serves all.
    pub fn new(out: Matrix<'a>, a: Matrix<'a>, b: Matrix<'a>) -> Self {
        assert!(
            a.rows == out.rows && b.columns == out.columns && a.columns == b.rows,
            "{out:?} = {a:?} {b:?}"
        );
        let [a, b] = [a, b].map(|factor| factor.broadcast([out.items, factor.rows, factor.columns]));
        let product = Self { out, adds: false, scale: 1.0, a, b };
        product.joined().or_else(|| product.t().joined().map(Self::t)).unwrap_or(product)
    }

    /// The same product of the transposes.
    fn t(self) -> Self {
        Self { out: self.out.t(), a: self.b.t(), b: self.a.t(), ..self }
    }

    /// One tall product, if all items share `b` and the strides allow it.
    fn joined(self) -> Option<Self> {
        let (out, a) = (self.out.joined_rows()?, self.a.joined_rows()?);
        (self.out.items > 1 && self.b.strides[0] == 0).then(|| Self { out, a, b: self.b.item(0), ..self })
    }
}

/// How [`Context::entrywise`] joins two numbers. Device code has the same numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(i64)]
pub(crate) enum Join {
    /// The first alone.
    First = 0,
    Product = 1,
    Quotient = 2,
    Maximum = 3,
}

/// `out[t][r][c] = scale · join(a[t][rows[r]][c], b[t][r][c]) + keep · out[t][r][c]`
#[derive(Clone, Copy)]
struct Entries<'a> {
    out: Matrix<'a>,
    a: Matrix<'a>,
    rows: Option<&'a [usize]>,
    join: Join,
    b: Matrix<'a>,
    scale: f64,
    /// With 0, `out` is not read.
    keep: f64,
}

impl Context {
    /// `out = a · b`; see [`Product::new`].
    pub(crate) fn multiply(&mut self, out: Matrix<'_>, a: Matrix<'_>, b: Matrix<'_>) -> Result<()> {
        self.multiply_each(&[Product::new(out, a, b)])
    }

    /// `out += scale · a · b`
    pub(crate) fn add_product(
        &mut self,
        out: Matrix<'_>,
        scale: f64,
        a: Matrix<'_>,
        b: Matrix<'_>,
    ) -> Result<()> {
        self.multiply_each(&[Product { adds: true, scale, ..Product::new(out, a, b) }])
    }

    /// Products that are independent of each other.
    pub(crate) fn multiply_each(&mut self, products: &[Product<'_>]) -> Result<()> {
        products.iter().for_each(|product| self.assert_own([product.out, product.a, product.b]));
        let cost = |Product { out, a, b, .. }: &Product<'_>| {
            Cost::of::<f64>(&[out.len(), a.columns], &[out.len() + a.len() + b.len()])
        };
        let _span = self.span("product", || {
            products.iter().map(cost).fold(Cost::of::<f64>(&[0], &[0]), std::ops::Add::add)
        });
        let _stops = self.stoppable();
        match self.queue {
            None => cpu::multiply(&mut self.threads, products),
            Some(_) => products.iter().try_for_each(|product| cuda::multiply(self, *product)),
        }
    }

    /// `out = a · upper`, at little more than half the work, where `upper` is zero below its diagonal.
    pub(crate) fn multiply_upper(&mut self, out: Matrix<'_>, a: Matrix<'_>, upper: Matrix<'_>) -> Result<()> {
        const MOST_STEPS: usize = 16;
        let least = STEP_COLUMNS[usize::from(self.queue.is_some())];
        let step = upper.columns.div_ceil(MOST_STEPS).next_multiple_of(least).max(least);
        let steps = (0..upper.columns).step_by(step).rev().map(|first| {
            let end = upper.columns.min(first + step);
            Product::new(out.columns(first..end), a.columns(0..end), upper.rows(0..end).columns(first..end))
        });
        self.multiply_each(&steps.collect::<Vec<_>>())
    }

    /// Adds `scale · aᵀ a` to the lower triangle of the contiguous matrix `out`, and may change the rest.
    pub(crate) fn add_gram(&mut self, out: Matrix<'_>, scale: f64, a: Matrix<'_>) -> Result<()> {
        assert!(out.is_contiguous() && out.shape() == [1, a.columns, a.columns] && a.items == 1);
        self.assert_own([out, a]);
        let _span =
            self.span("Gram matrix", || Cost::of::<f64>(&[a.rows, out.len() / 2], &[a.len() + out.len()]));
        let _stops = self.stoppable();
        match self.queue {
            _ if a.len() == 0 => Ok(()),
            None => cpu::add_gram(&mut self.threads, out, scale, a),
            Some(_) if out.rows <= NARROW_GRAM => {
                cuda::multiply(self, Product { adds: true, scale, ..Product::new(out, a.t(), a) })
            }
            Some(_) => cuda::add_gram(self, out, scale, a),
        }
    }

    /// Copies the lower triangle of a contiguous matrix onto the upper one.
    pub(crate) fn mirror(&mut self, out: Matrix<'_>) -> Result<()> {
        assert!(out.is_contiguous() && out.shape() == [1, out.rows, out.rows]);
        self.assert_own([out]);
        self.queue.as_ref().map_or_else(|| cpu::mirror(out), |queue| cuda::mirror(queue, out))
    }

    /// Replaces the lower triangle of a contiguous symmetric matrix by G with G Gᵀ equal to it, and
    /// says whether it is positive definite. It waits.
    pub(crate) fn cholesky(&mut self, matrix: Matrix<'_>) -> Result<bool> {
        assert!(matrix.is_contiguous() && matrix.shape() == [1, matrix.rows, matrix.rows]);
        self.assert_own([matrix]);
        let _span = self
            .span("Cholesky factor", || Cost::of::<f64>(&[matrix.rows, matrix.len() / 6], &[matrix.len()]));
        match self.queue {
            _ if matrix.len() == 0 => Ok(true),
            None => Ok(cpu::cholesky(matrix)),
            Some(_) => cuda::cholesky(self, matrix),
        }
    }

    /// `out = G⁻¹` for the lower triangle G of `lower`. Both are contiguous.
    pub(crate) fn invert_lower(&mut self, out: Matrix<'_>, lower: Matrix<'_>) -> Result<()> {
        assert!(out.is_contiguous() && lower.is_contiguous() && out.shape() == lower.shape());
        self.assert_own([out, lower]);
        self.set_identity(out)?;
        let _span =
            self.span("triangular inverse", || Cost::of::<f64>(&[out.rows, out.len() / 6], &[out.len()]));
        let _stops = self.stoppable();
        match &mut self.queue {
            _ if out.len() == 0 => Ok(()),
            None => cpu::solve_lower(&mut self.threads, out, lower),
            Some(queue) => cuda::solve_lower(queue, out, lower),
        }
    }

    /// `out[r] = Σ_c a[r][c] b[r][c]` for one matrix each. `out` is one row or one column.
    pub(crate) fn row_dots(&mut self, out: Matrix<'_>, a: Matrix<'_>, b: Matrix<'_>) -> Result<()> {
        let out = if out.shape() == [1, a.rows, 1] { out } else { out.t() };
        assert!(out.shape() == [1, a.rows, 1] && a.shape() == b.shape() && a.items == 1);
        self.assert_own([out, a, b]);
        let _span = self.span("row products", || {
            Cost::of::<f64>(&[a.len()], &[1 + usize::from(a.pointer != b.pointer), a.len()])
        });
        match &self.queue {
            None => cpu::row_dots(&mut self.threads, self.simd, out, a, b),
            Some(queue) => cuda::row_dots(queue, out, a, b),
        }
    }

    /// `out = scale · a + keep · out`, with `a` broadcast.
    pub(crate) fn combine(&mut self, out: Matrix<'_>, scale: f64, a: Matrix<'_>, keep: f64) -> Result<()> {
        let a = a.broadcast(out.shape());
        self.run_entries(Entries { out, a, rows: None, join: Join::First, b: a, scale, keep })
    }

    /// `out = join(a, b) + keep · out` entry by entry, with both broadcast.
    pub(crate) fn entrywise(
        &mut self,
        out: Matrix<'_>,
        a: Matrix<'_>,
        join: Join,
        b: Matrix<'_>,
        keep: f64,
    ) -> Result<()> {
        let (a, b) = (a.broadcast(out.shape()), b.broadcast(out.shape()));
        self.run_entries(Entries { out, a, rows: None, join, b, scale: 1.0, keep })
    }

    /// `out[r] = weights[r] · a[rows[r]]` for each item. Both lists are on the host.
    pub(crate) fn gather(
        &mut self,
        out: Matrix<'_>,
        a: Matrix<'_>,
        rows: &[usize],
        weights: Option<&[f64]>,
    ) -> Result<()> {
        assert!(out.shape() == [a.items, rows.len(), a.columns] && rows.iter().all(|&row| row < a.rows));
        let (join, b) = match weights {
            Some(weights) => (Join::Product, Matrix::on_host(weights, rows.len(), 1).broadcast(out.shape())),
            None => (Join::First, out),
        };
        self.run_entries(Entries { out, a, rows: Some(rows), join, b, scale: 1.0, keep: 0.0 })
    }

    pub(crate) fn fill(&mut self, out: Matrix<'_>, value: f64) -> Result<()> {
        self.add_constant(out, value, 0.0)
    }

    /// `out = value + keep · out`
    pub(crate) fn add_constant(&mut self, out: Matrix<'_>, value: f64, keep: f64) -> Result<()> {
        // SAFETY: a null matrix is never read: it stands for ones.
        let ones = unsafe { Matrix::from_raw(std::ptr::null_mut(), out.device, 1, 1) };
        self.combine(out, value, ones, keep)
    }

    pub(crate) fn set_identity(&mut self, out: Matrix<'_>) -> Result<()> {
        self.fill(out, 0.0)?;
        self.fill(out.diagonal(), 1.0)
    }

    /// `out = a`, where either may be on the host. It waits if only one is.
    pub(crate) fn assign(&mut self, out: Matrix<'_>, a: Matrix<'_>) -> Result<()> {
        assert_eq!(out.shape(), a.shape());
        if out.device == a.device || out.len() == 0 {
            return if out.len() == 0 { Ok(()) } else { self.combine(out, 1.0, a, 0.0) };
        }
        if let Some(side) = [a, out].into_iter().find(|side| !side.is_contiguous()) {
            let dense = self.temporary_on(side.device, side.shape())?;
            self.assign(dense.matrix(), a)?;
            return self.assign(out, dense.matrix());
        }
        let queue = self.queue.as_ref().expect("one side is on this context's GPU");
        // SAFETY: both are contiguous, and the copy ends before they may be freed.
        unsafe { queue.copy(a.pointer, out.pointer, out.len())? };
        queue.synchronize()
    }

    /// A temporary contiguous copy on this device.
    pub(crate) fn fetch(&mut self, a: Matrix<'_>) -> Result<Owned> {
        let copy = self.temporary(a.shape())?;
        self.assign(copy.matrix(), a)?;
        Ok(copy)
    }

    /// A temporary contiguous copy on the host.
    pub(crate) fn fetch_to_host(&mut self, a: Matrix<'_>) -> Result<Owned> {
        let copy = self.temporary_on(Device::Cpu, a.shape())?;
        self.assign(copy.matrix(), a)?;
        Ok(copy)
    }

    /// The entries in row-major order.
    pub(crate) fn download(&mut self, a: Matrix<'_>) -> Result<Vec<f64>> {
        Bytes::of::<f64>(&a.shape()).require_on_host("a copy of a matrix")?;
        let mut entries = vec![0.0; a.len()];
        self.assign(Matrix::on_host_mut(&mut entries, 1, a.len()).reshaped(a.shape()), a)?;
        Ok(entries)
    }

    /// The squared norm of each row of one matrix, on the host.
    pub(crate) fn row_squares(&mut self, a: Matrix<'_>) -> Result<Vec<f64>> {
        let squares = self.temporary([1, a.rows, 1])?;
        self.row_dots(squares.matrix(), a, a)?;
        self.download(squares.matrix())
    }

    /// Runs where `out` is, which may be the host for a GPU's context.
    fn run_entries(&mut self, entries: Entries<'_>) -> Result<()> {
        let Entries { out, a, b, rows, .. } = entries;
        assert!(out.device == a.device && (out.device == b.device || rows.is_some()));
        if rows.is_none() && !out.has_dense_rows() && out.t().has_dense_rows() {
            return self.run_entries(Entries { out: out.t(), a: a.t(), b: b.t(), ..entries });
        }
        let _span = self.span("entries", || Cost::of::<f64>(&[out.len()], &[2, out.len()]));
        match out.device {
            _ if out.len() == 0 => Ok(()),
            Device::Cpu => cpu::entries(&mut self.threads, self.simd, entries),
            Device::Cuda(_) => {
                self.assert_own([out]);
                cuda::entries(self, entries)
            }
        }
    }

    fn assert_own<const N: usize>(&self, matrices: [Matrix<'_>; N]) {
        assert!(
            matrices.iter().all(|matrix| matrix.device == self.device()),
            "a matrix is on another device"
        );
    }
}
