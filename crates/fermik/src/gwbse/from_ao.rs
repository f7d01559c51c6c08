//! From packed integrals over atomic orbitals to the tensor: `M[P] = Cᵀ T[P] C`.
//!
//! The auxiliary index stays fastest throughout, so that each step is a large product, and the second one
//! forms only the pairs p ≥ q. That takes 3 N³ Q flops.

use std::iter::repeat_n;
use std::ops::Range;

use super::general::unpacking;
use super::operands::{deliver, finite_copy, require_finite, require_reachable};
use super::pairs::Pairs;
use super::parts::Part;
use super::{Tensor, TensorOptions};
use crate::device::dense::{Matrix, Product, pieces};
use crate::error::require;
use crate::{Context, Device, Result, View};

/// A GPU forms the pairs of many orbitals in one launch, in so many bands, at the cost of a few pairs p < q.
const GPU_BANDS: usize = 8;

/// Makes a [`Tensor`] from integrals that arrive in blocks, such as from a file.
pub struct TensorBuilder {
    tensor: Tensor,
    /// Row-major, with a row for each of the `atomic` orbitals.
    coefficients: Vec<f64>,
    atomic: usize,
    /// The auxiliary functions so far.
    filled: usize,
}

impl Tensor {
    /// `M[P] = Cᵀ T[P] C`, from the lower triangles of T, `(Q, N (N + 1) / 2)` as in PySCF's `cderi`, and the
    /// orbitals' `coefficients` C, `(N, n)`.
    pub fn from_ao(
        context: &mut Context,
        integrals: &View<'_, f64>,
        coefficients: &View<'_, f64>,
        occupied: usize,
        options: TensorOptions,
    ) -> Result<Self> {
        options.ranks().together(|| {
            let auxiliary = packed_rows(integrals, coefficients.shape().first().copied().unwrap_or(0))?;
            let mut builder = TensorBuilder::new(context, auxiliary, coefficients, occupied, options)?;
            builder.push(context, integrals)?;
            builder.finish()
        })
    }
}

impl TensorBuilder {
    /// Makes room for `auxiliary` functions, or refuses with the size. See [`Tensor::from_ao`].
    pub fn new(
        context: &mut Context,
        auxiliary: usize,
        coefficients: &View<'_, f64>,
        occupied: usize,
        options: TensorOptions,
    ) -> Result<Self> {
        options.ranks().together(|| {
            require_reachable(context, [("the coefficients", coefficients)])?;
            let shape = coefficients.shape();
            require!(shape.len() == 2, "the coefficients have shape {shape:?}, but must be (N, n)");
            let tensor = Tensor::empty(context, auxiliary, shape[1], occupied, options)?;
            let checked = finite_copy(context, "the coefficients", Matrix::of(coefficients))?;
            let coefficients = context.download(checked.matrix())?;
            tensor.team.ranks().require_same("the orbitals' coefficients", &coefficients)?;
            Ok(Self { tensor, coefficients, atomic: shape[0], filled: 0 })
        })
    }

    /// Adds the next rows of the integrals. After an error, none of them counts.
    pub fn push(&mut self, context: &mut Context, integrals: &View<'_, f64>) -> Result<()> {
        let Self { tensor, atomic, filled, .. } = self;
        let coefficients = Matrix::on_host(&self.coefficients, *atomic, tensor.orbitals());
        *filled = tensor.team.ranks().together(|| {
            tensor.require_device(context)?;
            require_reachable(context, [("the integrals", integrals)])?;
            let (end, auxiliary) = (*filled + packed_rows(integrals, *atomic)?, tensor.auxiliary());
            require!(
                end <= auxiliary,
                "the integrals have {end} rows so far, but {auxiliary} were announced"
            );
            tensor.team.each(
                context,
                &tensor.parts,
                [Matrix::of(integrals)],
                |context, part, [integrals]| {
                    part.transform(context, &tensor.pairs, coefficients, integrals, *filled)
                },
            )?;
            tensor.team.require_close(context, "the integrals", Matrix::of(integrals).permuted([1, 0, 2]))?;
            Ok(end)
        })?;
        Ok(())
    }

    /// The tensor, once every row has arrived.
    pub fn finish(self) -> Result<Tensor> {
        let (filled, auxiliary) = (self.filled, self.tensor.auxiliary());
        require!(filled == auxiliary, "the integrals have {filled} rows, but {auxiliary} were announced");
        Ok(self.tensor)
    }
}

impl Part {
    /// Fills its columns from `first` on, one for each row of the `integrals`.
    fn transform(
        &self,
        context: &mut Context,
        pairs: &Pairs,
        coefficients: Matrix<'_>,
        integrals: Matrix<'_>,
        first: usize,
    ) -> Result<()> {
        let (Self { store, share }, atomic, n) = (self, coefficients.rows, pairs.orbitals);
        let (coefficients, lows) = (context.fetch(coefficients.t())?, &share.lows);
        let (coefficients, own) = (coefficients.matrix(), context.temporary([1, lows.len(), atomic])?);
        context.gather(own.matrix(), coefficients, lows, None)?;
        let band_size = if context.device() == Device::Cpu { 1 } else { lows.len().div_ceil(GPU_BANDS) };
        let bands = pieces(lows.len(), band_size);
        // Each orbital of a band meets all from the band's first on. `ends` has where its rows end.
        let heights = bands.clone().flat_map(|band| repeat_n(n - lows[band.start], band.len()));
        let ends: Vec<_> = heights
            .scan(0, |end, height| {
                *end += height;
                Some(*end)
            })
            .collect();
        let (unpacked, formed) =
            (unpacking(atomic)?, share.places(pairs, |number, _, high| ends[number] + high - n));
        let formed_rows = ends.last().copied().unwrap_or(0);
        for block in pieces(integrals.rows, store.block_slices(atomic * atomic.max(n))) {
            let width = block.len();
            let given = context.near(integrals.rows(block.clone()))?;
            require_finite(context, [("the integrals", given.matrix())])?;
            let whole = context.temporary([1, (atomic * atomic).max(formed_rows), width])?;
            let packed = context.fetch(given.matrix().t())?;
            context.gather(whole.leading([1, atomic * atomic, width]), packed.matrix(), &unpacked, None)?;
            drop((given, packed));

            let half = context.temporary([lows.len(), atomic, width])?;
            context.multiply(
                half.leading([1, lows.len(), atomic * width]),
                own.matrix(),
                whole.leading([1, atomic, atomic * width]),
            )?;
            let result = whole.leading([1, formed_rows, width]);
            let product = |band: Range<usize>| {
                let (low, end) = (lows[band.start], ends[band.end - 1]);
                let rows = result.rows(end - band.len() * (n - low)..end).split_rows(band.len());
                Product::new(rows, coefficients.rows(low..n), half.matrix().items(band))
            };
            context.multiply_each(&bands.clone().map(product).collect::<Vec<_>>())?;
            drop(half);

            let columns = store.matrix().columns(first + block.start..first + block.end);
            deliver(context, columns, |context, out| context.gather(out, result, &formed, None))?;
            context.report("tensor", (first + block.end) as f64 / store.matrix().columns as f64)?;
        }
        context.synchronize()
    }
}

fn packed_rows(integrals: &View<'_, f64>, atomic: usize) -> Result<usize> {
    let (shape, packed) = (integrals.shape(), atomic.saturating_mul(atomic + 1) / 2);
    require!(
        matches!(shape, &[_, columns] if columns == packed),
        "the integrals have shape {shape:?}, but must be (Q, {packed}): the lower triangles over {atomic} atomic orbitals"
    );
    Ok(shape[0])
}
