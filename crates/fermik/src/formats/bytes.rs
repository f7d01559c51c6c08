//! Orbitals as one string of bytes, to send to another process: the numbers of their record in a row.

use bytemuck::Pod;

use crate::error::require;
use crate::orbitals::record::{Field, Sink, Source};
use crate::{Bytes, Context, Error, Orbitals, Result, TableShape};

impl Orbitals {
    /// The number of bytes that [`Self::write_bytes`] writes.
    pub fn byte_len(&self, context: &Context) -> Result<usize> {
        self.record_len(context)
    }

    /// Writes the orbitals with their whole table, for [`Self::from_bytes`].
    pub fn write_bytes(&self, context: &Context, mut out: &mut [u8]) -> Result<()> {
        let (found, needed) = (out.len(), self.byte_len(context)?);
        require!(found == needed, "out has {found} bytes, but must have {needed}");
        self.write_record(context, &mut out)
    }

    /// Restores what [`Self::write_bytes`] wrote, on the context's device. Damage is refused.
    pub fn from_bytes(context: &Context, mut bytes: &[u8]) -> Result<Self> {
        let orbitals = Self::read_record(context, &mut bytes)?;
        let left = bytes.len();
        require!(left == 0, "{left} bytes follow the stored orbitals; pass only the bytes that were written");
        Ok(orbitals)
    }
}

fn append(out: &mut &mut [u8], bytes: &[u8]) -> Result<()> {
    out.split_off_mut(..bytes.len()).expect("the length was checked").copy_from_slice(bytes);
    Ok(())
}

impl Sink for &mut [u8] {
    fn field(&mut self, field: &Field) -> Result<()> {
        append(self, field.numbers.bytes())
    }

    fn plane(&mut self, _: TableShape, _: usize, plane: &[u8]) -> Result<()> {
        append(self, plane)
    }
}

fn take<'a>(rest: &mut &'a [u8], name: &str, size: Bytes) -> Result<&'a [u8]> {
    let cut_short = || format!("it is cut short or damaged: {name} needs {size}; copy it again");
    rest.split_off(..size.0 as usize).ok_or_else(|| rest.error(cut_short()))
}

fn numbers<T: Pod>(rest: &mut &[u8], name: &str, shape: &[usize]) -> Result<Vec<T>> {
    let bytes = take(rest, name, Bytes::of::<T>(shape))?;
    Ok(bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

impl Source for &[u8] {
    fn integers(&mut self, name: &str, shape: &[usize]) -> Result<Vec<i64>> {
        numbers(self, name, shape)
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f64>> {
        numbers(self, name, shape)
    }

    fn expect_table(&mut self, shape: TableShape) -> Result<()> {
        take(&mut { *self }, "the table", shape.bytes_with(shape.splines)).map(drop)
    }

    fn plane(&mut self, _: TableShape, _: usize, plane: &mut [u8]) -> Result<()> {
        plane.copy_from_slice(take(self, "the table", Bytes::of::<u8>(&[plane.len()]))?);
        Ok(())
    }

    fn error(&self, problem: String) -> Error {
        Error::Argument(format!("cannot restore orbitals from this data: {problem}"))
    }
}
