"""Step-by-step moves and ratios against determinants computed from scratch."""

import copy
import pickle

import numpy as np
import pytest

import fermik
from kinds import assert_close, diamond, positions

real_and_complex = pytest.mark.parametrize(
    "options", [{}, {"complex": True, "twist": 4}], ids=["real", "complex"]
)


def trial(options, current, electron, r):
    """The ratio, gradient and Laplacian with an electron at `r`."""
    orbitals = diamond("cpu", **options)
    x = np.linalg.inv(orbitals.values(current))[:, :, electron]
    ratio, gradient, laplacian = (np.einsum("w...j,wj->w...", rows, x) for rows in orbitals.vgl(r))
    return ratio, gradient / ratio[:, None], laplacian / ratio


@real_and_complex
def test_moves_in_any_order(kind, options):
    current, random = positions(4, 12), np.random.default_rng(1)
    walkers = fermik.Walkers(diamond(kind.device, **options), kind.put(current))
    for step, electron in enumerate([3, 3, 11, 0, 7, 8, 3]):
        r, mask = positions(4, seed=step + 1), random.random(4) < 0.7
        assert_close(
            kind.get(walkers.gradient(electron)),
            trial(options, current, electron, current[:, electron])[1],
            1e-8,
        )
        expected = trial(options, current, electron, r)
        proposal = walkers.propose(electron, kind.put(r))
        for found, wanted in zip(
            [*proposal, *walkers.derivatives(electron, kind.put(r))], expected[:2] + expected, strict=True
        ):
            assert_close(kind.get(found), wanted, 1e-8)
        assert_close(
            kind.get(walkers.ratios(electron, kind.put(r), kind.put(mask))), expected[0] * mask, 1e-8
        )
        many = kind.get(walkers.ratios_many([5, electron], kind.put(r)))
        assert_close(many, np.stack([trial(options, current, 5, r)[0], expected[0]], axis=1), 1e-8)
        made = (
            walkers.accept(kind.put(mask))
            if step % 2
            else walkers.move(electron, kind.put(r), kind.put(mask))
        )
        assert kind.get(made).dtype == bool
        assert np.array_equal(kind.get(made), mask)
        current[mask, electron] = r[mask]
    walkers.resample(kind.put(np.array([2, 2, 0])))
    assert walkers.count == 3
    assert np.array_equal(kind.get(walkers.positions), current[[2, 2, 0]])
    expected = np.linalg.slogdet(diamond("cpu", **options).values(current[[2, 2, 0]]))
    for found, wanted in zip(walkers.slogdet(), expected, strict=True):
        assert_close(kind.get(found), wanted, 1e-8)


@real_and_complex
@pytest.mark.parametrize("single", [False, True])
def test_orbitals_take_the_callers_rows(kind, options, single):
    orbitals, r = diamond(kind.device, **options), positions(3, 2)
    rows = np.random.default_rng(0).normal(size=(3, 12)).astype("float32" if single else "float64")
    value, gradient, laplacian = diamond("cpu", **options).vgl(r)
    expected = np.einsum("wpj,wj->wp", value, rows)
    found = kind.get(orbitals.ratios(kind.put(r), kind.put(rows)))
    assert found.real.dtype == rows.dtype
    assert_close(found, expected)
    ragged = orbitals.ratios(kind.put(np.concatenate([r[0], r[2, :1]])), kind.put(rows), counts=[2, 0, 1])
    assert_close(kind.get(ragged), np.concatenate([expected[0], expected[2, :1]]))
    fused = orbitals.vgl_ratio(kind.put(r[:, 0]), kind.put(rows))
    assert_close(kind.get(fused.vgl.laplacian), laplacian[:, 0], 1e-5 if single else 1e-10)
    assert_close(kind.get(fused.ratio), expected[:, 0])
    assert_close(
        kind.get(fused.gradient),
        np.einsum("waj,wj->wa", gradient[:, 0], rows) / expected[:, :1],
        1e-5 if single else 1e-10,
    )


def test_recompute_takes_another_count_and_survives_a_failure(device):
    walkers = fermik.Walkers(diamond(device), positions(2, 12))
    walkers.recompute(positions(5, 12, seed=1))
    with pytest.raises(fermik.SingularMatrixError):
        walkers.recompute(np.ones((3, 12, 3)))
    assert walkers.count == 5
    assert_close(
        walkers.kinetic_energy(), fermik.Walkers(diamond(device), positions(5, 12, seed=1)).kinetic_energy()
    )


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]
)
def test_a_copy_goes_on_alone_with_the_same_chain(device, duplicate):
    walkers = fermik.Walkers(diamond(device), positions(3, 12))
    walkers.sweep(2)
    other = duplicate(walkers)
    assert_close(walkers.sweep(2).kinetic_energy, other.sweep(2).kinetic_energy, 1e-7)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda walkers: walkers.gradient(12), IndexError, "no electron 12"),
        (lambda walkers: walkers.gradient(-1), IndexError, "-1 is negative"),
        (lambda walkers: walkers.gradient(0.5), TypeError, "0.5"),
        (lambda walkers: walkers.propose(0, positions(3)), ValueError, r"shape \[2, 3\]"),
        (lambda walkers: walkers.accept(), ValueError, "propose one first"),
        (lambda walkers: walkers.move(0, positions(2), [0, 1]), TypeError, "mask holds int64"),
        (lambda walkers: walkers.move(0, positions(2), [True]), ValueError, "mask has shape"),
        (lambda walkers: walkers.ratios(0, 1.0), ValueError, "points"),
        (lambda walkers: walkers.ratios_many([0, 12], positions(2)), IndexError, "no electron 12"),
        (lambda walkers: walkers.resample([0, 2]), IndexError, "no walker 2"),
        (lambda walkers: walkers.resample([]), ValueError, "walkers is 0"),
        (lambda walkers: walkers.resample([True, False]), TypeError, "integers"),
        (lambda walkers: walkers.resample([0.5]), TypeError, "float64"),
        (
            lambda walkers: walkers.orbitals.ratios(positions(3), np.ones((2, 12)), [1, 1]),
            ValueError,
            r"\[2, 3\]",
        ),
        (
            lambda walkers: walkers.orbitals.ratios(positions(2, 1), np.ones((2, 12), complex)),
            ValueError,
            "must be real",
        ),
    ],
)
def test_bad_steps_change_nothing(device, call, error, text):
    walkers = fermik.Walkers(diamond(device), positions(2, 12))
    with pytest.raises(error, match=text) as caught:
        call(walkers)
    assert isinstance(caught.value, fermik.Error)
    assert np.array_equal(walkers.positions, positions(2, 12))
