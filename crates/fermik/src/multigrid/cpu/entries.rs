//! Moves the entries of a block between lattice fields and row-major matrices.

use std::ops::Range;

use crate::device::simd::prefetch_near;
use crate::multigrid::job::Blocks;
use crate::multigrid::{FieldElement, Fields, Parity, Precision};
use crate::{Complex32, Complex64, Scalar};

/// The sites that are moved at a time, at most, and about the rows: few enough for the nearest cache.
const PART_SITES: usize = 64;
const PART_ROWS: usize = 96;
/// Vectors that are fetched ahead. Many more would fall on the same sets of the caches.
const AHEAD: usize = 4;
/// The offset of a site that the fields lack.
const ABSENT: isize = isize::MIN;

/// A stored complex number.
pub(super) trait Entry: FieldElement {
    /// The number that it stands for. Only integers are multiplied by the `unit`.
    fn value<W: Scalar>(self, unit: f64) -> W;
    /// The reverse, given the unit's reciprocal.
    fn nearest<W: Scalar>(value: W, per_unit: f64) -> Self;
}

macro_rules! floating {
    ($($type:ty),+) => {$(impl Entry for $type {
        #[inline(always)]
        fn value<W: Scalar>(self, _: f64) -> W {
            self.cast()
        }
        #[inline(always)]
        fn nearest<W: Scalar>(value: W, _: f64) -> Self {
            value.cast()
        }
    })+};
}
floating!(Complex32, Complex64);

impl Entry for [i16; 2] {
    #[inline(always)]
    fn value<W: Scalar>(self, unit: f64) -> W {
        W::from_parts(f64::from(self[0]) * unit, f64::from(self[1]) * unit)
    }

    #[inline(always)]
    fn nearest<W: Scalar>(value: W, per_unit: f64) -> Self {
        // Adding this rounds to the nearest integer, and leaves it in the last bits.
        const SHIFT: f64 = (3u64 << 51) as f64;
        let round = |part: f64| (part * per_unit + SHIFT).to_bits() as i16;
        [round(value.parts().0), round(value.parts().1)]
    }
}

/// Calls a generic function with the [`Entry`] type of a precision before its other types.
macro_rules! with_entry {
    ($precision:expr, $function:ident$(::<$($other:ty),+>)?($($argument:expr),*)) => {
        match $precision {
            $crate::multigrid::Precision::F64 => $function::<$crate::Complex64 $($(, $other)+)?>($($argument),*),
            $crate::multigrid::Precision::F32 => $function::<$crate::Complex32 $($(, $other)+)?>($($argument),*),
            $crate::multigrid::Precision::I16 => $function::<[i16; 2] $($(, $other)+)?>($($argument),*),
        }
    };
}
pub(super) use with_entry;

/// Evaluates `$body` for a site's width and step. Site-major scalar and Wilson fields get loops with known steps.
macro_rules! with_known_steps {
    ($part:expr, $fields:expr, |$width:ident, $step:ident| $body:expr) => {
        match ($part.blocks.width, $fields.entries.component_stride) {
            ($width @ 1, $step) => $body,
            ($width @ 6, $step @ 1) => $body,
            ($width, $step) => $body,
        }
    };
}

/// Some consecutive sites of one block. Its methods need `fields` that fit the blocks.
#[derive(Clone)]
pub(super) struct Part<'a> {
    blocks: &'a Blocks,
    block: usize,
    sites: Range<usize>,
    /// Fields hold only the sites of this parity.
    parity: Option<Parity>,
}

impl<'a> Part<'a> {
    pub fn all(blocks: &'a Blocks, block: usize, parity: Option<Parity>) -> impl Iterator<Item = Self> {
        let size = Self::most_rows(blocks) / blocks.width;
        (0..blocks.sites).step_by(size).map(move |first| Self {
            blocks,
            block,
            sites: first..blocks.sites.min(first + size),
            parity,
        })
    }

    pub fn most_rows(blocks: &Blocks) -> usize {
        (PART_ROWS / blocks.width).clamp(1, PART_SITES) * blocks.width
    }

    /// Its rows within the block.
    pub fn rows(&self) -> Range<usize> {
        self.sites.start * self.blocks.width..self.sites.end * self.blocks.width
    }

    /// Where its rows of V start.
    #[inline(always)]
    pub fn stored<E>(&self) -> *mut E {
        let row = self.block * self.blocks.rows() + self.rows().start;
        self.blocks.v.cast::<E>().wrapping_add(row * self.blocks.vectors)
    }

    /// The field's number for a site of the block, if it has that site.
    #[inline(always)]
    unsafe fn site(&self, member: usize) -> Option<usize> {
        let Blocks { members, halves, sites, splits, .. } = *self.blocks;
        let place = self.block / splits * sites + member;
        // SAFETY: the tables have an entry for each member of each group.
        unsafe {
            let Some(parity) = self.parity else { return Some(*members.add(place) as usize) };
            let half = *halves.add(place) as usize;
            (half % 2 == parity as usize).then_some(half / 2)
        }
    }

    /// Where the block's entries of each site start within a vector, `skip` sites later.
    #[inline(always)]
    unsafe fn offsets(&self, fields: &Fields<'_>, skip: usize) -> [isize; PART_SITES] {
        let (entries, mut offsets) = (&fields.entries, [ABSENT; PART_SITES]);
        let first = (self.block % self.blocks.splits * self.blocks.width) as isize * entries.component_stride;
        for (offset, member) in offsets.iter_mut().zip(self.sites.start + skip..self.sites.end + skip) {
            let member = if member < self.blocks.sites { member } else { member - self.blocks.sites };
            // SAFETY: the promise of the type; `skip` is at most the block's sites.
            *offset = unsafe { self.site(member) }.map_or(ABSENT, |site| entries.site(site) + first);
        }
        offsets
    }

    /// `out[row · pitch + j]` becomes the entry of vector j, or zero at a site that the fields lack.
    #[inline(never)]
    pub unsafe fn gather<E: Entry, W: Scalar>(&self, fields: &Fields<'_>, out: *mut W, pitch: usize) {
        // SAFETY: the promise of the type, and `out` has the part's rows.
        with_known_steps!(self, fields, |width, step| unsafe {
            self.gather_with::<E, W>(fields, out, pitch, width, step)
        })
    }

    #[inline(always)]
    unsafe fn gather_with<E: Entry, W: Scalar>(
        &self,
        fields: &Fields<'_>,
        out: *mut W,
        pitch: usize,
        width: usize,
        step: isize,
    ) {
        let (entries, factors) = (fields.entries, fields.factors.filter(|_| E::PRECISION == Precision::I16));
        // SAFETY: the promise of `gather`.
        unsafe {
            // The loads of a few vectors overlap by themselves.
            let offsets = self.offsets(fields, 0);
            let next = (fields.count >= AHEAD).then(|| self.offsets(fields, self.sites.len()));
            for vector in 0..fields.count {
                // A few vectors later, which towards the end are the first of the next part.
                let (start, ahead) = (entries.start::<E>(vector), vector + AHEAD);
                let later = next.as_ref().map(|next| match ahead.checked_sub(fields.count) {
                    None => (entries.start::<E>(ahead), &offsets),
                    Some(early) => (entries.start::<E>(early), next),
                });
                for (member, &offset) in offsets[..self.sites.len()].iter().enumerate() {
                    let to = out.add(member * width * pitch + vector);
                    if offset == ABSENT {
                        (0..width).for_each(|row| *to.add(row * pitch) = W::zero());
                        continue;
                    }
                    if let Some((later, coming)) = later {
                        let site = later.wrapping_offset(coming[member]);
                        prefetch_near(site);
                        prefetch_near(site.wrapping_offset((width as isize - 1) * step));
                    }
                    let unit = factors.map_or(1.0, |factors| {
                        let site = self.site(self.sites.start + member).unwrap_or(0);
                        f64::from(*factors.start::<f32>(vector).offset(factors.site(site)))
                    });
                    for row in 0..width {
                        *to.add(row * pitch) = (*start.offset(offset + row as isize * step)).value(unit);
                    }
                }
            }
        }
    }

    /// The reverse of [`Self::gather`], with `entry(row · pitch + j)` for the source.
    #[inline(always)]
    pub unsafe fn scatter<E: Entry>(&self, fields: &Fields<'_>, pitch: usize, entry: impl Fn(usize) -> E) {
        // SAFETY: the promise of the type; no other task writes this block.
        with_known_steps!(self, fields, |width, step| unsafe {
            let offsets = self.offsets(fields, 0);
            for vector in 0..fields.count {
                let start = fields.entries.start::<E>(vector);
                for (member, &offset) in
                    offsets[..self.sites.len()].iter().enumerate().filter(|each| *each.1 != ABSENT)
                {
                    for row in 0..width {
                        *start.offset(offset + row as isize * step) =
                            entry((member * width + row) * pitch + vector);
                    }
                }
            }
        })
    }
}
