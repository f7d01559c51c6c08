//! Bloch orbitals of a crystal, tabulated as B-splines over its primitive cell.

mod accuracy;
mod bands;
pub(crate) mod cpu;
pub(crate) mod cuda;
mod evaluate;
mod given;
mod plane_waves;
mod qmcpack;
pub(crate) mod ratios;
mod read;
pub(crate) mod record;

use std::ops::Range;
use std::sync::Arc;

pub use accuracy::Accuracy;
pub use bands::{FileBand, Tiling, Twist, TwistGroup};
pub use given::{BandOptions, Mesh};
pub use read::{Plan, ReadOptions};

use crate::error::require;
use crate::spline::{RawTable, Table};
use crate::{Array, Context, Device, Lattice, Result, TableShape};

/// How splines q become orbitals φ. The names are QMCPACK's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrbitalKind {
    /// φ = ±q, with real splines that are periodic or antiperiodic.
    RealToReal,
    /// φ is the real, and for a double band also the imaginary part of exp(i k·r) q.
    ComplexToReal,
    /// φ = exp(i k·r) q.
    ComplexToComplex,
}

impl OrbitalKind {
    /// Real splines serve real orbitals at one k-point whose components are 0 or ±1/2.
    fn of(complex: bool, mut kpoints: impl Iterator<Item = [f64; 3]>) -> Self {
        let first = kpoints.next().unwrap_or_default();
        let is_special = bands::are_partners(first, first) && first.iter().all(|k| k.abs() < 0.75);
        match complex {
            true => Self::ComplexToComplex,
            false if is_special && kpoints.all(|other| other == first) => Self::RealToReal,
            false => Self::ComplexToReal,
        }
    }

    fn splines_a_band(self) -> usize {
        if self == Self::RealToReal { 1 } else { 2 }
    }

    /// The real numbers in the value of an orbital.
    pub(crate) fn parts(self) -> usize {
        if self == Self::ComplexToComplex { 2 } else { 1 }
    }
}

/// One band of a table.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Band {
    kpoint: [f64; 3],
    double: bool,
    /// Its place in the order of filling.
    rank: usize,
    closes_shell: bool,
    kinetic_energy: f64,
}

/// How many bands it takes to fill `count` orbitals, given which of them are double.
fn bands_for(count: usize, doubles: impl Iterator<Item = bool>) -> usize {
    let filled_before =
        doubles.scan(0, |filled, double| Some(std::mem::replace(filled, *filled + 1 + usize::from(double))));
    filled_before.take_while(|&filled| filled < count).count()
}

/// A table with what turns its columns into Bloch waves.
struct Splines {
    table: Table,
    kind: OrbitalKind,
    tiling: Tiling,
    /// In the table's order: double bands first.
    bands: Vec<Band>,
    /// κ as [axis][column].
    reduced_k: Array<f64>,
    /// Cartesian k as [axis][column], negated in the real columns: i k q is this times (Im q, Re q).
    signed_k: Array<u8>,
}

/// Which columns of a table are the output, counting a complex orbital as two numbers.
struct Selection {
    /// The column of each output.
    columns: Vec<u32>,
    /// Outputs before this one have the column of their own number.
    in_place: usize,
    /// Whether the columns follow each other.
    is_consecutive: bool,
    /// The output of each column, or -1.
    outputs: Array<i32>,
    span: Range<usize>,
    kinetic_energy: Option<f64>,
}

/// A set of orbitals on one device. It is immutable; clones and subsets share the table.
#[derive(Clone)]
pub struct Orbitals {
    splines: Arc<Splines>,
    selection: Arc<Selection>,
}

/// Orbitals as kernels see them. `orbitals.cuh` has the same struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawOrbitals {
    pub table: RawTable,
    reduced_k: *const f64,
    signed_k: *const u8,
    outputs: *const i32,
    first_column: i32,
    end_column: i32,
}

impl Orbitals {
    /// All the orbitals of a table.
    fn new(
        context: &Context,
        table: Table,
        kind: OrbitalKind,
        tiling: Tiling,
        bands: Vec<Band>,
    ) -> Result<Self> {
        let stride = table.shape.stride();
        let (mut reduced_k, mut signed_k) = (vec![0.0; 3 * stride], vec![0.0; 3 * stride]);
        for column in (0..table.shape.splines).filter(|_| kind != OrbitalKind::RealToReal) {
            let kpoint = bands[column / 2].kpoint;
            for (axis, k) in table.lattice.wave_vector(kpoint).into_iter().enumerate() {
                reduced_k[axis * stride + column] = kpoint[axis];
                signed_k[axis * stride + column] = if column % 2 == 0 { -k } else { k };
            }
        }
        let reduced_k = Array::from_slice(context, &reduced_k, &[3, stride])?;
        let signed_k = table.shape.element.upload(context, &signed_k)?;
        let splines = Arc::new(Splines { table, kind, tiling, bands, reduced_k, signed_k });
        Self::filled(context, &splines, splines.offered())
    }

    /// The `count` lowest orbitals of the table, in the order that reading so many would give.
    pub fn lowest(&self, context: &Context, count: usize) -> Result<Self> {
        let offered = self.splines.offered();
        require!(
            (1..=offered).contains(&count),
            "the count is {count}, but the table holds 1 to {offered} orbitals"
        );
        self.require_device(context)?;
        Self::filled(context, &self.splines, count)
    }

    /// The orbitals in `range`, counted within this set. They share the table, and evaluate only
    /// their own part of it.
    pub fn subset(&self, context: &Context, range: Range<usize>) -> Result<Self> {
        let (count, parts) = (self.count(), self.kind().parts());
        require!(
            range.start < range.end && range.end <= count,
            "the range is {range:?}, but must hold at least one orbital and lie within 0..{count}"
        );
        let energy = self.kinetic_energy().filter(|_| range.len() == count);
        self.with_columns(context, &self.columns()[range.start * parts..range.end * parts], energy)
    }

    /// The table's column for each real number in a row of values.
    pub fn columns(&self) -> &[u32] {
        &self.selection.columns
    }

    /// The orbitals of this table that have these [`Self::columns`] and [`Self::kinetic_energy`].
    pub fn with_columns(
        &self,
        context: &Context,
        columns: &[u32],
        kinetic_energy: Option<f64>,
    ) -> Result<Self> {
        self.require_device(context)?;
        require!(!columns.is_empty(), "there are no columns; choose at least one");
        require!(kinetic_energy.is_none_or(f64::is_finite), "the kinetic energy must be finite");
        let splines = self.table().splines;
        let mut is_free = vec![true; splines];
        for &column in columns {
            let was_free = is_free.get_mut(column as usize).is_some_and(std::mem::take);
            require!(was_free, "column {column} is repeated, or not among the table's {splines}");
        }
        let is_pair = |pair: &[u32]| pair[0].is_multiple_of(2) && pair[1..] == [pair[0] + 1];
        require!(
            !self.is_complex() || columns.chunks(2).all(is_pair),
            "complex orbitals need their columns in pairs 2j, 2j + 1"
        );
        Self::select(context, &self.splines, columns.to_vec(), kinetic_energy)
    }

    /// A number that two living sets have in common exactly if they share their table.
    pub fn table_id(&self) -> usize {
        Arc::as_ptr(&self.splines).addr()
    }

    fn filled(context: &Context, splines: &Arc<Splines>, count: usize) -> Result<Self> {
        let mut chosen: Vec<(usize, Band)> = splines.bands.iter().copied().enumerate().collect();
        chosen.sort_by_key(|(_, band)| band.rank);
        chosen.truncate(bands_for(count, chosen.iter().map(|(_, band)| band.double)));
        let copies = |band: &Band| 1 + usize::from(band.double);
        let halved = chosen.iter().map(|(_, band)| copies(band)).sum::<usize>() > count;
        let last = &mut chosen.last_mut().expect("the count is positive").1;
        last.double &= !halved;
        let closed = last.closes_shell && !halved;
        let energy = chosen.iter().map(|(_, band)| copies(band) as f64 * band.kinetic_energy).sum();

        chosen.sort_by_key(|(_, band)| !band.double);
        let columns = chosen.iter().flat_map(|(index, band)| {
            let first = index * splines.kind.splines_a_band();
            first as u32..(first + copies(band) * splines.kind.parts()) as u32
        });
        Self::select(context, splines, columns.collect(), closed.then_some(energy))
    }

    fn select(
        context: &Context,
        splines: &Arc<Splines>,
        columns: Vec<u32>,
        kinetic_energy: Option<f64>,
    ) -> Result<Self> {
        let mut outputs = vec![-1; splines.table.shape.stride()];
        columns.iter().zip(0..).for_each(|(&column, output)| outputs[column as usize] = output);
        let used = || columns.iter().map(|&column| column as usize);
        let selection = Selection {
            is_consecutive: columns.is_sorted_by(|a, b| a + 1 == *b),
            in_place: used().zip(0..).take_while(|(column, output)| column == output).count(),
            span: used().min().unwrap_or(0)..used().max().map_or(0, |last| last + 1),
            outputs: Array::from_slice(context, &outputs, &[outputs.len()])?,
            columns,
            kinetic_energy,
        };
        Ok(Self { splines: splines.clone(), selection: Arc::new(selection) })
    }

    /// The number of orbitals.
    pub fn count(&self) -> usize {
        self.width() / self.kind().parts()
    }

    /// How the splines become orbitals.
    pub fn kind(&self) -> OrbitalKind {
        self.splines.kind
    }

    /// Whether the orbitals are complex.
    pub fn is_complex(&self) -> bool {
        self.kind() == OrbitalKind::ComplexToComplex
    }

    /// The device that holds the table.
    pub fn device(&self) -> Device {
        self.splines.table.device()
    }

    /// The dimensions of the table.
    pub fn table(&self) -> TableShape {
        self.splines.table.shape
    }

    /// The primitive cell.
    pub fn lattice(&self) -> Lattice {
        self.splines.table.lattice
    }

    /// The supercell.
    pub fn tiling(&self) -> Tiling {
        self.splines.tiling
    }

    /// The kinetic energy of the orbitals' determinant in hartree, summed over their plane waves.
    /// It is `None` if a degenerate shell is partly filled, because the sum is then not exact.
    pub fn kinetic_energy(&self) -> Option<f64> {
        self.selection.kinetic_energy
    }

    /// The real numbers in a row of values.
    pub(crate) fn width(&self) -> usize {
        self.selection.columns.len()
    }

    pub(crate) fn require_device(&self, context: &Context) -> Result<()> {
        let (own, other) = (self.device(), context.device());
        require!(
            own == other,
            "the orbitals are on {own}, but the call runs on {other}; use a context on {own}"
        );
        Ok(())
    }

    pub(crate) fn raw(&self) -> RawOrbitals {
        RawOrbitals {
            table: self.splines.table.raw(),
            reduced_k: self.splines.reduced_k.pointer(),
            signed_k: self.splines.signed_k.pointer(),
            outputs: self.selection.outputs.pointer(),
            first_column: self.selection.span.start as i32,
            end_column: self.selection.span.end as i32,
        }
    }
}

impl Splines {
    /// The number of orbitals that the bands give.
    fn offered(&self) -> usize {
        self.bands.len() + self.bands.iter().filter(|band| band.double).count()
    }
}
