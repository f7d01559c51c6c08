//! The G0W0 correlation self-energy on the imaginary axis.
//!
//! ```text
//! W_pm(ω) = |G⁻¹ M[:, p, m]|² - |M[:, p, m]|²       with G Gᵀ = ε(iω)
//! Σc_p(z) = -(1/π) Σ_ω u_ω Σ_m W_pm(ω) (z - e_m) / ((z - e_m)² + ω²)
//! ```
//!
//! W costs n² Q² / 2 flops a frequency, and is computed only at the points of an [`Interpolation`].

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::frequencies::{Grid, Interpolation};
use super::screening::{Screening, ranks_of, require_points};
use super::{Channel, continuation};
use crate::device::dense::{Matrix, Owned, pieces};
use crate::error::require;
use crate::{Complex64, Context, Device, Result};

/// The self-energy is given at the grid's points below this, in hartree.
const HIGHEST_POINT: f64 = 5.0;
/// The products of so many rows stay in a core's cache until they are squared.
const ROWS_A_THREAD: usize = 256;

/// How to compute the self-energy.
#[derive(Clone, Debug)]
pub struct GwOptions {
    /// The orbitals whose self-energy is wanted. Default: those of the first channel's window that
    /// lie below [`super::Tensor::last`].
    pub levels: Option<Range<usize>>,
    /// The points of the integral over frequencies. Default: 100.
    pub points: usize,
    /// The relative accuracy of W between the points at which it is computed. Σc is typically
    /// accurate to a hundredth of it, in hartree. Default: 1e-11.
    pub tolerance: f64,
}

impl Default for GwOptions {
    fn default() -> Self {
        Self { levels: None, points: 100, tolerance: 1e-11 }
    }
}

/// The diagonal of Σc for one spin.
#[derive(Clone, Debug)]
pub struct SelfEnergy {
    /// The orbitals.
    pub levels: Range<usize>,
    /// The energies z: the middle of the gap, plus i times 0 and the grid's points below 5 hartree.
    pub energies: Vec<Complex64>,
    /// Σc, row-major by level and z.
    pub values: Vec<Complex64>,
    /// The number of frequencies at which W was computed.
    pub frequencies: usize,
}

/// The diagonal of the G0W0 correlation self-energy of each channel, on the imaginary axis.
///
/// `Σc_p(z) = -(1/π) ∫ Σ_m W_pm(ω) (z - e_m) / ((z - e_m)² + ω²) dω` over ω > 0, where
/// `W_pm(ω) = M[:, p, m]ᵀ (ε(iω)⁻¹ - 1) M[:, p, m]`, and m runs over the channel's window.
pub fn self_energy(
    context: &mut Context,
    channels: &[Channel<'_>],
    options: &GwOptions,
) -> Result<Vec<SelfEnergy>> {
    ranks_of(channels).together(|| {
        let screening = Screening::new(context, channels)?;
        let GwOptions { points, tolerance, .. } = *options;
        require_points(points, continuation::LEAST_POINTS)?;
        require!(
            (0.0..=1e-2).contains(&tolerance),
            "the tolerance is {tolerance}; it must be from 0 to 0.01"
        );
        let Channel { tensor, window, .. } = &channels[0];
        let levels = options.levels.clone().unwrap_or(window.start..window.end.min(tensor.last()));
        channels.iter().try_for_each(|channel| {
            channel.tensor.require_within("the levels", &levels, channel.tensor.last())
        })?;
        let poles = screening.pole_range(context)?;
        require!(poles.is_some(), "the screening window has no occupied or no empty orbital");
        let grid = Grid::new(points);
        let interpolation = Interpolation::new(&grid.points, poles.unwrap_or_default(), tolerance);

        screening.team.ranks().require_same("the frequencies that they chose", &interpolation.chosen)?;

        let frontiers = channels.iter().map(Channel::frontier);
        let (highest, lowest) =
            frontiers.fold((f64::MIN, f64::MAX), |all, own| (all.0.max(own.0), all.1.min(own.1)));
        require!(
            highest < lowest,
            "the spins share no gap: an occupied orbital has the energy {highest}, and an empty one {lowest}"
        );
        let heights =
            [0.0].into_iter().chain(grid.points.iter().copied().filter(|&point| point < HIGHEST_POINT));
        let energies: Vec<_> =
            heights.map(|height| Complex64::new((highest + lowest) / 2.0, height)).collect();

        let interactions = Interaction::all(context, &screening, &levels, &interpolation.chosen)?;
        let each = channels.iter().zip(interactions).map(|(channel, interaction)| {
            let kernel = integration_kernel(
                context,
                &channel.energies[channel.window.clone()],
                &energies,
                &grid,
                &interpolation,
            )?;
            let values = interaction.contract(context, channel, &levels, kernel.matrix())?;
            Ok(SelfEnergy {
                levels: levels.clone(),
                energies: energies.clone(),
                values,
                frequencies: interpolation.chosen.len(),
            })
        });
        each.collect()
    })
}

/// W for the distinct pairs of a level with an orbital of the window.
struct Interaction {
    /// The tensor's rows, ascending.
    rows: Vec<usize>,
    /// By pair and frequency.
    values: Owned,
}

impl Interaction {
    fn all(
        context: &mut Context,
        screening: &Screening<'_>,
        levels: &Range<usize>,
        omegas: &[f64],
    ) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for Channel { tensor, window, .. } in screening.channels {
            let mut is_needed = vec![false; tensor.pairs.len()];
            tensor
                .pairs
                .rows(levels.clone(), window.clone())
                .into_iter()
                .for_each(|row| is_needed[row] = true);
            let rows: Vec<_> = (0..is_needed.len()).filter(|&row| is_needed[row]).collect();
            all.push(Self { values: context.temporary([1, rows.len(), omegas.len()])?, rows });
        }
        let (total, done) =
            (omegas.len() * all.iter().map(|each| each.rows.len()).sum::<usize>(), AtomicUsize::new(0));
        // Each rank counts its own rows for those of all.
        let ranks = screening.team.ranks().size();
        context.report("self-energy", 0.0)?;
        for group in pieces(omegas.len(), screening.group()) {
            let factors = screening.inverse_factors(context, &omegas[group.clone()])?;
            for (channel, Self { rows, values }) in screening.channels.iter().zip(&all) {
                let operands = (values.matrix().columns(group.clone()), [factors.matrix()]);
                channel.tensor.map_rows(context, rows, operands, |context, out, block, [factors]| {
                    let square = |context: &mut Context, index: usize| {
                        screened_squares(context, out.columns(index..index + 1), block, factors.item(index))
                    };
                    context.in_rounds(
                        [factors.items, ROWS_A_THREAD * block.columns],
                        square,
                        |context, round| {
                            let count = block.rows * round.len();
                            let count = ranks * (done.fetch_add(count, Ordering::Relaxed) + count);
                            context.report("self-energy", (count as f64 / total as f64).min(1.0))
                        },
                    )?;
                    let bare = context.temporary([1, block.rows, 1])?;
                    context.row_dots(bare.matrix(), block, block)?;
                    context.combine(out, -1.0, bare.matrix(), 1.0)
                })?;
            }
        }
        Ok(all)
    }

    /// `Σc[p][z] = Σ_{m, r} W[r][p, m] kernel[m, r][z]`
    fn contract(
        &self,
        context: &mut Context,
        channel: &Channel<'_>,
        levels: &Range<usize>,
        kernel: Matrix<'_>,
    ) -> Result<Vec<Complex64>> {
        let (values, Channel { tensor, window, .. }) = (self.values.matrix(), channel);
        let (frequencies, mut position) = (values.columns, vec![0; tensor.pairs.len()]);
        self.rows.iter().enumerate().for_each(|(at, &row)| position[row] = at);
        let sums = context.temporary([1, levels.len(), kernel.columns])?;
        for part in pieces(levels.len(), tensor.store().block_rows(kernel.rows)) {
            let rows = tensor.pairs.rows(levels.start + part.start..levels.start + part.end, window.clone());
            let places: Vec<_> = rows.into_iter().map(|row| position[row]).collect();
            let gathered = context.temporary([1, places.len(), frequencies])?;
            context.gather(gathered.matrix(), values, &places, None)?;
            context.multiply(
                sums.matrix().rows(part.clone()),
                gathered.leading([1, part.len(), kernel.rows]),
                kernel,
            )?;
        }
        Ok(context
            .download(sums.matrix())?
            .chunks(2)
            .map(|parts| Complex64::new(parts[0], parts[1]))
            .collect())
    }
}

/// `out[r] = |factor · rows[r]|²` for a lower triangular `factor`.
fn screened_squares(
    context: &mut Context,
    out: Matrix<'_>,
    rows: Matrix<'_>,
    factor: Matrix<'_>,
) -> Result<()> {
    let most = if context.device() == Device::Cpu { ROWS_A_THREAD * context.threads() } else { rows.rows };
    pieces(rows.rows, most).try_for_each(|part| {
        let screened = context.temporary([1, part.len(), rows.columns])?;
        context.multiply_upper(screened.matrix(), rows.rows(part.clone()), factor.t())?;
        context.row_dots(out.rows(part), screened.matrix(), screened.matrix())
    })
}

/// What W at each orbital m and chosen frequency adds to the real and imaginary part at each z.
fn integration_kernel(
    context: &mut Context,
    orbitals: &[f64],
    energies: &[Complex64],
    grid: &Grid,
    interpolation: &Interpolation,
) -> Result<Owned> {
    let (points, chosen, width) = (grid.points.len(), interpolation.chosen.len(), 2 * energies.len());
    let mut kernel = vec![0.0; orbitals.len() * chosen * width];
    context.threads.for_each(
        kernel.chunks_mut(chosen * width).zip(orbitals),
        |(out, orbital), scratch| {
            let terms = scratch.slice::<Complex64>(points * energies.len())?;
            for ((row, point), weight) in
                terms.chunks_mut(energies.len()).zip(&grid.points).zip(&grid.weights)
            {
                for (term, z) in row.iter_mut().zip(energies) {
                    *term = -weight / PI * (z - orbital) / ((z - orbital) * (z - orbital) + point * point);
                }
            }
            let terms = MatRef::from_row_major_slice(bytemuck::cast_slice::<_, f64>(terms), points, width);
            let out = MatMut::from_row_major_slice_mut(out, chosen, width);
            matmul(out, Accum::Replace, &interpolation.coefficients, terms, 1.0, Par::Seq);
            Ok(())
        },
    )?;
    context.fetch(Matrix::on_host(&kernel, orbitals.len() * chosen, width))
}
