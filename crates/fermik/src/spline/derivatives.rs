//! Sets of derivatives, and their change from grid to Cartesian axes.

use super::Lattice;

/// What an evaluation returns for each position. Each set starts with the rows of the one before,
/// except that only `Laplacian` holds the Laplacian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derivatives {
    /// One row: the value.
    Value,
    /// Five rows: the value, the gradient and the Laplacian.
    Laplacian,
    /// 13 rows: the value, the gradient and the 3 x 3 Hessian.
    Hessian,
    /// 40 rows: those of `Hessian`, and the 3 x 3 x 3 third derivatives.
    Third,
}

impl Derivatives {
    /// The number of rows for each position.
    pub const fn rows(self) -> usize {
        [1, 5, 13, 40][self as usize]
    }

    /// The number of rows that differ, which kernels compute.
    pub(crate) const fn distinct(self) -> usize {
        [1, 5, 10, 20][self as usize]
    }

    /// Which distinct derivative an output row holds.
    #[inline]
    pub(crate) fn source_of(self, row: usize) -> usize {
        if self == Self::Laplacian { row } else { SOURCES[row] }
    }
}

/// The distinct partial derivatives up to third order: how often each axis is differentiated.
#[rustfmt::skip]
pub(crate) const EXPONENTS: [[usize; 3]; 20] = [
    [0, 0, 0],
    [1, 0, 0], [0, 1, 0], [0, 0, 1],
    [2, 0, 0], [1, 1, 0], [1, 0, 1], [0, 2, 0], [0, 1, 1], [0, 0, 2],
    [3, 0, 0], [2, 1, 0], [2, 0, 1], [1, 2, 0], [1, 1, 1], [1, 0, 2], [0, 3, 0], [0, 2, 1], [0, 1, 2], [0, 0, 3],
];

/// The place of a derivative in [`EXPONENTS`].
#[inline(always)]
const fn index_of([x, y, z]: [usize; 3]) -> usize {
    let (order, rest) = (x + y + z, y + z);
    order * (order + 1) * (order + 2) / 6 + rest * (rest + 1) / 2 + z
}

/// The derivative that gives derivative `index` when it is differentiated along `axis`.
#[inline(always)]
pub(crate) const fn lowered(index: usize, axis: usize) -> usize {
    let mut exponents = EXPONENTS[index];
    exponents[axis] -= 1;
    index_of(exponents)
}

/// The distinct derivative of each row of the full tensors. Row 3p + 1 + a is row p, differentiated
/// along axis a.
const SOURCES: [usize; 40] = {
    let (mut sources, mut row) = ([0; 40], 1);
    while row < sources.len() {
        let mut exponents = EXPONENTS[sources[(row - 1) / 3]];
        exponents[(row - 1) % 3] += 1;
        sources[row] = index_of(exponents);
        row += 1;
    }
    sources
};

/// The row of [`to_cartesian`] that gives the Laplacian.
pub(super) const LAPLACIAN_ROW: usize = EXPONENTS.len();

/// Row i expresses Cartesian derivative i in the derivatives by grid index, and the last row the
/// Laplacian: each ∂/∂r_a is Σ_b B[a][b] M_b ∂/∂s_b.
pub(super) fn to_cartesian(lattice: &Lattice, grid: [usize; 3]) -> [[f64; 20]; 21] {
    let mut matrix = [[0.0; 20]; 21];
    matrix[0][0] = 1.0;
    for row in 1..EXPONENTS.len() {
        let a = (0..3).find(|&a| EXPONENTS[row][a] > 0).unwrap_or(0);
        for (column, exponents) in EXPONENTS.iter().enumerate() {
            for b in (0..3).filter(|&b| exponents[b] > 0) {
                let step = lattice.reciprocal()[a][b] * grid[b] as f64;
                matrix[row][column] += step * matrix[lowered(row, a)][lowered(column, b)];
            }
        }
    }
    let diagonal = [[2, 0, 0], [0, 2, 0], [0, 0, 2]].map(|exponents| matrix[index_of(exponents)]);
    matrix[LAPLACIAN_ROW] = std::array::from_fn(|column| diagonal.iter().map(|row| row[column]).sum());
    matrix
}
