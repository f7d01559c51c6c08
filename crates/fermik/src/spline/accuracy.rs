//! How far splines lie from the functions that they interpolate, judged by their coefficients alone.
//!
//! Along one axis, at fraction t of a grid step, the error is D t²(1 - t)²/24, where D is the fourth
//! difference of the coefficients. The errors of the three axes add. Rounding the coefficients adds
//! noise, which the weights of evaluation filter.

use std::array::from_fn;

use super::{Table, TableType};
use crate::{Context, Result};

/// The lines along z that are sampled.
const LINES: usize = 160;
/// δ⁴ - 0.3 δ⁶. The second term makes up for the short waves that δ⁴ alone underrates.
const DIFFERENCE: [f64; 7] = [-0.3, 2.8, -8.5, 12.0, -8.5, 2.8, -0.3];
const REACH: usize = DIFFERENCE.len() / 2;
/// The mean of t²(1 - t)²/24, and the mean squares of it and of its two derivatives.
const MEAN_ERROR: f64 = 1.0 / 720.0;
const ERROR_SQUARES: [f64; 3] = [1.0 / 630.0 / 576.0, 2.0 / 105.0 / 576.0, 1.0 / 720.0];
/// The mean over t of the summed squares of the four weights, and of their two derivatives.
const WEIGHT_SQUARES: [f64; 3] = [151.0 / 315.0, 2.0 / 3.0, 8.0 / 3.0];

/// Points that cover the unit cube evenly: multiples of the powers of 1/φ, where φ⁴ = φ + 1.
pub(crate) fn spread(count: usize) -> impl Iterator<Item = [f64; 3]> {
    const ROOT: f64 = 1.220_744_084_605_759_5;
    (1..=count).map(|n| from_fn(|axis| (n as f64 / ROOT.powi(axis as i32 + 1)).fract()))
}

/// Means over sampled grid points, each summed over the chosen splines.
#[derive(Default)]
struct Moments {
    /// D² along each axis.
    differences: [f64; 3],
    /// (Dx + Dy + Dz)².
    total: f64,
    /// The variance of a coefficient's rounding.
    noise: f64,
}

impl Table {
    /// The mean square errors of the value, the gradient and the Laplacian, summed over `columns`.
    pub fn squared_errors(&self, context: &Context, columns: &[u32]) -> Result<[f64; 3]> {
        let Moments { differences, total, noise } = self.moments(context, columns)?;
        // The differences hold noise too, which must not be counted as waves.
        let gain: f64 = DIFFERENCE.iter().map(|weight| weight * weight).sum();
        let differences = differences.map(|square| (square - gain * noise).max(0.0));
        let total = (total - (3.0 * gain + 6.0 * DIFFERENCE[REACH].powi(2)) * noise).max(0.0);

        let (b, grid) = (self.lattice.reciprocal(), self.shape.grid.map(|points| points as f64));
        let metric =
            |i: usize, j: usize| grid[i] * grid[j] * b.iter().map(|row| row[i] * row[j]).sum::<f64>();
        let [flat, sloped, curved] = WEIGHT_SQUARES;
        let mut errors = [MEAN_ERROR.powi(2) * total + flat.powi(3) * noise, 0.0, 0.0];
        for (axis, difference) in differences.into_iter().enumerate() {
            let (own, next) = (metric(axis, axis), (axis + 1) % 3);
            let mixed = 2.0 * own * metric(next, next) + 4.0 * metric(axis, next).powi(2);
            errors[0] += (ERROR_SQUARES[0] - MEAN_ERROR.powi(2)) * difference;
            errors[1] += own * (ERROR_SQUARES[1] * difference + sloped * flat * flat * noise);
            errors[2] += own * own * (ERROR_SQUARES[2] * difference + curved * flat * flat * noise)
                + mixed * sloped * sloped * flat * noise;
        }
        Ok(errors)
    }

    fn moments(&self, context: &Context, columns: &[u32]) -> Result<Moments> {
        let (grid, scales) = (self.shape.grid, self.scales(context)?);
        let scale = |&column: &u32| scales.get(column as usize).map_or(1.0, |&scale| f64::from(scale));
        let scales: Vec<f64> = columns.iter().map(scale).collect();
        let (mut sums, share) = (Moments::default(), 1.0 / (LINES * grid[2]) as f64);
        for u in spread(LINES) {
            let at = [0, 1].map(|axis| (u[axis] * grid[axis] as f64) as usize);
            let centre = self.line(context, at, columns)?;
            let mut differences: [_; 3] = from_fn(|_| vec![0.0; centre.len()]);
            for (tap, weight) in DIFFERENCE.into_iter().enumerate() {
                for axis in 0..2 {
                    let (mut beside, (index, sign)) = (at, self.wrapped(axis, at[axis], tap));
                    beside[axis] = index;
                    add(&mut differences[axis], weight * sign, &self.line(context, beside, columns)?);
                }
                for (z, row) in differences[2].chunks_mut(columns.len()).enumerate() {
                    let (beside, sign) = self.wrapped(2, z, tap);
                    add(row, weight * sign, &centre[beside * columns.len()..]);
                }
            }
            for (index, (&c, scale)) in centre.iter().zip(scales.iter().cycle()).enumerate() {
                let (weight, along) = (share * scale * scale, differences.each_ref().map(|line| line[index]));
                sums.differences.iter_mut().zip(along).for_each(|(sum, d)| *sum += weight * d * d);
                sums.total += weight * along.iter().sum::<f64>().powi(2);
                sums.noise += weight * self.shape.element.rounding_variance(c);
            }
        }
        Ok(sums)
    }

    /// The index and the sign of the coefficient that a tap of [`DIFFERENCE`] at `centre` takes.
    fn wrapped(&self, axis: usize, centre: usize, tap: usize) -> (usize, f64) {
        let (index, points) = ((centre + tap) as isize - REACH as isize, self.shape.grid[axis] as isize);
        let is_negated = self.antiperiodic[axis] && index.div_euclid(points) % 2 != 0;
        (index.rem_euclid(points) as usize, if is_negated { -1.0 } else { 1.0 })
    }

    /// One period along z of the coefficients as they are stored, as [z][column].
    fn line(&self, context: &Context, [x, y]: [usize; 2], columns: &[u32]) -> Result<Vec<f64>> {
        fn widened<C: bytemuck::Pod + Into<f64>>(words: &[u64], stride: usize, columns: &[u32]) -> Vec<f64> {
            let rows: &[C] = bytemuck::cast_slice(words);
            let mut line = Vec::with_capacity(rows.len() / stride * columns.len());
            for row in rows.chunks(stride) {
                line.extend(columns.iter().map(|&column| row[column as usize].into()));
            }
            line
        }
        let (stride, element) = (self.shape.stride(), self.shape.element);
        let mut words = vec![0u64; self.shape.grid[2] * stride * element.size() / size_of::<u64>()];
        self.copy_rows(context, [x, y, 0], bytemuck::cast_slice_mut(&mut words))?;
        Ok(match element {
            TableType::I16 => widened::<i16>(&words, stride, columns),
            TableType::F32 => widened::<f32>(&words, stride, columns),
            TableType::F64 => widened::<f64>(&words, stride, columns),
        })
    }
}

fn add(sums: &mut [f64], weight: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
}

impl TableType {
    /// The variance of the rounding of a coefficient that is stored as `stored`.
    fn rounding_variance(self, stored: f64) -> f64 {
        // A float's step is from a half to a whole epsilon of its size.
        let step = match self {
            Self::I16 => 1.0,
            Self::F32 => 0.75 * f64::from(f32::EPSILON) * stored,
            Self::F64 => 0.75 * f64::EPSILON * stored,
        };
        step * step / 12.0
    }
}
