//! The dielectric matrix, the RPA energy and the self-energy, for one spin or two.

use std::ops::Range;

use fermik::Complex64;
use fermik::gwbse::{self, Channel, GwOptions, QuasiParticle, SelfEnergy};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::{Tensor, array_of, fill, list, on_host, orbitals};
use crate::Object;
use crate::arguments::checked;
use crate::arrays::{Library, Order};
use crate::errors::{exception, require};

/// The tensor, energies and screening window of each spin.
pub struct Spins(Vec<(Py<Tensor>, Vec<f64>, Range<usize>)>);

impl Spins {
    /// Use it in `from_py_with`.
    fn new(triples: &Object<'_>) -> PyResult<Self> {
        let spin = |(tensor, energies, window): (Py<Tensor>, Object<'_>, Object<'_>)| {
            let window = orbitals(&window)?.unwrap_or(0..tensor.get().orbitals);
            Ok((tensor, list("energies", &energies)?, window))
        };
        let spins: Vec<_> = checked::<Vec<_>>(triples)?.into_iter().map(spin).collect::<PyResult<_>>()?;
        require!(!spins.is_empty(), "there is no tensor");
        Ok(Self(spins))
    }

    fn first(&self) -> &Tensor {
        self.0[0].0.get()
    }

    fn with_channels<R>(&self, work: impl FnOnce(&[Channel<'_>]) -> fermik::Result<R>) -> fermik::Result<R> {
        let tensors: Vec<_> = self.0.iter().map(|spin| spin.0.get().share()).collect::<Result<_, _>>()?;
        let channels = tensors.iter().zip(&self.0).map(|(tensor, (_, energies, window))| Channel {
            tensor,
            energies,
            window: window.clone(),
        });
        work(&channels.collect::<Vec<_>>())
    }
}

#[pyfunction]
pub fn dielectric<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = Spins::new)] spins: Spins,
    #[pyo3(from_py_with = checked)] frequency: Complex64,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let tensor = spins.first();
    fill(tensor.call(py, out)?, out, (&[tensor.auxiliary; 2], Order::Contiguous), |context, out| {
        spins.with_channels(|channels| gwbse::dielectric_into(context, channels, frequency, out))
    })
}

#[pyfunction]
pub fn rpa_energy(
    py: Python<'_>,
    #[pyo3(from_py_with = Spins::new)] spins: Spins,
    #[pyo3(from_py_with = checked)] points: usize,
) -> PyResult<f64> {
    let mut call = spins.first().call(py, None)?;
    call.run(|context| spins.with_channels(|channels| gwbse::rpa_energy(context, channels, points)))
}

/// For each spin: the first level, the end of the levels, z, Σc and the number of frequencies.
#[pyfunction]
pub fn self_energy<'py>(
    py: Python<'py>,
    #[pyo3(from_py_with = Spins::new)] spins: Spins,
    #[pyo3(from_py_with = orbitals)] levels: Option<Range<usize>>,
    #[pyo3(from_py_with = checked)] points: usize,
    #[pyo3(from_py_with = checked)] tolerance: f64,
) -> PyResult<Vec<Object<'py>>> {
    let (mut call, options) = (spins.first().call(py, None)?, GwOptions { levels, points, tolerance });
    let all =
        call.run(|context| spins.with_channels(|channels| gwbse::self_energy(context, channels, &options)))?;
    let fields = |SelfEnergy { levels, energies, values, frequencies }| {
        let values = array_of(&call.library, &values, &[levels.len(), energies.len()])?;
        let energies = array_of(&call.library, &energies, &[energies.len()])?;
        (levels.start, levels.end, energies, values, frequencies).into_bound_py_any(py)
    };
    all.into_iter().map(fields).collect()
}

/// The energies, weights, uncertainties and marks of reliability.
#[pyfunction]
pub fn quasi_particles<'py>(
    z: &Object<'py>,
    values: &Object<'py>,
    energies: &Object<'py>,
    shifts: &Object<'py>,
    #[pyo3(from_py_with = checked)] linearized: bool,
) -> PyResult<[Object<'py>; 4]> {
    let (library, z) = (Library::of(values)?, on_host::<Complex64>("z", z, &[None])?);
    let values = on_host::<Complex64>("values", values, &[None, Some(z.len())])?;
    let levels = 0..values.len() / z.len().max(1);
    let found = SelfEnergy { levels, energies: z, values, frequencies: 0 }
        .quasi_particles(&list("energies", energies)?, &list("shifts", shifts)?, linearized)
        .map_err(exception)?;
    let column = |field: fn(&QuasiParticle) -> f64| {
        array_of(&library, &found.iter().map(field).collect::<Vec<_>>(), &[found.len()])
    };
    let marks: Vec<_> = found.iter().map(|level| u8::from(level.is_reliable)).collect();
    Ok([
        column(|level| level.energy)?,
        column(|level| level.weight)?,
        column(|level| level.uncertainty)?,
        array_of(&library, &marks, &[found.len()])?,
    ])
}

/// The points and the tolerance of the self-energy.
#[pyfunction]
pub fn gw_defaults() -> (usize, f64) {
    let GwOptions { points, tolerance, .. } = GwOptions::default();
    (points, tolerance)
}
