"""The PyQMC wave function. Tests on orbitals from a file need neither PyQMC nor PySCF."""

import copy
import multiprocessing
import pickle
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import fermik
from kinds import DIAMOND
from mean_fields import crystal, derived, restricted

EXAMPLE = DIAMOND.with_name("pyqmc_diamond.py")
WALKERS = 20
needs_pyqmc = pytest.mark.needs("pyscf", "pyqmc")


def from_file(device, twist):
    up = fermik.Orbitals.read(DIAMOND, twist=twist, complex=twist != 0, table="f64", device=device)
    return fermik.pyqmc.Slater.from_orbitals(up, up.lowest(3))


def folded(slater, r):
    """Positions in the form that PyQMC keeps them."""
    lattice = next(orbitals.lattice for orbitals in slater.orbitals if orbitals is not None)
    wrap = np.floor(r @ np.linalg.inv(lattice))
    return SimpleNamespace(configs=r - wrap @ lattice, wrap=wrap, lvecs=lattice)


def amplitude(value):
    return value[0] * np.exp(value[1])


def direct(slater, r, e=0, position=None):
    """Ψ by NumPy's determinants, with one electron moved."""
    r, (up, down) = r.copy(), slater.orbitals
    r[:, e] = r[:, e] if position is None else position
    return np.linalg.det(up.values(r[:, :4])) * np.linalg.det(down.values(r[:, 4:]))


def started(device, twist):
    slater, random = from_file(device, twist), np.random.default_rng(0)
    r = random.normal(size=(WALKERS, 7, 3)) * 8
    slater.recompute(folded(slater, r))
    return slater, r, random


@pytest.mark.parametrize("twist", [0, 4])
def test_derivatives_match_finite_differences(device, twist):
    (slater, r, random), step = started(device, twist), 1e-4
    for e in (1, 5):
        trial = random.normal(size=(WALKERS, 3)) * 8
        centre = direct(slater, r, e, trial)
        plus, minus = (
            np.array([direct(slater, r, e, trial + shift) for shift in sign * step * np.eye(3)]) / centre
            for sign in (1, -1)
        )
        gradient, laplacian = slater.gradient_laplacian(e, folded(slater, trial))
        assert gradient.dtype == laplacian.dtype == slater.dtype
        np.testing.assert_allclose(gradient, (plus - minus) / (2 * step), rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(laplacian, (plus + minus - 2).sum(axis=0) / step**2, rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(slater.gradient(e, folded(slater, trial)), gradient)


@pytest.mark.parametrize("twist", [0, 4])
def test_moves_follow_the_determinants(device, twist):
    slater, r, random = started(device, twist)
    for step, e in enumerate([0, 6, 6, 3, 4, 0]):
        points, mask = random.normal(size=(WALKERS, 2, 3)) * 8, random.random(WALKERS) < 0.5
        ratios = np.array([direct(slater, r, e, points[:, p]) / direct(slater, r) for p in (0, 1)]).T
        _, ratio, token = slater.gradient_value(e, folded(slater, points[:, 0]))
        np.testing.assert_allclose(ratio, ratios[:, 0])
        # These must leave the proposal as it is.
        np.testing.assert_allclose(slater.testvalue(e, folded(slater, points), mask)[0], ratios[mask])
        many = np.array([direct(slater, r, each, points[:, 1]) / direct(slater, r) for each in (5, 2, 6)]).T
        np.testing.assert_allclose(slater.testvalue_many([5, 2, 6], folded(slater, points[:, 1])), many)
        # Every other move goes to a point that was not proposed.
        target = points[:, step % 2]
        slater.updateinternals(e, folded(slater, target), None, mask.tolist(), token)
        r[mask, e] = target[mask]
        np.testing.assert_allclose(amplitude(slater.value()), direct(slater, r))
        for here in (folded(slater, r[:, e]), folded(slater, target)):
            np.testing.assert_allclose(slater.gradient(e, here), slater.gradient_laplacian(e, here)[0])
    np.testing.assert_allclose(amplitude(slater.recompute(folded(slater, r[:3]))), direct(slater, r[:3]))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(device, duplicate):
    slater, r, _ = started(device, 4)
    trial = r[:, 2] + 0.3
    slater.gradient_value(2, folded(slater, trial))
    other = duplicate(slater)
    other.parameters["det_coeff"] *= -2
    other.updateinternals(2, folded(slater, trial), None)
    np.testing.assert_allclose(amplitude(other.value()), -2 * direct(slater, r, 2, trial))
    np.testing.assert_allclose(amplitude(slater.value()), direct(slater, r))


def test_a_pickle_holds_one_table():
    slater, _, _ = started("cpu", 4)
    assert len(pickle.dumps([slater, copy.deepcopy(slater)])) < 1.1 * slater.orbitals[0].table_bytes


def test_a_spin_may_be_empty():
    down = from_file("cpu", 0).orbitals[1]
    slater, r = fermik.pyqmc.Slater.from_orbitals(None, down), np.random.default_rng(0).normal(size=(2, 3, 3))
    np.testing.assert_allclose(amplitude(slater.recompute(folded(slater, r))), np.linalg.det(down.values(r)))


def test_nodes_and_misuse_are_reported():
    slater, r, _ = started("cpu", 0)
    with pytest.warns(RuntimeWarning, match="20 walkers kept electron 0"):
        slater.updateinternals(0, folded(slater, r[:, 1]), None)
    np.testing.assert_allclose(amplitude(slater.value()), direct(slater, r))
    gradient, ratio, _ = slater.gradient_value(0, folded(slater, r[:, 0] * np.nan))
    assert not gradient.any()
    assert not ratio.any()
    with pytest.raises(fermik.ArgumentIndexError, match="from 0 to 6"):
        slater.gradient(7, folded(slater, r[:, 0]))
    with pytest.raises(fermik.ArgumentError, match=r"\(walkers, 7, 3\)"):
        slater.recompute(folded(slater, r[:, :6]))
    with pytest.raises(fermik.ArgumentError, match="recompute first"):
        from_file("cpu", 0).value()


@cache
def pair(name, cells, twist):
    """The supercell, this library's wave function, and PyQMC's."""
    import pyqmc.api as pyq

    field = restricted() if name == "KRKS" else derived(name)
    supercell = pyq.get_supercell(field.cell, np.diag([cells, 1, 1]))
    ours = fermik.pyqmc.Slater(supercell, field, twist=twist, table="f64", tolerance=0.003)
    return supercell, ours, pyq.Slater(supercell, field, twist=twist, eval_gto_precision=1e-25)


def guess(supercell):
    import pyqmc.api as pyq

    np.random.seed(0)  # noqa: NPY002
    return pyq.initial_guess(supercell, WALKERS, r=4)


@needs_pyqmc
@pytest.mark.parametrize(
    "case",
    [("RHF", 1, 0), ("UHF", 1, 0), ("KRKS", 1, 1), ("KRKS", 1, 2), ("KRKS", 2, 0), ("KROHF", 2, 1)],
    ids=str,
)
def test_it_matches_pyqmc(case):
    supercell, ours, theirs = pair(*case)
    configs = guess(supercell)
    assert ours.dtype is theirs.dtype

    def agree(call, tolerance):
        """Errors are relative, and magnified near nodes."""
        found, expected = call(ours), call(theirs)
        assert found.shape == expected.shape
        assert np.quantile(abs(found / expected - 1), 0.75) < tolerance

    agree(lambda wf: amplitude(wf.recompute(configs)), 2e-3)
    electrons, mask = np.array([0, sum(supercell.nelec) - 1]), np.arange(WALKERS) % 3 > 0
    for e in electrons:
        trial = configs.make_irreducible(e, configs.configs[:, e] + [3.0, -7.0, 1.0])
        points = configs.make_irreducible(e, configs.configs[:, :3] + 5)
        agree(lambda wf, e=e, at=trial: wf.gradient_value(e, at)[0], 0.01)
        agree(lambda wf, e=e, at=trial: wf.gradient_laplacian(e, at)[1], 0.05)
        agree(lambda wf, e=e, at=points: wf.testvalue(e, at, mask)[0], 2e-3)
        agree(lambda wf, at=trial: wf.testvalue_many(electrons, at), 2e-3)
        configs.move(e, trial, mask)
        for wf in (ours, theirs):
            wf.updateinternals(e, trial, configs, mask)
        agree(lambda wf: amplitude(wf.value()), 2e-3)


@needs_pyqmc
@pytest.mark.parametrize("case", [("RHF", 1, 0), ("KRKS", 1, 2)], ids=str)
def test_it_passes_pyqmc_checks(case):
    import pyqmc.api as pyq
    from pyqmc.wf import testwf

    supercell, slater, _ = pair(*case)
    for wf in (slater, pyq.MultiplyWF(slater, pyq.generate_jastrow(supercell, ion_cusp=False)[0])):
        configs = guess(supercell)
        errors = [testwf.test_wf_gradient(wf, configs, 1e-6), testwf.test_wf_pgradient(wf, configs)]
        for check in (testwf.test_wf_gradient_laplacian, testwf.test_wf_gradient_value):
            errors += check(wf, configs).values()
        errors += testwf.test_updateinternals(wf, configs).values()
        assert np.max(np.abs(errors)) < 1e-5
        testwf.test_mask(wf, 0, configs.electron(1 + supercell.nelec[0]))
        if slater.dtype is float:
            testwf.test_testvalue_many(wf, configs)
            testwf.test_testvalue_aux(wf, configs, guess(supercell))


@needs_pyqmc
def test_a_two_body_density_matrix_matches_pyqmc():
    """It moves electrons and takes them back with old tokens."""
    from pyqmc.observables.tbdm import TBDMAccumulator

    supercell, *wave_functions = pair("KRKS", 1, 2)
    field, results = restricted(), []
    basis = [[field.mo_coeff[1][:, :2]]] * 2
    for wf in wave_functions:
        configs = guess(supercell)
        wf.recompute(configs)
        accumulator = TBDMAccumulator(supercell, basis, (0, 1), nsweeps=1, warmup=2, kpts=field.kpts[1:2])
        results.append(accumulator(configs, wf)["value"])
    assert np.median(abs(results[0] / results[1] - 1)) < 1e-3


@needs_pyqmc
def test_restricted_spins_share_a_table():
    for case in [("RHF", 1, 0), ("KROHF", 2, 1)]:
        up, down = pair(*case)[1].orbitals
        assert len(pickle.dumps([up, down])) < 1.1 * up.table_bytes


@needs_pyqmc
def test_a_wrong_supercell_is_refused():
    with pytest.raises(fermik.ArgumentError, match="charge and spin"):
        fermik.pyqmc.Slater(crystal(), derived("ROHF"))
    with pytest.raises(fermik.ArgumentError, match="not made from"):
        fermik.pyqmc.Slater(crystal(a=7 * np.eye(3)), restricted())
    with pytest.raises(fermik.ArgumentError, match="twists 0 to 3"):
        fermik.pyqmc.Slater(crystal(), restricted(), twist=4)


@needs_pyqmc
def test_the_example_runs():
    settings = ["--walkers=64", "--iterations=1", "--blocks=4", "--steps=2"]
    output = subprocess.check_output([sys.executable, EXAMPLE, *settings], text=True)
    energies = dict(re.findall(r"^(VMC|DMC): (\S+)", output, re.MULTILINE))
    assert [float(energies[name]) for name in ("VMC", "DMC")] == pytest.approx([-10.3, -10.3], abs=1.5)


@needs_pyqmc
@pytest.mark.filterwarnings("ignore:Function mol.dumps")
def test_a_process_pool_runs_it():
    import pyqmc.api as pyq

    supercell, slater, _ = pair("KRKS", 1, 2)
    energy = {"energy": pyq.EnergyAccumulator(supercell, ewald_gmax=10)}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        results, _ = pyq.vmc(
            slater, guess(supercell), nblocks=3, accumulators=energy, client=pool, npartitions=2
        )
    exact = 2 * slater.orbitals[0].kinetic_energy
    assert results["energyke"][1:].mean() == pytest.approx(exact, rel=0.2)
