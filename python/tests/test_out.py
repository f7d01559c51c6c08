"""Writing into the caller's arrays."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import fermik
from kinds import Bare, Jax, Torch, assert_close, matrices


def test_out_is_filled_and_its_padding_kept(writable_kind):
    a, padded = matrices(3, 5), writable_kind.put(np.full((3, 5, 8), 7.0))
    out = padded[:, :, :5]
    assert fermik.inverse(writable_kind.put(a), out=out).inverse is out
    assert_close(writable_kind.get(padded)[:, :, :5], np.linalg.inv(a))
    assert (writable_kind.get(padded)[:, :, 5:] == 7).all()


def with_one_singular():
    """Matrices, and what inverting them in place leaves."""
    a = matrices(3, 5)
    expected = np.linalg.inv(a)
    a[1] = expected[1] = 1
    return a, expected


@pytest.mark.parametrize("alias", [lambda a: (a, a), lambda a: (a, a[...]), lambda a: (list(a), list(a))])
def test_in_place_leaves_a_failed_matrix_as_it_was(writable_kind, alias):
    a, expected = with_one_singular()
    a = writable_kind.put(a)
    given, out = alias(a)
    with pytest.raises(fermik.SingularMatrixError):
        fermik.inverse(given, out=out)
    assert_close(writable_kind.get(a), expected)


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_in_place_on_host_arrays_of_either_byte_order(device, dtype):
    a, expected = with_one_singular()
    a = np.asfortranarray(a.astype(dtype))
    with pytest.raises(fermik.SingularMatrixError):
        fermik.inverse(a, out=a, device=device)
    assert_close(a, expected)


OVERLAPS = {
    "shifted": lambda a: (a[:-1], a[1:]),
    "transposed": lambda a: (a, a.swapaxes(1, 2)),
    "shifted lists": lambda a: (list(a[:-1]), list(a[1:])),
    "array to list": lambda a: (a[:-1], list(a[1:])),
    "list to array": lambda a: (list(a[:-1]), a[1:]),
    "separate lists": lambda a: (list(a[:20]), list(a[20:])),
}


@pytest.mark.parametrize("overlap", OVERLAPS)
def test_out_may_overlap_the_input(writable_kind, overlap):
    expected = matrices(40, 5)
    a = writable_kind.put(expected)
    given, out = OVERLAPS[overlap](a)
    fermik.inverse(given, out=out)
    given, out = OVERLAPS[overlap](expected)
    for target, inverse in zip(out, np.linalg.inv(given), strict=True):
        target[...] = inverse
    assert_close(writable_kind.get(a), expected)


def read_only(a):
    a.flags.writeable = False
    return a


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (read_only, ValueError, "read-only"),
        (lambda out: Bare(read_only(out)), (ValueError, TypeError), "read-?only"),
        (lambda out: list(read_only(out)), ValueError, "read-only"),
        (lambda out: as_strided(out, strides=(0, 40, 8)), ValueError, "overlaps itself"),
        (lambda out: as_strided(out, strides=(200, 8, 8)), ValueError, "overlaps itself"),
        (lambda out: [out[0]] * 3, ValueError, "overlap"),
        (lambda out: out[:2], ValueError, "shape"),
        (lambda out: list(out[:2]), ValueError, "shape"),
        (lambda out: out.view("int64"), TypeError, "must hold float64"),
        (lambda out: list(out.astype("float32")), TypeError, "must hold float64"),
        (lambda out: out.tolist(), ValueError, "a list as out"),
        (lambda out: 0.0, TypeError, "cannot write"),
    ],
)
def test_a_bad_out_is_refused_and_unchanged(make, error, text):
    out = np.zeros((3, 5, 5))
    with pytest.raises(error, match=text) as caught:
        fermik.inverse(list(matrices(3, 5)), out=make(out))
    assert isinstance(caught.value, fermik.Error)
    assert not out.any()


@pytest.mark.needs("jax")
def test_a_jax_array_is_never_written(device):
    a = Jax(device).put(matrices(5))
    with pytest.raises(fermik.ArgumentError, match="read-only"):
        fermik.inverse(a, out=a)
    assert np.array_equal(a, matrices(5))


@pytest.mark.needs("torch")
def test_a_lazily_conjugated_tensor_is_never_written(device):
    a = Torch(device).put(matrices(5, dtype="complex128"))
    with pytest.raises(fermik.ArgumentError, match="conjugated"):
        fermik.inverse(a, out=a.clone().conj())
