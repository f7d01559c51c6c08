//! The dielectric matrix, the RPA energy and the self-energy, for one spin or two.

use fermik::gwbse::{self, Channel, GwOptions, SelfEnergy};
use fermik::{Complex64, Error, Result};

use crate::arguments::*;
use crate::context::fermik_context;
use crate::errors::{fermik_code, guard};
use crate::gwbse::{orbital_range, placed};
use crate::gwbse_tensor::fermik_tensor;
use crate::ranks::{create_on, guard_on, ranks_of};

/// The diagonal of the G0W0 correlation self-energy on the imaginary axis, for each spin, on the host.
pub struct fermik_self_energy(Vec<SelfEnergy>);

/// The size of a self-energy.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct fermik_self_energy_info {
    /// 1 or 2.
    pub spins: i64,
    /// The orbital of the first level.
    pub first: i64,
    /// The number of levels.
    pub levels: i64,
    /// The number of energies z at which it is known.
    pub energies: i64,
    /// The number of frequencies at which the screened interaction was computed.
    pub frequencies: i64,
}

/// One solution of the quasi-particle equation.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct fermik_quasi_particle {
    /// In hartree.
    pub energy: f64,
    /// The spectral weight Z.
    pub weight: f64,
    /// How far the energy moves when other points are continued; infinite if there was no solution.
    pub uncertainty: f64,
    /// 1 if the uncertainty is below 1e-3 hartree and the weight between 0.3 and 1, else 0.
    pub is_reliable: i32,
}

unsafe fn channels<'a>(
    tensor: Option<&'a fermik_tensor>,
    beta: Option<&'a fermik_tensor>,
    energies: *const f64,
    window: *const i64,
) -> Result<Vec<Channel<'a>>> {
    let tensors: Vec<_> = [given!(tensor)].into_iter().chain(beta).map(|tensor| &tensor.0).collect();
    let orbitals = tensors[0].orbitals();
    let window = orbital_range("window", window)?.unwrap_or(0..orbitals);
    let energies = slice!(energies, tensors.len() * orbitals);
    let channel = |(spin, tensor)| Channel {
        tensor,
        energies: &energies[spin * orbitals..][..orbitals],
        window: window.clone(),
    };
    Ok(tensors.into_iter().enumerate().map(channel).collect())
}

/// The real part of the dielectric matrix `out` (auxiliary, auxiliary), at a complex frequency in hartree.
/// Off the imaginary axis, its poles are broadened by 1e-4.
///
/// It is `eps[P, P'] = delta[P, P'] + sum of d[i, a] M[P, i, a] M[P', i, a]`. At the frequency i w, a pair with
/// the gap g has d = 4 g / (g^2 + w^2), or half that with two spins.
///
/// `beta` is the tensor of the second spin, or NULL for a closed shell. `energies` (spins, orbitals) is on
/// the host. `window` is the range of orbitals that screen; NULL gives all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_dielectric(
    context: Option<&mut fermik_context>,
    tensor: Option<&fermik_tensor>,
    beta: Option<&fermik_tensor>,
    energies: *const f64,
    window: *const i64,
    real_part: f64,
    imaginary_part: f64,
    out: *mut f64,
    flags: fermik_flags,
) -> fermik_code {
    guard_on(ranks_of(tensor), || {
        placed(context, flags, |context, place| {
            let channels = channels(tensor, beta, energies, window)?;
            let mut out = output!(out, place, [channels[0].tensor.auxiliary(); 2]);
            gwbse::dielectric_into(context, &channels, Complex64::new(real_part, imaginary_part), &mut out)
        })
    })
}

/// The RPA correlation energy on a grid of `points` frequencies, such as 40. See `fermik_dielectric`.
/// It is the integral of `ln det eps(i w) - trace(eps(i w) - 1)` over w > 0, divided by 2 pi.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_rpa_energy(
    context: Option<&mut fermik_context>,
    tensor: Option<&fermik_tensor>,
    beta: Option<&fermik_tensor>,
    energies: *const f64,
    window: *const i64,
    points: i64,
    energy: Option<&mut f64>,
) -> fermik_code {
    guard_on(ranks_of(tensor), || {
        let (energy, channels) = (given!(energy), channels(tensor, beta, energies, window)?);
        *energy = gwbse::rpa_energy(&mut given!(context).inner, &channels, size!(points))?;
        Ok(())
    })
}

/// The self-energy of a range of `levels`; NULL gives the window's, below the tensor's `last`. See
/// `fermik_dielectric`. The integral has `points` frequencies, between which the screened interaction is
/// interpolated to a relative `tolerance`. Zeros give 100 and 1e-11.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_self_energy_create(
    context: Option<&mut fermik_context>,
    tensor: Option<&fermik_tensor>,
    beta: Option<&fermik_tensor>,
    energies: *const f64,
    window: *const i64,
    levels: *const i64,
    points: i64,
    tolerance: f64,
    out: Option<&mut *mut fermik_self_energy>,
) -> fermik_code {
    create_on(ranks_of(tensor), out, || {
        let (channels, default) = (channels(tensor, beta, energies, window)?, GwOptions::default());
        let options = GwOptions {
            levels: orbital_range("levels", levels)?,
            points: if points == 0 { default.points } else { size!(points) },
            tolerance: if tolerance == 0.0 { default.tolerance } else { tolerance },
        };
        gwbse::self_energy(&mut given!(context).inner, &channels, &options).map(fermik_self_energy)
    })
}

/// Ends a self-energy. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_self_energy_destroy(sigma: *mut fermik_self_energy) {
    destroy(sigma);
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub extern "C" fn fermik_self_energy_describe(
    sigma: Option<&fermik_self_energy>,
    info: Option<&mut fermik_self_energy_info>,
) -> fermik_code {
    guard(|| {
        let spins = &given!(sigma).0;
        *given!(info) = fermik_self_energy_info {
            spins: spins.len() as i64,
            first: spins[0].levels.start as i64,
            levels: spins[0].levels.len() as i64,
            energies: spins[0].energies.len() as i64,
            frequencies: spins[0].frequencies as i64,
        };
        Ok(())
    })
}

fn of_spin(sigma: Option<&fermik_self_energy>, spin: i64) -> Result<&SelfEnergy> {
    let spins = &given!(sigma).0;
    let missing = || Error::Index(format!("spin is {spin}, but the self-energy has {}", spins.len()));
    spins.get(size!(spin)).ok_or_else(missing)
}

/// Copies `z` (energies, 2) and the `values` (levels, energies, 2) of spin 0 or 1 to the host, as real and
/// imaginary parts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_self_energy_values(
    sigma: Option<&fermik_self_energy>,
    spin: i64,
    z: *mut f64,
    values: *mut f64,
) -> fermik_code {
    guard(|| {
        let sigma = of_spin(sigma, spin)?;
        let z = slice_mut!(z as Complex64, sigma.energies.len());
        slice_mut!(values as Complex64, sigma.values.len()).copy_from_slice(&sigma.values);
        z.copy_from_slice(&sigma.energies);
        Ok(())
    })
}

/// Solves `E = e + shift + Re sigma(E)` for each level of spin 0 or 1. The mean-field `energies` e, the
/// `shifts` (exchange self-energy less vxc) and `out` have one entry a level, on the host. Unless
/// `linearized` is 0, it takes one Newton step from e.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fermik_quasi_particles(
    sigma: Option<&fermik_self_energy>,
    spin: i64,
    energies: *const f64,
    shifts: *const f64,
    linearized: i32,
    out: *mut fermik_quasi_particle,
) -> fermik_code {
    guard(|| {
        let sigma = of_spin(sigma, spin)?;
        let count = sigma.levels.len();
        let found = sigma.quasi_particles(slice!(energies, count), slice!(shifts, count), linearized != 0)?;
        for (out, level) in slice_mut!(out, count).iter_mut().zip(found) {
            let gwbse::QuasiParticle { energy, weight, uncertainty, is_reliable } = level;
            *out = fermik_quasi_particle { energy, weight, uncertainty, is_reliable: is_reliable.into() };
        }
        Ok(())
    })
}
