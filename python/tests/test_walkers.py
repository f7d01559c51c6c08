"""`Walkers` against determinants computed from scratch."""

import numpy as np
import pytest

import fermik
from kinds import assert_close, diamond, positions


@pytest.mark.parametrize("options", [{}, {"complex": True, "twist": 4}], ids=["real", "complex"])
def test_sweeps_keep_walkers_exact(kind, options):
    start = positions(5, 12)
    walkers = fermik.Walkers(diamond(kind.device, **options), kind.put(start))
    assert np.array_equal(kind.get(walkers.positions), start)
    samples = walkers.sweep(3, seed=1)
    assert 0 < samples.accepted < samples.proposed == 3 * 5 * 12

    value, _, laplacian = diamond("cpu", **options).vgl(kind.get(walkers.positions))
    energy = -0.5 * np.einsum("wej,wje->w", laplacian, np.linalg.inv(value)).real
    assert_close(kind.get(walkers.kinetic_energy()), energy, 1e-8)
    assert_close(kind.get(samples.kinetic_energy)[2], energy, 1e-8)
    for found, expected in zip(walkers.slogdet(), np.linalg.slogdet(value), strict=True):
        assert_close(kind.get(found), expected, 1e-8)


def test_random_walkers_return_the_kind_of_like(kind):
    walkers = fermik.Walkers.random(diamond(kind.device), 3, seed=5, like=kind.put(np.zeros(1)))
    assert (walkers.count, walkers.device, walkers.orbitals) == (3, kind.device, diamond(kind.device))
    assert np.array_equal(kind.get(walkers.positions), fermik.Walkers.random(diamond("cpu"), 3, 5).positions)


def test_a_chain_depends_on_its_seed_and_not_on_how_it_is_split(device):
    whole, split, other = (fermik.Walkers(diamond(device), positions(4, 12).tolist()) for _ in range(3))
    energies = whole.sweep(5, seed=1).kinetic_energy
    assert np.array_equal(
        energies, np.vstack([split.sweep(steps, seed=1).kinetic_energy for steps in (2, 0, 3)])
    )
    assert not np.array_equal(energies, other.sweep(5, seed=2).kinetic_energy)


def test_sampling_finds_the_exact_kinetic_energy(device):
    walkers = fermik.Walkers.random(diamond(device), 64)
    walkers.sweep(30)
    means = walkers.sweep(100).kinetic_energy.mean(axis=0)
    error = means.std() / np.sqrt(means.size)
    assert abs(means.mean() - walkers.orbitals.kinetic_energy) < 5 * error < 1


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda orbitals: fermik.Walkers(orbitals, positions(2, 11)), ValueError, r"\(walkers, 12, 3\)"),
        (
            lambda orbitals: fermik.Walkers(orbitals, np.ones((2, 12, 3))),
            fermik.SingularMatrixError,
            "walker 0",
        ),
        (
            lambda orbitals: fermik.Walkers(orbitals, np.full((2, 12, 3), np.nan)),
            fermik.NotFiniteError,
            "walker 0",
        ),
        (lambda orbitals: fermik.Walkers(None, positions(2, 12)), TypeError, "Orbitals"),
        (lambda orbitals: fermik.Walkers.random(orbitals, 0), ValueError, "walkers is 0"),
        (lambda orbitals: fermik.Walkers.random(orbitals, 10**9), MemoryError, "fewer walkers"),
        (lambda orbitals: fermik.Walkers.random(orbitals, 1).sweep(-1), ValueError, "-1"),
        (lambda orbitals: fermik.Walkers.random(orbitals, 1).sweep(0, timestep=0), ValueError, "timestep"),
    ],
)
def test_bad_arguments_are_refused(device, call, error, text):
    with pytest.raises(error, match=text) as caught:
        call(diamond(device))
    assert isinstance(caught.value, fermik.Error)
