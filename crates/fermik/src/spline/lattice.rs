//! A periodic cell.

use std::array::from_fn;
use std::f64::consts::TAU;

use crate::Result;
use crate::error::require;

/// A cell is flat if its volume is less than this part of the product of its edges.
const FLAT: f64 = 1e-9;

/// Three lattice vectors in bohr: the rows of L. A position is r = u L, with u in cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lattice {
    vectors: [[f64; 3]; 3],
    reciprocal: [[f64; 3]; 3],
}

impl Lattice {
    /// Fails unless the vectors are finite and span a volume.
    pub fn new(vectors: [[f64; 3]; 3]) -> Result<Self> {
        let cofactor = |i: usize, j: usize| {
            let at = |down: usize, right: usize| vectors[(i + down) % 3][(j + right) % 3];
            at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
        };
        let volume: f64 = (0..3).map(|j| vectors[0][j] * cofactor(0, j)).sum();
        let edges: f64 = vectors.iter().map(|[x, y, z]| x.hypot(*y).hypot(*z)).product();
        require!(volume.abs() > FLAT * edges, "the lattice vectors {vectors:?} do not span a cell");
        Ok(Self { vectors, reciprocal: from_fn(|a| from_fn(|b| cofactor(b, a) / volume)) })
    }

    /// The rows of L.
    pub fn vectors(&self) -> [[f64; 3]; 3] {
        self.vectors
    }

    /// B = L⁻¹, so that u = r B.
    pub fn reciprocal(&self) -> [[f64; 3]; 3] {
        self.reciprocal
    }

    /// The position r = u L.
    pub fn position(&self, cells: [f64; 3]) -> [f64; 3] {
        from_fn(|a| (0..3).map(|b| cells[b] * self.vectors[b][a]).sum())
    }

    /// The Cartesian wave vector k = 2π B κ.
    pub fn wave_vector(&self, reduced: [f64; 3]) -> [f64; 3] {
        self.reciprocal.map(|row| TAU * (0..3).map(|b| row[b] * reduced[b]).sum::<f64>())
    }
}
