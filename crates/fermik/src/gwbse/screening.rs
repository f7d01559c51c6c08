//! The dielectric matrix `ε[P, P'] = δ + Σ_ia d_ia M[P, i, a] M[P', i, a]`, and the RPA energy.

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::OnceLock;

use super::frequencies::Grid;
use super::gram::add_weighted_gram;
use super::messages::Route;
use super::operands::require_reachable;
use super::{Team, Tensor};
use crate::device::dense::{Matrix, Owned};
use crate::error::require;
use crate::{Array, Bytes, Complex64, Context, Ranks, Result, ViewMut};

/// The broadening off the imaginary axis, in hartree.
const BROADENING: f64 = 1e-4;
const MOST_POINTS: usize = 2000;

/// The orbitals of one spin. A restricted calculation has one channel, and an unrestricted one two.
#[derive(Clone)]
pub struct Channel<'a> {
    /// The tensor of this spin's orbitals.
    pub tensor: &'a Tensor,
    /// The energy of every orbital, in hartree. Only those in the window are read.
    pub energies: &'a [f64],
    /// The orbitals that screen. A frozen core lies below it.
    pub window: Range<usize>,
}

impl<'a> Channel<'a> {
    /// A channel in which all orbitals screen.
    pub fn new(tensor: &'a Tensor, energies: &'a [f64]) -> Self {
        Self { tensor, energies, window: 0..tensor.orbitals() }
    }

    pub(super) fn occupied(&self) -> Range<usize> {
        self.window.start..self.tensor.occupied()
    }

    pub(super) fn empty(&self) -> Range<usize> {
        self.tensor.occupied()..self.window.end
    }

    /// The highest occupied and the lowest empty energy.
    pub(super) fn frontier(&self) -> (f64, f64) {
        let [occupied, empty] =
            [self.occupied(), self.empty()].map(|range| self.energies[range].iter().copied());
        (occupied.fold(f64::NEG_INFINITY, f64::max), empty.fold(f64::INFINITY, f64::min))
    }

    pub(super) fn check(&self, context: &Context) -> Result<()> {
        let (Self { tensor, energies, window }, occupied) = (self, self.tensor.occupied());
        tensor.require_device(context)?;
        tensor.require_within("the screening window", window, tensor.orbitals())?;
        require!(
            energies.len() == tensor.orbitals(),
            "there are {} energies for {} orbitals",
            energies.len(),
            tensor.orbitals()
        );
        require!(
            window.start <= occupied && occupied <= window.end,
            "the screening window {window:?} must reach the edge of the {occupied} occupied orbitals"
        );
        if let Some(level) = window.clone().find(|&level| !energies[level].is_finite()) {
            require!(false, "the energy of orbital {level} is {}", energies[level]);
        }
        let (highest, lowest) = self.frontier();
        require!(
            highest < lowest,
            "the gap is not positive: an occupied orbital has the energy {highest}, and an empty one {lowest}"
        );
        super::pairs::require_lists(tensor.pairs.len())
    }
}

/// Checked channels, each with its occupied-virtual rows and their gaps Δ.
pub(super) struct Screening<'a> {
    pub channels: &'a [Channel<'a>],
    pub team: &'a Team,
    pairs: Vec<(Vec<usize>, Vec<f64>)>,
    pub auxiliary: usize,
}

impl<'a> Screening<'a> {
    pub fn new(context: &Context, channels: &'a [Channel<'a>]) -> Result<Self> {
        require!(
            matches!(channels.len(), 1 | 2),
            "there are {} spins, but there must be one or two",
            channels.len()
        );
        channels.iter().try_for_each(|channel| channel.check(context))?;
        let [auxiliary, other] = [0, channels.len() - 1].map(|spin| channels[spin].tensor.auxiliary());
        require!(auxiliary == other, "the spins have {auxiliary} and {other} auxiliary functions");
        let team = &channels[0].tensor.team;
        for Channel { tensor, energies, window } in channels {
            let [own, first] = [&tensor.team, team].map(|team| (team.ranks().rank(), team.ranks().size()));
            require!(own == first, "the spins' tensors are divided among different ranks");
            team.ranks().require_same("the energies or the window", &energies[window.clone()])?;
        }
        let pairs = channels.iter().map(|channel| {
            let energies = channel.energies;
            let gaps =
                channel.occupied().flat_map(|i| channel.empty().map(move |a| energies[a] - energies[i]));
            (channel.tensor.pairs.rows(channel.occupied(), channel.empty()), gaps.collect())
        });
        Ok(Self { channels, team, pairs: pairs.collect(), auxiliary })
    }

    /// How many frequencies to treat in one pass over the tensor.
    pub fn group(&self) -> usize {
        let room = self.channels.iter().map(|channel| channel.tensor.group_bytes.0).fold(f64::MAX, f64::min);
        ((room / Bytes::of::<f64>(&[self.auxiliary; 2]).0) as usize).max(1)
    }

    /// The rank that factors the matrix of the frequency with this `index`.
    fn owner(&self, index: usize) -> usize {
        index % self.team.ranks().size()
    }

    /// Calls `work` with each index below `count` that this rank owns.
    fn for_own(
        &self,
        context: &mut Context,
        count: usize,
        work: impl Fn(&mut Context, usize) -> Result<()> + Sync,
    ) -> Result<()> {
        let own: Vec<_> = (0..count).filter(|&index| self.owner(index) == self.team.ranks().rank()).collect();
        context.side_by_side([own.len(), self.auxiliary.pow(2)], |context, at| work(context, own[at]))
    }

    /// The lower triangle of ε(iω) - 1 for each ω. Only its owner has all of it.
    fn responses(&self, context: &mut Context, omegas: &[f64]) -> Result<Owned> {
        let frequencies: Vec<_> = omegas.iter().map(|&omega| Complex64::I * omega).collect();
        let responses = context.temporary([omegas.len(), self.auxiliary, self.auxiliary])?;
        self.own_terms(context, &frequencies, responses.matrix())?;
        for index in 0..omegas.len() {
            let route = Route::SumTo(self.owner(index));
            self.team.share_lower(context, responses.matrix().item(index), route)?;
        }
        Ok(responses)
    }

    /// What this rank's pairs add to the lower triangle of ε at each frequency.
    fn own_terms(&self, context: &mut Context, frequencies: &[Complex64], out: Matrix<'_>) -> Result<()> {
        context.fill(out, 0.0)?;
        let share = 1.0 / self.channels.len() as f64;
        self.channels.iter().zip(&self.pairs).try_for_each(|(channel, (rows, gaps))| {
            channel.tensor.add_rows(context, rows, out, |context, out, block, positions| {
                context.side_by_side([frequencies.len(), block.len() / 2], |context, index| {
                    let weights: Vec<_> =
                        positions.iter().map(|&at| share * weight(gaps[at], frequencies[index])).collect();
                    add_weighted_gram(context, out.item(index), block, &weights)
                })
            })
        })
    }

    /// G⁻¹ with G Gᵀ = ε(iω), for each ω. Then `Mᵀ ε⁻¹ M = |G⁻¹ M|²`.
    pub fn inverse_factors(&self, context: &mut Context, omegas: &[f64]) -> Result<Owned> {
        let owned = self.responses(context, omegas)?;
        let factors = owned.matrix();
        self.for_own(context, omegas.len(), |context, index| {
            let matrix = context.fetch(factors.item(index))?;
            factorise(context, matrix.matrix())?;
            context.invert_lower(factors.item(index), matrix.matrix())
        })?;
        for index in 0..omegas.len() {
            if self.owner(index) != self.team.ranks().rank() {
                // The factor's zeros above the diagonal are not sent.
                context.fill(factors.item(index), 0.0)?;
            }
            self.team.share_lower(context, factors.item(index), Route::From(self.owner(index)))?;
        }
        Ok(owned)
    }

    /// Bounds on the poles of W: the least gap, and √(max Δ² + 4 Σ Δ |M|²).
    pub fn pole_range(&self, context: &mut Context) -> Result<Option<(f64, f64)>> {
        let gaps = || self.pairs.iter().flat_map(|(_, gaps)| gaps.iter().copied());
        let mut trace = 0.0;
        for (channel, (rows, gaps)) in self.channels.iter().zip(&self.pairs) {
            let squares = context.temporary([1, rows.len(), 1])?;
            channel.tensor.map_rows(context, rows, (squares.matrix(), []), |context, out, block, []| {
                context.row_dots(out, block, block)
            })?;
            trace += context
                .download(squares.matrix())?
                .iter()
                .zip(gaps)
                .map(|(square, gap)| square * gap)
                .sum::<f64>();
        }
        let highest = (gaps().fold(0.0, f64::max).powi(2) + 4.0 * trace / self.channels.len() as f64).sqrt();
        Ok(gaps().reduce(f64::min).map(|lowest| (lowest, highest)))
    }
}

/// The ranks among which the channels' tensors are divided.
pub(super) fn ranks_of(channels: &[Channel<'_>]) -> Ranks {
    channels.first().map(|channel| channel.tensor.team.ranks().clone()).unwrap_or_default()
}

/// d, for both spins together.
fn weight(gap: f64, frequency: Complex64) -> f64 {
    let Complex64 { re: x, im: y } = frequency;
    let term = |distance: f64, width: f64| distance / (distance * distance + width * width);
    if x == 0.0 {
        4.0 * term(gap, y)
    } else {
        2.0 * (term(gap - x, y + BROADENING) + term(gap + x, y - BROADENING))
    }
}

/// Turns ε - 1 into the Cholesky factor of ε.
fn factorise(context: &mut Context, response: Matrix<'_>) -> Result<()> {
    context.add_constant(response.diagonal(), 1.0, 1.0)?;
    require!(
        context.cholesky(response)?,
        "the dielectric matrix is not positive definite: the gap is too small, or the tensor too large"
    );
    Ok(())
}

pub(super) fn require_points(points: usize, least: usize) -> Result<()> {
    require!(
        (least..=MOST_POINTS).contains(&points),
        "the grid has {points} points; it must have {least} to {MOST_POINTS}"
    );
    Ok(())
}

/// The dielectric matrix, `(Q, Q)`; see [`dielectric_into`].
pub fn dielectric(
    context: &mut Context,
    channels: &[Channel<'_>],
    frequency: Complex64,
) -> Result<Array<f64>> {
    let auxiliary = channels.first().map_or(0, |channel| channel.tensor.auxiliary());
    let mut out = Array::zeros(context, &[auxiliary; 2])?;
    dielectric_into(context, channels, frequency, &mut out.view_mut())?;
    Ok(out)
}

/// The real part of ε at a `frequency` in hartree, into a contiguous array. A GPU is not waited for.
///
/// `ε[P, P'] = δ + Σ_ia d_ia M[P, i, a] M[P', i, a]`, of shape `(Q, Q)`. On the imaginary axis, d = 4 Δ / (Δ² + ω²) for
/// the gap Δ of the pair, and half that for each of two channels. Elsewhere the poles are broadened by 1e-4, as in VOTCA.
pub fn dielectric_into(
    context: &mut Context,
    channels: &[Channel<'_>],
    frequency: Complex64,
    out: &mut ViewMut<'_, f64>,
) -> Result<()> {
    ranks_of(channels).together(|| {
        let screening = Screening::new(context, channels)?;
        require_reachable(context, [("out", out)])?;
        out.require_contiguous("out", out.device(), &[screening.auxiliary; 2])?;
        require!(frequency.is_finite(), "the frequency is {frequency}");
        screening.team.ranks().require_same("the frequency", &[frequency.re, frequency.im])?;
        let mut gaps = screening.pairs.iter().flat_map(|(_, gaps)| gaps);
        require!(
            gaps.all(|&gap| weight(gap, frequency).is_finite()),
            "the frequency {frequency} lies on a pole"
        );
        super::operands::deliver(context, Matrix::of_mut(out), |context, out| {
            screening.own_terms(context, &[frequency], out)?;
            screening.team.share_lower(context, out, Route::Sum)?;
            context.add_constant(out.diagonal(), 1.0, 1.0)?;
            context.mirror(out)
        })
    })
}

/// The RPA correlation energy `(1 / 2π) ∫ ln det ε(iω) - tr (ε(iω) - 1) dω`, on a grid of `points`
/// (PySCF takes 40).
pub fn rpa_energy(context: &mut Context, channels: &[Channel<'_>], points: usize) -> Result<f64> {
    ranks_of(channels).together(|| {
        require_points(points, 1)?;
        let (screening, grid) = (Screening::new(context, channels)?, Grid::new(points));
        let integrand = vec![OnceLock::new(); points];
        for group in crate::device::dense::pieces(points, screening.group()) {
            let responses = screening.responses(context, &grid.points[group.clone()])?;
            let responses = responses.matrix();
            screening.for_own(context, group.len(), |context, index| {
                let response = responses.item(index);
                let trace: f64 = context.download(response.diagonal())?.iter().sum();
                factorise(context, response)?;
                let logarithm: f64 =
                    context.download(response.diagonal())?.iter().map(|root| 2.0 * root.ln()).sum();
                integrand[group.start + index].get_or_init(|| logarithm - trace);
                Ok(())
            })?;
            context.report("RPA energy", group.end as f64 / points as f64)?;
        }
        let terms =
            integrand.iter().zip(&grid.weights).filter_map(|(value, weight)| Some(value.get()? * weight));
        let mut energy = terms.sum::<f64>() / (2.0 * PI);
        screening.team.ranks().sum(std::slice::from_mut(&mut energy))?;
        Ok(energy)
    })
}
