//! Seeded test matrices, plain reference algebra, and calls that return host data.

use fermik::{Array, Complex64, Context, Determinants, InverseOptions, Scalar, Status};
use num_traits::{Float, One, Zero};

/// Calls a generic test for each scalar type: `each_type!(test(context, n))`.
macro_rules! each_type {
    ($test:ident($($argument:expr),*)) => {{
        $test::<f64>($($argument),*);
        $test::<fermik::Complex64>($($argument),*);
        $test::<f32>($($argument),*);
        $test::<fermik::Complex32>($($argument),*);
    }};
}
pub(crate) use each_type;

/// The values of `widen` that differ for `T`.
pub fn widenings<T: Scalar>() -> impl Iterator<Item = bool> {
    [true, false].into_iter().take(if epsilon::<T>() > f64::EPSILON { 2 } else { 1 })
}

pub fn epsilon<T: Scalar>() -> f64 {
    T::Real::epsilon().cast()
}

pub fn abs<T: Scalar>(value: T) -> f64 {
    let (re, im) = value.parts();
    if T::COMPLEX { (re * re + im * im).sqrt() } else { re.abs() }
}

pub fn real<T: Scalar>(value: f64) -> T {
    T::from_parts(value, 0.0)
}

fn conjugate<T: Scalar>(value: T) -> T {
    value.cast::<Complex64>().conj().cast()
}

pub fn norm<T: Scalar>(values: &[T]) -> f64 {
    values.iter().map(|value| value.cast::<Complex64>().norm_sqr()).sum::<f64>().sqrt()
}

pub fn distance<T: Scalar>(a: &[T], b: &[T]) -> f64 {
    norm(&a.iter().zip(b).map(|(&a, &b)| a - b).collect::<Vec<_>>())
}

pub fn same_bits<T: Scalar>(a: &[T], b: &[T]) -> bool {
    bytemuck::cast_slice::<T, u8>(a) == bytemuck::cast_slice::<T, u8>(b)
}

/// A linear congruential generator, of which only the high bits are used.
pub struct Random(pub u64);

impl Random {
    /// Uniform between -1 and 1.
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 as i64 >> 11) as f64 / (1u64 << 52) as f64
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.uniform().abs() * end as f64) as usize % end
    }

    pub fn vector<T: Scalar>(&mut self, len: usize) -> Vec<T> {
        (0..len).map(|_| T::from_parts(self.uniform(), self.uniform())).collect()
    }

    pub fn permutation(&mut self, n: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..n).collect();
        (1..n).for_each(|index| order.swap(index, self.below(index + 1)));
        order
    }

    pub fn matrix<T: Scalar>(&mut self, n: usize) -> Matrix<T> {
        Matrix { n, entries: self.vector(n * n) }
    }

    /// A dense matrix of condition below about 10 that needs row exchanges.
    pub fn well_conditioned<T: Scalar>(&mut self, n: usize) -> Matrix<T> {
        let (noise, order) = (self.matrix::<T>(n), self.permutation(n));
        let shift = 2.0 * (n as f64).sqrt();
        Matrix::from_fn(n, |i, j| noise.at(i, j) + real(if order[i] == j { shift } else { 0.0 }))
    }

    /// Random rows, orthonormalised by Gram-Schmidt twice over.
    pub fn unitary<T: Scalar>(&mut self, n: usize) -> Matrix<T> {
        let mut entries: Vec<T> = Vec::new();
        for _ in 0..n {
            let mut row = self.vector::<T>(n);
            for earlier in entries.chunks(n).chain(entries.chunks(n)) {
                let overlap =
                    earlier.iter().zip(&row).fold(T::zero(), |sum, (&e, &r)| sum + conjugate(e) * r);
                add_multiple(&mut row, -overlap, earlier);
            }
            let scale = real::<T>(1.0 / norm(&row));
            entries.extend(row.iter().map(|&value| value * scale));
        }
        Matrix { n, entries }
    }
}

fn add_multiple<T: Scalar>(to: &mut [T], factor: T, from: &[T]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to += factor * from);
}

/// A square row-major matrix.
#[derive(Clone, Debug)]
pub struct Matrix<T> {
    pub n: usize,
    pub entries: Vec<T>,
}

impl<T: Scalar> Matrix<T> {
    pub fn from_fn(n: usize, mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Self { n, entries: (0..n * n).map(|index| entry(index / n, index % n)).collect() }
    }

    pub fn from_rows<const N: usize>(rows: [[f64; N]; N]) -> Self {
        Self::from_fn(N, |i, j| real(rows[i][j]))
    }

    pub fn at(&self, row: usize, column: usize) -> T {
        self.entries[row * self.n + column]
    }

    pub fn cast<U: Scalar>(&self) -> Matrix<U> {
        Matrix::from_fn(self.n, |i, j| self.at(i, j).cast())
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.n, |i, j| self.at(j, i))
    }

    /// The row `vector` times the matrix.
    pub fn combine_rows(&self, vector: &[T]) -> Vec<T> {
        let mut sum = vec![T::zero(); self.n];
        self.entries
            .chunks(self.n)
            .zip(vector)
            .for_each(|(row, &factor)| add_multiple(&mut sum, factor, row));
        sum
    }

    pub fn times(&self, other: &Self) -> Self {
        Self {
            n: self.n,
            entries: self.entries.chunks(self.n).flat_map(|row| other.combine_rows(row)).collect(),
        }
    }

    /// The largest entry of the matrix less the identity, or NaN if there is one.
    pub fn distance_from_identity(&self) -> f64 {
        let difference = Self::from_fn(self.n, |i, j| self.at(i, j) - real(f64::from(i == j)));
        difference.entries.into_iter().map(abs).max_by(f64::total_cmp).unwrap()
    }

    /// The largest singular value, by power iteration.
    pub fn spectral_norm(&self) -> f64 {
        let adjoint = Self::from_fn(self.n, |i, j| conjugate(self.at(j, i)));
        let (mut vector, mut growth) = (Random(1).vector::<T>(self.n), 0.0);
        for factor in [self, &adjoint].repeat(8) {
            let scale = real::<T>(1.0 / norm(&vector));
            vector = factor.combine_rows(&vector.iter().map(|&value| value * scale).collect::<Vec<_>>());
            growth = norm(&vector);
        }
        growth
    }

    /// The determinant and the solution of `A X = right`, by textbook Gaussian elimination. Both
    /// sides are row-major, with any number of columns.
    pub fn reference(&self, right: &[T]) -> (LogDet, Vec<T>) {
        let (n, sides) = (self.n, right.chunks(right.len() / self.n));
        let mut rows: Vec<_> = self.entries.chunks(n).zip(sides).map(|(a, b)| [a, b].concat()).collect();
        let mut determinant = LogDet { sign: Complex64::one(), log: 0.0 };
        for k in 0..n {
            let best = (k..n).max_by(|&a, &b| abs(rows[a][k]).total_cmp(&abs(rows[b][k]))).unwrap();
            rows.swap(k, best);
            let (pivot_row, below) = rows[k..].split_first_mut().unwrap();
            let pivot = pivot_row[k];
            determinant.sign *= pivot.cast::<Complex64>() / abs(pivot) * if best == k { 1.0 } else { -1.0 };
            determinant.log += abs(pivot).ln();
            for row in below {
                let factor = -row[k] / pivot;
                add_multiple(&mut row[k..], factor, &pivot_row[k..]);
            }
        }
        for k in (0..n).rev() {
            let (above, [row, ..]) = rows.split_at_mut(k) else { unreachable!() };
            let pivot = row[k];
            row[n..].iter_mut().for_each(|value| *value /= pivot);
            for other in above {
                let factor = -other[k];
                add_multiple(&mut other[n..], factor, &row[n..]);
            }
        }
        let solution = rows.iter().flat_map(|row| row[n..].iter().copied()).collect();
        (determinant, solution)
    }

    pub fn reference_inverse(&self) -> Self {
        let identity = Self::from_fn(self.n, |i, j| real(f64::from(i == j)));
        Self { n: self.n, entries: self.reference(&identity.entries).1 }
    }

    pub fn reference_determinant(&self) -> LogDet {
        self.cast::<T::Wide>().reference(&vec![Zero::zero(); self.n]).0
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogDet {
    pub sign: Complex64,
    pub log: f64,
}

/// What a call reported for one matrix, besides its inverse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report {
    pub status: i32,
    pub determinant: LogDet,
}

impl Report {
    pub fn all<T: Scalar>(context: &Context, determinants: &Determinants<T>) -> Vec<Self> {
        let signs = determinants.sign.to_vec(context).unwrap();
        let logs = determinants.logabsdet.to_vec(context).unwrap();
        let statuses = determinants.status.to_vec(context).unwrap();
        let each = signs.into_iter().zip(logs).map(|(sign, log)| LogDet { sign: sign.cast(), log });
        each.zip(statuses).map(|(determinant, status)| Self { status, determinant }).collect()
    }

    /// The determinant must have this relative accuracy, apart from the rounding of its logarithm.
    #[track_caller]
    pub fn assert_close(&self, expected: LogDet, tolerance: f64, case: &str) {
        let close = (self.determinant.sign - expected.sign).norm() <= tolerance
            && (self.determinant.log - expected.log).abs() <= tolerance + 1e-14 * expected.log.abs();
        assert!(self.status == Status::Good as i32 && close, "{case}: {self:?}, but expected {expected:?}");
    }

    #[track_caller]
    pub fn assert_failed(&self, status: Status, case: &str) {
        let LogDet { sign, log } = self.determinant;
        let marked = match status {
            Status::Singular => sign.is_zero() && log == f64::NEG_INFINITY,
            _ => sign.re.is_nan() && log.is_nan(),
        };
        assert!(self.status == status as i32 && marked, "{case}: {self:?}, but expected {status:?}");
    }
}

/// Names a case in a failure message.
pub fn case<T: Scalar>(what: &str, n: usize, widen: bool) -> String {
    format!("{what}, {}, n = {n}, widen = {widen}", std::any::type_name::<T>())
}

pub fn unchecked(widen: bool) -> InverseOptions {
    InverseOptions { widen, check: false, transpose: false }
}

pub fn upload<T: Scalar>(context: &Context, batch: &[Matrix<T>]) -> Array<T> {
    let entries: Vec<T> = batch.iter().flat_map(|matrix| matrix.entries.iter().copied()).collect();
    Array::from_slice(context, &entries, &[batch.len(), batch[0].n, batch[0].n]).unwrap()
}

pub fn download<T: Scalar>(context: &Context, batch: &Array<T>) -> Vec<Matrix<T>> {
    let n = batch.shape()[1];
    batch
        .to_vec(context)
        .unwrap()
        .chunks(n * n)
        .map(|entries| Matrix { n, entries: entries.to_vec() })
        .collect()
}

pub fn invert<T: Scalar>(
    context: &mut Context,
    batch: &[Matrix<T>],
    options: InverseOptions,
) -> Vec<(Matrix<T>, Report)> {
    let (inverses, determinants) = fermik::inverse(context, &upload(context, batch).view(), options).unwrap();
    download(context, &inverses).into_iter().zip(Report::all(context, &determinants)).collect()
}

pub fn slogdet<T: Scalar>(context: &mut Context, batch: &[Matrix<T>], widen: bool) -> Vec<Report> {
    let determinants = fermik::slogdet(context, &upload(context, batch).view(), widen).unwrap();
    Report::all(context, &determinants)
}
