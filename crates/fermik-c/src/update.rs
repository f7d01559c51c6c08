//! Low-rank updates of inverses.

use std::ffi::c_void;

use fermik::{Change, Indices, RawRatios, UpdateOptions};

use crate::arguments::*;
use crate::arrays::copied;
use crate::context::fermik_context;
use crate::errors::{fermik_code, guard};
use crate::inverse::determinants;
use crate::update_checks::{base, checked, checked_index, rows};

/// Totals of updates. Calls that give only ratios are not counted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct fermik_counts {
    /// Matrices that were updated.
    pub updates: i64,
    /// Matrices that were left as they were, because their update failed.
    pub refusals: i64,
    /// Updates that were cut in halves, which only the QMCkl layer does.
    pub splits: i64,
}

export_as! {
    /// Turns each of `count` inverses of S into the inverse of S with `S[:, index[l]] = vectors[l]`.
    ///
    /// `inverse` is (count, n, n), `index` (count, k) and `vectors` (count, k, n). With a stride of 0, all
    /// matrices share their indices or vectors. The new determinant over the old goes to `ratio`, which may
    /// overflow, and to `sign` and `logabsdet`, which cannot. These and `status` hold `count` elements,
    /// and may be NULL. A matrix that fails is left as it was, and the call returns the first such status.
    /// On a GPU, one of order above 32 may have changed if it held NaN, infinity or nearly overflowing entries.
    ///
    /// Flags: `FERMIK_RATIO_ONLY`, `FERMIK_ONE_BASED`, `FERMIK_NO_CHECK`.
    fermik_replace_columns { let change = Change::ReplaceColumns; }
    /// `fermik_replace_columns` for `S[index[l], :] = vectors[l]`.
    fermik_replace_rows { let change = Change::ReplaceRows; }
    /// `fermik_replace_columns` for `S[:, index[l]] += vectors[l]`. Repeated indices add up.
    fermik_add_to_columns { let change = Change::AddToColumns; }
    fn(
        context: Option<&mut fermik_context>,
        scalar: fermik_type,
        flags: fermik_flags,
        n: i64,
        k: i64,
        count: i64,
        inverse: *mut c_void,
        row_stride: i64,
        stride: i64,
        index: *const i64,
        index_stride: i64,
        vectors: *const c_void,
        vectors_row_stride: i64,
        vectors_stride: i64,
        ratio: *mut c_void,
        sign: *mut c_void,
        logabsdet: *mut f64,
        status: *mut fermik_code,
    ) -> fermik_code {
        guard(#[inline(always)] || {
            let context = given!(context);
            let (inverse, vectors) =
                (rows(inverse, row_stride, stride), rows(vectors, vectors_row_stride, vectors_stride));
            let ratios = RawRatios { ratio, sign, logabsdet, status };
            let (sizes, item_stride) = ([count, k, n], index_stride as isize);
            with_scalar!(scalar, T => {
                checked::<T>(context, flags, sizes, inverse, vectors, ratios, |context, update, base| {
                    let first = match count == 1 && !index.is_null() && index.is_aligned() {
                        true => index,
                        false => checked_index(index, index_stride, [update.count, update.k])?,
                    };
                    update.run(context, change, Indices { first, item_stride, base })
                })
            })
        })
    }
}

/// Goes from `S[:, j] = orbitals[old_labels[j]]` to `S[:, j] = orbitals[new_labels[j]]`. Columns that
/// survive are only permuted, so the work is that of the orbitals that enter.
///
/// The two lists of n labels are on the host, and serve all matrices. `orbitals` is (count, m, n): each
/// orbital at each electron. The rest, with the flags, is as in `fermik_replace_columns`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_excite(
    context: Option<&mut fermik_context>,
    scalar: fermik_type,
    flags: fermik_flags,
    n: i64,
    m: i64,
    count: i64,
    inverse: *mut c_void,
    row_stride: i64,
    stride: i64,
    old_labels: *const i64,
    new_labels: *const i64,
    orbitals: *const c_void,
    orbitals_row_stride: i64,
    orbitals_stride: i64,
    ratio: *mut c_void,
    sign: *mut c_void,
    logabsdet: *mut f64,
    status: *mut fermik_code,
) -> fermik_code {
    guard(|| {
        let context = given!(context);
        let (inverse, orbitals) =
            (rows(inverse, row_stride, stride), rows(orbitals, orbitals_row_stride, orbitals_stride));
        let ratios = RawRatios { ratio, sign, logabsdet, status };
        with_scalar!(scalar, T => {
            checked::<T>(context, flags, [count, m, n], inverse, orbitals, ratios, |context, update, base| {
                update.excite(context, slice!(old_labels, update.n), slice!(new_labels, update.n), base)
            })
        })
    })
}

/// The determinants of `lists` excited lists of orbitals over that of the `reference`, without an update.
///
/// `reference` (n) and `excited` (lists, n) are on the host. `inverse` and `orbitals` are as in
/// `fermik_excite`. `sign`, `logabsdet` and `status` are (count, lists), and may be NULL. As in
/// `fermik_slogdet`, a zero is no error.
///
/// Flags: `FERMIK_ONE_BASED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_excitation_ratios(
    context: Option<&mut fermik_context>,
    scalar: fermik_type,
    flags: fermik_flags,
    n: i64,
    m: i64,
    count: i64,
    inverse: *const c_void,
    row_stride: i64,
    stride: i64,
    reference: *const i64,
    lists: i64,
    excited: *const i64,
    orbitals: *const c_void,
    orbitals_row_stride: i64,
    orbitals_stride: i64,
    sign: *mut c_void,
    logabsdet: *mut f64,
    status: *mut fermik_code,
) -> fermik_code {
    guard(|| {
        let (context, base) = (given!(context), base(Flags::new(flags, FERMIK_ONE_BASED)?));
        let (n, count, lists, device) = (size!(n), size!(count), size!(lists), context.device());
        let mut reference = copied("reference", slice!(reference, n))?;
        let mut excited = copied("excited", slice!(excited, lists.saturating_mul(n)))?;
        reference.iter_mut().chain(&mut excited).for_each(|label| *label = label.wrapping_sub(base));
        let excited = fermik::View::new(&excited, &[lists, n])?;
        with_scalar!(scalar, T => {
            let inverse = input!(inverse as T, device, [count, n, n], [size!(stride), size!(row_stride), 1]);
            let strides = [size!(orbitals_stride), size!(orbitals_row_stride), 1];
            let orbitals = input!(orbitals as T, device, [count, size!(m), n], strides);
            let ratios = &mut determinants(context, device, [count, lists], sign, logabsdet, status)?;
            let context = &mut context.inner;
            fermik::excitation_ratios_into(context, &inverse, &reference, &excited, &orbitals, ratios)
        })
    })
}

/// How far each of `count` inverses has drifted from its `matrix`, into `out` (count). It is the relative
/// error of `inverse * matrix` on one vector, and costs three passes over them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_residual(
    context: Option<&mut fermik_context>,
    scalar: fermik_type,
    n: i64,
    count: i64,
    inverse: *const c_void,
    row_stride: i64,
    stride: i64,
    matrix: *const c_void,
    matrix_row_stride: i64,
    matrix_stride: i64,
    out: *mut f64,
) -> fermik_code {
    guard(|| {
        let context = &mut given!(context).inner;
        let (shape, device) = ([size!(count), size!(n), size!(n)], context.device());
        with_scalar!(scalar, T => {
            let inverse = input!(inverse as T, device, shape, [size!(stride), size!(row_stride), 1]);
            let strides = [size!(matrix_stride), size!(matrix_row_stride), 1];
            let matrix = input!(matrix as T, device, shape, strides);
            fermik::residual_into(context, &inverse, &matrix, &mut output!(out, device, [shape[0]]))
        })
    })
}

/// Sets when the context's updates count as singular: if they would amplify an inverse's relative error
/// of `tolerance` to 1, or if their ratio is smaller in size than `least_ratio`. Both start as 0, which
/// for the tolerance means 2e-12 in double precision and 1e-5 in single.
#[unsafe(no_mangle)]
pub extern "C" fn fermik_set_update_limits(
    context: Option<&mut fermik_context>,
    tolerance: f64,
    least_ratio: f64,
) -> fermik_code {
    guard(|| {
        require!((0.0..1.0).contains(&tolerance), "tolerance is {tolerance}, but must be from 0 to below 1");
        require!(least_ratio >= 0.0, "least_ratio is {least_ratio}, but must not be negative");
        let tolerance = (tolerance > 0.0).then_some(tolerance);
        given!(context).update_options = UpdateOptions { tolerance, least_ratio, ..UpdateOptions::default() };
        Ok(())
    })
}

/// The totals of the context's updates since it was made. On a GPU, it waits.
#[unsafe(no_mangle)]
pub extern "C" fn fermik_update_counts(
    context: Option<&fermik_context>,
    counts: Option<&mut fermik_counts>,
) -> fermik_code {
    guard(|| {
        let fermik::UpdateCounts { updates, refusals, splits } = given!(context).inner.update_counts()?;
        *given!(counts) =
            fermik_counts { updates: updates as i64, refusals: refusals as i64, splits: splits as i64 };
        Ok(())
    })
}
