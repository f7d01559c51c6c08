//! Matrices between the ranks of a team. They travel through the host.

use super::Team;
use crate::device::dense::{Matrix, Owned, pieces};
use crate::error::require;
use crate::{Context, Device, Result};

/// Lower triangles travel between ranks as so many rectangles.
const BANDS: usize = 12;

/// Who gives a matrix, and who needs it.
#[derive(Clone, Copy)]
pub(super) enum Route {
    /// All get the sum over all.
    Sum,
    /// One rank gets that sum. The others keep what they have.
    SumTo(usize),
    /// All get the matrix of one rank.
    From(usize),
}

impl Team {
    /// Sums a matrix over the ranks.
    pub(super) fn sum(&self, context: &mut Context, matrix: Matrix<'_>) -> Result<()> {
        self.through_host(context, &[matrix], Route::Sum)
    }

    /// Sends the lower triangle of a square. Some entries above the diagonal go with it.
    pub(super) fn share_lower(&self, context: &mut Context, square: Matrix<'_>, route: Route) -> Result<()> {
        let bands = pieces(square.rows, square.rows.div_ceil(BANDS))
            .map(|rows| square.columns(0..rows.end).rows(rows));
        self.through_host(context, &bands.collect::<Vec<_>>(), route)
    }

    /// Fails unless every rank has the same `matrix`.
    pub(super) fn require_same(&self, context: &mut Context, what: &str, matrix: Matrix<'_>) -> Result<()> {
        if self.ranks().size() == 1 {
            Ok(())
        } else {
            self.ranks().require_same(what, &context.download(matrix)?)
        }
    }

    /// Fails unless every rank has the `input` of rank 0, a stack with an item for each auxiliary function, up to
    /// rounding. Ranks that computed it themselves need not have the same bits.
    pub(super) fn require_close(&self, context: &mut Context, what: &str, input: Matrix<'_>) -> Result<()> {
        const SAMPLED_SLICES: usize = 64;
        const SAMPLED_ROWS: usize = 8;
        const ROUNDING: f64 = 1e-7;
        if self.ranks().size() == 1 {
            return Ok(());
        }
        // Another geometry, basis or metric factor shows in any few slices.
        let mut own = Vec::new();
        for slices in pieces(input.items, input.items.div_ceil(SAMPLED_SLICES)) {
            own.extend(context.download(input.item(slices.start).rows(0..input.rows.min(SAMPLED_ROWS)))?);
        }
        let mut first = own.clone();
        self.ranks().broadcast(&mut first, 0)?;
        let allowed = ROUNDING * first.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
        require!(
            own.iter().zip(&first).all(|(own, first)| (own - first).abs() <= allowed),
            "{what} of this rank and of rank 0 differ"
        );
        Ok(())
    }

    fn through_host(&self, context: &mut Context, parts: &[Matrix<'_>], route: Route) -> Result<()> {
        if self.ranks().size() == 1 {
            return Ok(());
        }
        let mut room = context.temporary_on(Device::Cpu, [1, 1, parts.iter().map(Matrix::len).sum()])?;
        let copy = |context: &mut Context, room: &Owned, goes_out: bool| {
            parts.iter().try_fold(0, |start, &part| {
                let packed = room.matrix().columns(start..start + part.len()).reshaped(part.shape());
                if goes_out { context.assign(packed, part) } else { context.assign(part, packed) }
                    .map(|()| start + part.len())
            })
        };
        let (ranks, own) = (self.ranks(), self.ranks().rank());
        let (gives, needs) = match route {
            Route::Sum => (true, true),
            Route::SumTo(rank) => (true, rank == own),
            Route::From(rank) => (rank == own, rank != own),
        };
        if gives {
            copy(context, &room, true)?;
        }
        match route {
            Route::From(root) => ranks.broadcast(room.on_host(), root)?,
            Route::Sum | Route::SumTo(_) => ranks.sum(room.on_host())?,
        }
        if needs { copy(context, &room, false).map(drop) } else { Ok(()) }
    }
}
