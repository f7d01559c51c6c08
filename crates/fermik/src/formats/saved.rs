//! fermik's own files: one dataset for each field of the orbitals' record.

use std::path::Path;

use super::hdf5::Reader;
use super::writer::Writer;
use crate::orbitals::record::{Field, Numbers, Sink, Source};
use crate::{Context, Error, Orbitals, Result, TableShape};

const FORMAT: &str = "fermik-orbitals";
const TABLE: &str = "coefficients";
const REMEDY: &str = "copy the file again, or build and save the orbitals anew";

impl Orbitals {
    /// Writes the orbitals with their whole table as an HDF5 file. If that fails, a file that was at
    /// `path` stays as it was.
    pub fn save(&self, context: &Context, path: impl AsRef<Path>) -> Result<()> {
        Writer::replace(path.as_ref(), |writer| {
            writer.text("format", FORMAT)?;
            self.write_record(context, writer)
        })
    }

    /// Restores what [`Self::save`] wrote, bit for bit, on the context's device.
    pub fn load(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        let mut reader = Reader::open(path.as_ref(), REMEDY)?;
        if !reader.has("format") || reader.text("format")? != FORMAT {
            return Err(reader.error(format!(
                "not saved by fermik, because /format does not say {FORMAT}; use `read` for an ESHDF \
                 file or QMCPACK's coefficients"
            )));
        }
        Self::read_record(context, &mut reader)
    }
}

impl Sink for Writer<'_> {
    fn field(&mut self, Field { name, shape, numbers }: &Field) -> Result<()> {
        match numbers {
            Numbers::Integers(values) => self.numbers(name, shape, values),
            Numbers::Floats(values) => self.numbers(name, shape, values),
        }
    }

    fn plane(&mut self, shape: TableShape, x: usize, plane: &[u8]) -> Result<()> {
        Writer::plane(self, TABLE, shape, shape.splines, x, plane)
    }
}

impl Source for Reader {
    fn integers(&mut self, name: &str, shape: &[usize]) -> Result<Vec<i64>> {
        Reader::integers(self, name, shape)
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f64>> {
        Reader::floats(self, name, shape)
    }

    fn expect_table(&mut self, shape: TableShape) -> Result<()> {
        self.require_table(TABLE, shape, shape.splines)
    }

    fn plane(&mut self, shape: TableShape, x: usize, plane: &mut [u8]) -> Result<()> {
        Reader::plane(self, TABLE, shape, shape.splines, x, plane)
    }

    fn error(&self, problem: String) -> Error {
        Reader::error(self, problem)
    }
}
