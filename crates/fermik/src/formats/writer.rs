//! HDF5 files that appear under their name whole, or not at all.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use bytemuck::cast_slice;
use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, H5Type};

use super::hdf5::{extents, one_line, plane_at};
use crate::{Error, Result, TableShape, TableType};

pub(super) struct Writer<'a> {
    path: &'a Path,
    file: H5File,
    table: Option<H5Dataset>,
}

impl<'a> Writer<'a> {
    /// Lets `fill` write a temporary file, which then takes the place of `path`.
    pub fn replace(path: &'a Path, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // A link is followed, as an ordinary write would.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            let problem = "it exists, and is not an ordinary file; choose another path".into();
            return Err(Error::File { path: path.into(), problem });
        }
        let folder = target.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        // `make_in` leaves the permissions to the umask; temporary files are otherwise private.
        let temporary =
            tempfile::Builder::new().prefix(".fermik-").make_in(folder, |name| fs::File::create_new(name));
        let temporary = checked(path, temporary)?;
        let file = checked(path, H5File::options().no_locking().create(temporary.path()))?;
        let mut writer = Self { path, file, table: None };
        fill(&mut writer)?;
        drop(writer.table);
        // Closing syncs the data, so a crash after the renaming cannot leave a hollow file.
        checked(path, writer.file.close())?;
        if let Some(old) = old {
            // Some file systems have no permissions, which is no reason to lose the data.
            let _ = temporary.as_file().set_permissions(old.permissions());
        }
        checked(path, temporary.persist(&target))?;
        // Not every file system can sync a folder, and the file is whole either way.
        let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    }

    /// An empty shape makes a scalar.
    pub fn numbers<T: H5Type>(&self, name: &str, shape: &[usize], values: &[T]) -> Result<()> {
        let builder = self.file.new_dataset::<T>();
        let builder = if shape.is_empty() { builder.scalar() } else { builder.shape(extents(shape)) };
        checked(self.path, builder.create(name).and_then(|dataset| dataset.write_raw(values)))
    }

    /// One string of fixed length, which is the only kind that QMCPACK reads.
    pub fn text(&self, name: &str, text: &str) -> Result<()> {
        let datatype = DatatypeMessage::fixed_string(text.len() as u32);
        let dataset = self.file.new_dataset::<u8>().datatype(datatype).shape([1]).create(name);
        checked(self.path, dataset.and_then(|dataset| dataset.write_raw_bytes(text.as_bytes())))
    }

    /// Writes plane `x` of the file's table, whose rows have `width` elements.
    pub fn plane(
        &mut self,
        name: &str,
        shape: TableShape,
        width: usize,
        x: usize,
        plane: &[u8],
    ) -> Result<()> {
        let written = match shape.element {
            TableType::I16 => self.typed_plane::<i16>(name, shape, width, x, cast_slice(plane)),
            TableType::F32 => self.typed_plane::<f32>(name, shape, width, x, cast_slice(plane)),
            TableType::F64 => self.typed_plane::<f64>(name, shape, width, x, cast_slice(plane)),
        };
        checked(self.path, written)
    }

    fn typed_plane<T: H5Type>(
        &mut self,
        name: &str,
        shape: TableShape,
        width: usize,
        x: usize,
        plane: &[T],
    ) -> rust_hdf5::Result<()> {
        let table = match self.table.take() {
            Some(table) => table,
            None => self.file.new_dataset::<T>().shape(extents(&shape.extents(width))).create(name)?,
        };
        let [start, count] = plane_at(shape, width, x);
        self.table.insert(table).write_slice(&start, &count, plane)
    }
}

fn checked<T>(path: &Path, result: std::result::Result<T, impl Display>) -> Result<T> {
    result.map_err(|error| {
        let remedy = "check that the folder exists, is writable and has room";
        Error::File {
            path: path.into(),
            problem: format!("cannot be written ({}); {remedy}", one_line(error)),
        }
    })
}
