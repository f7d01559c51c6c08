"""`Orbitals`: reading, and evaluation into every kind of array."""

import numpy as np
import pytest

import fermik
from kinds import DIAMOND, assert_close, diamond, positions

TWISTED = {"complex": True, "twist": 4}


@pytest.mark.parametrize("options", [{}, TWISTED], ids=["real", "complex"])
def test_every_kind_gets_the_same_derivatives(kind, options):
    r, orbitals = positions(2, 3), diamond(kind.device, **options)
    value, gradient, hessian, third = diamond("cpu", **options).vghgh(r)
    assert third.shape == (2, 3, 3, 3, 3, 12)
    expected = {
        orbitals.vgl: [value, gradient, np.trace(hessian, axis1=2, axis2=3)],
        orbitals.vgh: [value, gradient, hessian],
        orbitals.vghgh: [value, gradient, hessian, third],
        lambda r: [orbitals.values(r)]: [value],
    }
    for method, fields in expected.items():
        for found, field in zip(method(kind.put(r)), fields, strict=True):
            assert_close(kind.get(found), field, 1e-9)


def test_each_derivative_is_the_slope_of_the_one_below(device):
    r, step = positions(1)[0], 1e-5
    orbitals = diamond(device)
    ahead, behind = (orbitals.vgh(r + sign * step * np.eye(3)) for sign in (1, -1))
    for derivative, high, low in zip(orbitals.vghgh(r)[1:], ahead, behind, strict=True):
        assert_close(derivative, (high - low) / (2 * step), 1e-6)


def test_out_and_dtype(writable_kind):
    kind = writable_kind
    r, orbitals = positions(4), diamond(kind.device)
    expected = diamond("cpu").vgl(r)
    for out in [kind.put(np.zeros((4, 5, 12), "float32")), kind.put(np.zeros((12, 5, 4))).swapaxes(0, 2)]:
        found = orbitals.vgl(kind.put(r), out=out)
        assert_close(kind.get(out)[:, 1:4], expected.gradient, 1e-6)
        assert np.array_equal(kind.get(found.laplacian), kind.get(out)[:, 4])
    assert kind.get(orbitals.values(kind.put(r), dtype=kind.library.float32)).dtype == "float32"
    with pytest.raises(fermik.ArgumentTypeError, match="cannot write into a list"):
        orbitals.vgl(kind.put(r), out=list(out))


def test_positions_are_converted(kind):
    orbitals = diamond(kind.device)
    for r in [positions(4).astype("float32"), positions(4).astype("int32"), positions(0)]:
        assert_close(kind.get(orbitals.values(kind.put(r))), diamond("cpu").values(r.astype(float)), 1e-12)


def test_host_positions_reach_any_device(device):
    out = np.zeros((2, 24))[:, ::2]
    diamond(device).values([[1, 2, 3], [np.nan, 0, 0]], out=out)
    assert_close(out[0], diamond("cpu").values(np.array([1.0, 2.0, 3.0])), 1e-12)
    assert np.isnan(out[1]).all()


def test_properties(device):
    orbitals = fermik.Orbitals.read(str(DIAMOND), np.array([3, 3, 1]), table="i16", device=device)
    assert (orbitals.count, orbitals.complex, orbitals.table, orbitals.device) == (36, False, "i16", device)
    assert np.array_equal(orbitals.tile, np.diag([3, 3, 1]))
    assert orbitals.table_bytes >= 2 * orbitals.count * np.prod(orbitals.grid)
    assert 0 < orbitals.lowest(1).kinetic_energy < orbitals.kinetic_energy
    assert "36 real" in repr(orbitals)


def test_a_general_tiling_at_a_twist_vector_gives_bloch_phases():
    tile, twist = [[1, 1, 0], [-1, 2, 0], [0, 0, 1]], np.array([1, -1, 1]) / 3
    orbitals = fermik.Orbitals.read(DIAMOND, tile, twist=twist, complex=True, table="f64")
    r = positions(1)
    shifted = orbitals.values(r + orbitals.tile @ orbitals.lattice)
    assert_close(shifted, np.exp(2j * np.pi * twist)[:, None] * orbitals.values(r), 1e-9)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: diamond("cpu").values(np.zeros((4, 2))), ValueError, r"\(\.\.\., 3\)"),
        (lambda: diamond("cpu").values(1.0), ValueError, r"\(\.\.\., 3\)"),
        (lambda: diamond("cpu").values(np.zeros(3, complex)), TypeError, "r holds complex128"),
        (lambda: diamond("cpu").values(np.zeros(3), dtype=complex), ValueError, "orbitals are real"),
        (lambda: diamond("cpu").values(np.zeros(3), dtype=int), TypeError, "dtype is"),
        (lambda: diamond("cpu").vgl(np.zeros(3), out=np.zeros(12)), ValueError, r"\[5, 12\]"),
        (lambda: diamond("cpu", tile=(1, 1)), ValueError, "tile is"),
        (lambda: diamond("cpu", tile=(1.5, 1, 1)), ValueError, "tile is"),
        (lambda: diamond("cpu", twist=-1), ValueError, "twist is"),
        (lambda: diamond("cpu", count=-1), ValueError, "-1"),
        (lambda: diamond("cpu", count=10**6), ValueError, "bands"),
        (lambda: diamond("cpu", table="f16"), ValueError, "f16"),
        (lambda: diamond("cpu", meshfactor=100), MemoryError, "free"),
        (lambda: fermik.Orbitals.read(DIAMOND.with_name("missing.h5")), OSError, "missing.h5"),
        (lambda: fermik.Orbitals.read(__file__), OSError, "test_orbitals.py"),
        (lambda: fermik.Orbitals.read(None), TypeError, "None"),
    ],
)
def test_bad_arguments_are_refused(call, error, text):
    with pytest.raises(error, match=text) as caught:
        call()
    assert isinstance(caught.value, fermik.Error)


REWRITES = {
    "gzip": lambda a: {"data": a, "compression": "gzip", "shuffle": True},
    "scalar integers": lambda a: {
        "data": a[0].astype("int64") if a.shape == (1,) and a.dtype.kind == "i" else a
    },
    "big-endian": lambda a: {"data": a.astype(a.dtype.newbyteorder(">"))},
}


@pytest.mark.needs("h5py")
@pytest.mark.parametrize("version", ["earliest", "latest"])
@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_file_rewritten_by_h5py_reads_the_same(tmp_path, rewrite, version):
    import h5py

    path = tmp_path / "rewritten.h5"
    with h5py.File(DIAMOND) as source, h5py.File(path, "w", libver=version) as target:

        def copy(name, item):
            if isinstance(item, h5py.Dataset):
                target.create_dataset(name, **REWRITES[rewrite](item[...]))

        source.visititems(copy)
    found = fermik.Orbitals.read(path, tile=(3, 1, 1), table="f64")
    assert np.array_equal(found.values(positions(5)), diamond("cpu").values(positions(5)))
