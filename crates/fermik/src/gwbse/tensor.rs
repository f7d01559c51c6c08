//! The three-centre tensor in the basis of the molecular orbitals.

use std::ops::Range;
use std::sync::Arc;

use super::Team;
use super::general::Rotation;
use super::operands::{finite_copy, require_finite, require_reachable};
use super::pairs::{Pairs, require_lists};
use super::parts::{Part, Share};
use super::store::{Store, budget};
use crate::device::dense::{Matrix, pieces};
use crate::error::require;
use crate::{Array, Bytes, Context, Device, Ranks, Result, View, ViewMut};

/// The relative size of the antisymmetric part that still counts as rounding, or as lost digits of a file.
const ASYMMETRY: f64 = 1e-5;
/// Matrices for several frequencies take at most this much, unless that spares a streamed tensor a pass.
const GROUP_BYTES: f64 = 256e6;

/// What a [`Tensor`] holds, and where.
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorOptions<'a> {
    /// Leave out the pairs whose orbitals both lie from this one on. Quasi-particle levels and the BSE
    /// window must then lie below it; screening may use all. Default: keep every pair.
    pub last: Option<usize>,
    /// The device memory for the tensor and the work on it. A tensor that needs more than three quarters
    /// of it stays on the host, and streams through the GPU. Default: 80% of what is free.
    pub memory: Option<Bytes>,
    /// The devices and ranks among which the pairs are divided, each with that budget. Every rank gives the whole
    /// input, makes every call on the tensor, and gets the whole result. Default: the context alone.
    pub team: Option<&'a Team>,
}

/// `M[P, p, q]`: real, symmetric in the orbitals p and q, with P over an auxiliary basis.
///
/// A clone shares the memory. Any context of the tensor's device may use it.
#[derive(Clone)]
pub struct Tensor {
    pub(super) pairs: Pairs,
    pub(super) team: Team,
    /// One for each of this rank's workers.
    pub(super) parts: Vec<Part>,
    /// The memory for the matrices of several frequencies that every worker can spare.
    pub(super) group_bytes: Bytes,
}

impl Tensor {
    /// Copies `m` of shape `(Q, last, n)`, with any strides, from the host or the context's device.
    ///
    /// PySCF's tensor has `last = n`. VOTCA's `[m][P][level]` is a transposed view.
    pub fn new(
        context: &mut Context,
        m: &View<'_, f64>,
        occupied: usize,
        options: TensorOptions,
    ) -> Result<Self> {
        options.ranks().together(|| {
            require_reachable(context, [("the tensor", m)])?;
            let shape = m.shape();
            require!(
                matches!(shape, [_, given, orbitals] if given <= orbitals),
                "the tensor has shape {shape:?}, but must be (Q, n, n), or (Q, m, n) with m < n"
            );
            let (given, orbitals) = (shape[1], shape[2]);
            let last = Some(options.last.unwrap_or(given).min(given));
            let tensor =
                Self::empty(context, shape[0], orbitals, occupied, TensorOptions { last, ..options })?;
            tensor.team.each(context, &tensor.parts, [Matrix::of(m)], |context, part, [m]| {
                part.copy(context, &tensor.pairs, m)
            })?;
            tensor.team.require_close(context, "the tensors", Matrix::of(m))?;
            Ok(tensor)
        })
    }

    pub(super) fn empty(
        context: &mut Context,
        auxiliary: usize,
        orbitals: usize,
        occupied: usize,
        options: TensorOptions,
    ) -> Result<Self> {
        let last = options.last.unwrap_or(orbitals).min(orbitals);
        require!(auxiliary > 0, "the auxiliary basis is empty");
        require!(occupied <= orbitals, "{occupied} orbitals are occupied, but there are only {orbitals}");
        require!(
            occupied <= last,
            "the pairs end at orbital {last}, but must cover the {occupied} occupied ones"
        );
        require!(orbitals < 1 << 31, "{orbitals} orbitals are too many");
        let pairs = Pairs { orbitals, occupied, last };
        require!(pairs.len() < u32::MAX as usize, "{orbitals} orbitals have too many pairs");
        let work = (occupied * (orbitals - occupied)) as f64 * (auxiliary as f64).powi(2) / 2.0;
        let team = options.team.map_or_else(Team::default, |team| team.worth(work));
        // The occupied orbitals are dealt by themselves, because they alone make the dielectric matrix.
        let [below, above] =
            [0..occupied, occupied..last].map(|lows| team.deal(lows.map(|low| orbitals - low)));
        let lows = below.into_iter().zip(above).map(|(below, above)| {
            below.into_iter().chain(above.iter().map(|task| occupied + task)).collect()
        });
        let parts = team.each(context, lows, [], |context, lows, []| {
            let share = Arc::new(Share::new(&pairs, lows));
            let store =
                Store::new(context, "the tensor", [share.len, auxiliary], budget(context, options.memory)?)?;
            Ok(Part { store: Arc::new(store), share })
        })?;
        // Only a tensor without pairs comes this far with so many.
        require!(auxiliary < 1 << 31, "{auxiliary} auxiliary functions are too many");
        require_lists(pairs.len())?;
        let room = |part: &Part| {
            (part.store.spare.0 / 4.0).min(if part.store.is_resident() { GROUP_BYTES } else { f64::MAX })
        };
        team.ranks().require_same("the tensor's shape", &[auxiliary, orbitals, occupied, last])?;
        let rooms = team.ranks().gather(&[parts.iter().map(room).fold(f64::MAX, f64::min)])?;
        Ok(Self { pairs, team, parts, group_bytes: Bytes(rooms.into_iter().fold(f64::MAX, f64::min)) })
    }

    /// The number Q of auxiliary functions.
    pub fn auxiliary(&self) -> usize {
        self.store().matrix().columns
    }

    /// The number n of orbitals.
    pub fn orbitals(&self) -> usize {
        self.pairs.orbitals
    }

    /// The number of occupied orbitals.
    pub fn occupied(&self) -> usize {
        self.pairs.occupied
    }

    /// See [`TensorOptions::last`].
    pub fn last(&self) -> usize {
        self.pairs.last
    }

    /// The device that works on it.
    pub fn device(&self) -> Device {
        self.store().device
    }

    /// The devices and ranks that hold it. A small tensor leaves out the helpers that it was offered.
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// Whether it lies on that device, rather than streaming from the host.
    pub fn is_resident(&self) -> bool {
        self.parts.iter().all(|part| part.store.is_resident())
    }

    /// The memory that it takes on this rank.
    pub fn size(&self) -> Bytes {
        Bytes::of::<f64>(&[self.parts.iter().map(|part| part.share.len).sum(), self.auxiliary()])
    }

    /// Writes `M[:, first, second]` to `out`, of shape `(Q, first, second)` with any strides.
    pub fn read(
        &self,
        context: &mut Context,
        first: Range<usize>,
        second: Range<usize>,
        out: &mut ViewMut<'_, f64>,
    ) -> Result<()> {
        self.team.ranks().together(|| {
            self.require_device(context)?;
            require_reachable(context, [("out", out)])?;
            let (narrow, wide) = if first.end <= second.end { (&first, &second) } else { (&second, &first) };
            self.require_within("one range", narrow, self.last())?;
            self.require_within("one range", wide, self.orbitals())?;
            out.require("out", out.device(), &[self.auxiliary(), first.len(), second.len()])?;
            require_lists(first.len() * second.len())?;
            let (out, width) = (Matrix::of_mut(out).permuted([1, 2, 0]), second.len());
            self.collect_rows(context, &self.pairs.rows(first, second), width, |context, block, place| {
                context.assign(
                    out.items(place.start / width..place.end / width),
                    block.split_rows(place.len() / width),
                )
            })
        })
    }

    /// `M[P', p, q] = Σ_P M[P, p, q] rotation[P, P']`. An upper triangular rotation takes half the work.
    ///
    /// It works in place, unless a clone or an operator shares the memory: those keep the old tensor.
    pub fn rotate(&mut self, context: &mut Context, rotation: &View<'_, f64>) -> Result<()> {
        self.team.ranks().clone().together(|| {
            self.require_device(context)?;
            require_reachable(context, [("the rotation", rotation)])?;
            rotation.require("the rotation", rotation.device(), &[self.auxiliary(); 2])?;
            self.team.require_same(context, "the rotation", Matrix::of(rotation))?;
            // Nothing changes before every worker has accepted the rotation and found room.
            let ready = self.team.ranks().together(|| {
                self.team.each(context, &self.parts, [Matrix::of(rotation)], |context, part, [rotation]| {
                    let shape = [part.share.len, self.auxiliary()];
                    let new = match Arc::strong_count(&part.store) {
                        1 => part.store.clone(),
                        _ => Arc::new(Store::new(context, "a copy of the tensor", shape, part.store.spare)?),
                    };
                    let copy = context.copy_near(rotation)?;
                    Ok((Rotation::new(context, copy)?, new))
                })
            })?;
            let _whole = context.unbroken();
            let stores = self.team.each(
                context,
                self.parts.iter().zip(ready),
                [],
                |context, (part, (rotation, new)), []| {
                    part.store.for_blocks(
                        context,
                        &Vec::from_iter(0..part.share.len),
                        1,
                        |context, block, rows| rotation.apply(context, new.matrix().rows(rows), block),
                    )?;
                    context.synchronize().map(|()| new)
                },
            )?;
            self.parts.iter_mut().zip(stores).for_each(|(part, store)| part.store = store);
            Ok(())
        })
    }

    /// The exchange self-energy `Σx[p, q] = -Σ_{P, i} M[P, p, i] M[P, q, i]` among the `levels`.
    pub fn exchange(&self, context: &mut Context, levels: Range<usize>) -> Result<Array<f64>> {
        self.require_within("the levels", &levels, self.orbitals())?;
        let mut out = Array::zeros(context, &[levels.len(); 2])?;
        self.exchange_into(context, levels, &mut out.view_mut())?;
        Ok(out)
    }

    /// [`Self::exchange`] into the caller's array.
    pub fn exchange_into(
        &self,
        context: &mut Context,
        levels: Range<usize>,
        out: &mut ViewMut<'_, f64>,
    ) -> Result<()> {
        self.team.ranks().together(|| {
            self.require_device(context)?;
            require_reachable(context, [("out", out)])?;
            self.require_within("the levels", &levels, self.orbitals())?;
            let count = levels.len();
            out.require("out", out.device(), &[count; 2])?;
            let sum = context.temporary([1, count, count])?;
            context.fill(sum.matrix(), 0.0)?;
            for occupied in pieces(self.occupied(), self.block_rows() / count.max(1)) {
                // In one block, each level's pairs make one long row.
                let rows = self.pairs.rows(levels.clone(), occupied.clone());
                self.collect_rows(context, &rows, rows.len(), |context, block, _| {
                    let by_level = block.reshaped([1, count, occupied.len() * block.columns]);
                    context.add_gram(sum.matrix(), -1.0, by_level.t())
                })?;
            }
            context.mirror(sum.matrix())?;
            context.assign(Matrix::of_mut(out), sum.matrix())
        })
    }

    pub(super) fn require_device(&self, context: &Context) -> Result<()> {
        context.device().require_object("the tensor", self.device())
    }

    pub(super) fn require_within(&self, name: &str, range: &Range<usize>, end: usize) -> Result<()> {
        require!(
            range.start <= range.end && range.end <= end,
            "{name}: the orbitals {range:?} do not lie within the tensor's 0..{end}"
        );
        Ok(())
    }
}

impl Part {
    /// Fills the part from slices `(Q, given, n)`, which must be finite and symmetric.
    fn copy(&self, context: &mut Context, pairs: &Pairs, m: Matrix<'_>) -> Result<()> {
        let (Self { store, share }, [auxiliary, given, orbitals]) = (self, m.shape());
        let upper = share.places(pairs, |_, low, high| low * orbitals + high);
        let lower =
            share.places(
                pairs,
                |_, low, high| if high < given { high * orbitals + low } else { low * orbitals + high },
            );
        for block in pieces(auxiliary, store.block_slices(given * orbitals)) {
            let slices = finite_copy(context, "the tensor", m.items(block.clone()))?;
            let (by_pair, shape) =
                (slices.leading([1, block.len(), given * orbitals]).t(), [1, share.len, block.len()]);
            let (own, mirrored) = (context.temporary(shape)?, context.temporary(shape)?);
            let (own, mirrored) = (own.matrix(), mirrored.matrix());
            context.gather(own, by_pair, &upper, None)?;
            context.gather(mirrored, by_pair, &lower, None)?;
            context.combine(mirrored, 0.5, own, -0.5)?;
            let [odd, whole] = require_finite(context, [("the tensor", mirrored), ("the tensor", own)])?;
            let asymmetry = (odd / whole.max(f64::MIN_POSITIVE)).sqrt();
            require!(
                asymmetry <= ASYMMETRY,
                "the tensor is not symmetric in its last two axes (relative difference {asymmetry:.1e}); the auxiliary axis must come first"
            );
            context.combine(own, -1.0, mirrored, 1.0)?;
            context.assign(store.matrix().columns(block.clone()), own)?;
            context.report("tensor", block.end as f64 / auxiliary as f64)?;
        }
        context.synchronize()
    }
}

impl TensorOptions<'_> {
    pub(super) fn ranks(&self) -> Ranks {
        self.team.map(|team| team.ranks().clone()).unwrap_or_default()
    }
}
