"""Orbitals from PySCF's mean fields, against its own Gaussians."""

import subprocess
import sys

import numpy as np
import pytest

import fermik
from mean_fields import crystal, derived, restricted

pytestmark = pytest.mark.needs("pyscf")

POINTS = np.random.default_rng(0).random((200, 3)) @ ((1 - np.eye(3)) * 3.37)


def gaussians(cell, wave_vector, coefficients):
    """Values and Laplacians at the points."""
    rows = cell.pbc_eval_gto("GTOval_sph_deriv2", POINTS, kpt=wave_vector) @ coefficients
    return np.array([rows[0], rows[4] + rows[7] + rows[9]])


def errors(orbitals, expected):
    value, _, laplacian = orbitals.vgl(POINTS)
    return np.linalg.norm([value, laplacian] - expected, axis=(1, 2)) / np.linalg.norm(expected, axis=(1, 2))


def test_adapters_load_lazily():
    script = "import sys, fermik; fermik.pyqmc.Slater; assert not {'pyscf', 'pyqmc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("tile", "twist", "kpoints"),
    [((1, 1, 1), 3, [3]), ((2, 1, 1), (0.5, 0, 0), [1, 3]), ([[4, 0, 0], [0, 1, 0], [0, 1, 1]], 0, range(4))],
)
def test_orbitals_keep_order_norm_and_phase(tile, twist, kpoints, device):
    field = restricted()
    orbitals = fermik.pyscf.orbitals(field, tile, twist, device=device)
    expected = np.dstack([gaussians(field.cell, field.kpts[k], field.mo_coeff[k][:, :4]) for k in kpoints])
    assert (errors(orbitals, expected) < [2e-4, 0.03]).all()
    kinetic = field.cell.pbc_intor("int1e_kin", kpts=field.kpts)
    exact = sum(np.trace(kinetic[k] @ field.make_rdm1()[k]).real / 2 for k in kpoints)
    assert orbitals.kinetic_energy == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize("name", ["RHF", "UHF", "ROHF", "KUHF", "KROHF"])
@pytest.mark.parametrize("spin", [0, 1])
def test_each_class_gives_its_occupied_orbitals(name, spin):
    source, count = restricted(), 4 if name == "RHF" else (5, 3)[spin]
    coefficients = source.mo_coeff[0][:, :: -1 if name.endswith("UHF") and spin else 1][:, :count]
    orbitals = fermik.pyscf.orbitals(derived(name), spin=spin, spacing=0.2)
    assert orbitals.complex == name.startswith("K")
    assert errors(orbitals, gaussians(source.cell, source.kpts[0], coefficients))[0] < 1e-3


def test_the_grid_follows_the_tolerance():
    field = restricted()
    expected = gaussians(field.cell, field.kpts[0], field.mo_coeff[0][:, :4])
    for tolerance in (0.02, 0.005):
        orbitals = fermik.pyscf.orbitals(field, tolerance=tolerance)
        assert tolerance / 3 < errors(orbitals, expected)[1] < tolerance * 1.3


@pytest.mark.parametrize(("tile", "twist"), [((4, 1, 1), 0), ((2, 1, 1), 1), ((1, 1, 1), 2)])
def test_real_orbitals_give_the_same_determinant(tile, twist):
    real, full = (
        fermik.pyscf.orbitals(restricted(), tile, twist, complex=kind, tolerance=0.01)
        for kind in (False, True)
    )
    assert (real.complex, real.count) == (False, full.count)
    r = np.random.default_rng(1).normal(size=(20, full.count, 3)) * 10
    ratios = np.linalg.det(real.values(r)) / np.linalg.det(full.values(r))
    assert abs(np.median(abs(ratios)) - 1) < 1e-3
    assert np.median(abs(ratios - ratios[0])) < 1e-2


def test_atoms_may_lie_outside_the_cell():
    from pyscf.pbc import scf

    inside, lattice = derived("RHF"), crystal().lattice_vectors()
    moved = inside.cell.atom_coords() + [[4, 0, -3], [0, -5, 0]] @ lattice
    outside = scf.RHF(crystal(atom=[("C", position) for position in moved]))
    outside.mo_coeff, outside.mo_occ = inside.mo_coeff, inside.mo_occ
    found, expected = (fermik.pyscf.orbitals(field).values(POINTS) for field in (outside, inside))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_all_electron_cores_are_named():
    from pyscf.pbc import scf

    field = scf.RHF(crystal(basis="cc-pvdz", ecp={}))
    field.mo_coeff, field.mo_occ = np.eye(field.cell.nao), 2.0 * (np.arange(field.cell.nao) < 6)
    with pytest.raises(fermik.ArgumentError, match="all-electron cores at C"):
        fermik.pyscf.orbitals(field, max_bytes=1e8)


@pytest.mark.parametrize("occupation", [1.0, 1.7])
def test_fractional_occupations_are_refused(occupation):
    field = derived("RHF")
    field.mo_occ[3:5] = occupation, 2 - occupation
    with pytest.raises(fermik.ArgumentError, match="fractional occupation"):
        fermik.pyscf.orbitals(field)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tile": (3, 1, 1)}, "needs 3"),
        ({"tile": (1.5, 1, 1)}, "integers"),
        ({"tile": (0, 1, 1)}, "no volume"),
        ({"twist": 4}, r"one of the twists \[0, 1, 2, 3\]"),
        ({"twist": 1, "complex": False}, "0 or 1/2"),
        ({"spin": 2}, "spin"),
        ({"spacing": 0}, "positive"),
        ({"spacing": 1e-3}, "max_bytes"),
        ({"tolerance": 1e-7}, "exponents up to 1.1"),
    ],
)
def test_bad_requests_are_refused(options, cause):
    with pytest.raises(fermik.ArgumentError, match=cause):
        fermik.pyscf.orbitals(restricted(), **options)


def test_unusable_mean_fields_are_refused():
    from pyscf import gto, scf

    with pytest.raises(fermik.ArgumentTypeError, match="periodic"):
        fermik.pyscf.orbitals(scf.RHF(gto.M(atom="He")))
    with pytest.raises(fermik.ArgumentError, match="run it first"):
        fermik.pyscf.orbitals(crystal().RHF())
