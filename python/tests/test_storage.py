"""`Orbitals`: subsets, copies, pickles and files."""

import copy
import pickle

import numpy as np
import pytest

import fermik
from kinds import assert_close, diamond, positions


def assert_same(found, expected):
    for name in ["count", "complex", "device", "table", "grid", "kinetic_energy", "lattice", "tile"]:
        assert np.array_equal(getattr(found, name), getattr(expected, name)), name
    assert np.array_equal(found.values(positions(5)), expected.values(positions(5)))


def test_a_subset_is_a_slice(device):
    orbitals, r = diamond(device), positions(3)
    assert_close(orbitals.subset(3, 10).values(r), orbitals.values(r)[:, 3:10])
    for start, stop in [(3, 3), (5, 2), (0, 13), (-1, 4)]:
        with pytest.raises(fermik.ArgumentError):
            orbitals.subset(start, stop)


def test_copies_share_the_table(device):
    orbitals = diamond(device)
    assert copy.copy(orbitals) is orbitals
    assert copy.deepcopy([orbitals])[0] is orbitals


def test_a_pickle_holds_each_table_once(device):
    orbitals = diamond(device)
    sets = [orbitals.lowest(7), orbitals, orbitals.subset(1, 4), diamond(device, complex=True, twist=4)]
    restored = pickle.loads(pickle.dumps(sets))
    for found, expected in zip(restored, sets, strict=True):
        assert_same(found, expected)
    assert_same(restored[0].lowest(12), orbitals)
    for shared in (sets[:3], restored[:3]):
        assert len(pickle.dumps(shared)) < 1.01 * orbitals.table_bytes


def test_a_damaged_pickle_is_refused():
    data = bytearray(pickle.dumps(diamond("cpu")))
    data[len(data) // 2] ^= 1
    with pytest.raises(fermik.ArgumentError, match="checksum"):
        pickle.loads(data)
    restore, (_, columns, energy) = diamond("cpu").__reduce__()
    for wrong in [[], [*columns, 10**6], [0, 0]]:
        with pytest.raises(fermik.ArgumentError, match="column"):
            restore(diamond("cpu"), wrong, energy)
