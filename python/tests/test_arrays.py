"""Inputs of every layout, type and library."""

import numpy as np
import pytest

import fermik
from kinds import Bare, assert_close, matrices


def unaligned(a):
    copy = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    copy[...] = a
    return copy


def record_field(a):
    records = np.zeros(a.shape, [("value", a.dtype), ("flag", "i4")])
    records["value"] = a
    return records["value"]


LAYOUTS = {
    "list": np.ndarray.tolist,
    "list of arrays": list,
    "list of columns": lambda a: [matrix.T for matrix in a],
    "list of mixed types": lambda a: [a[0].astype("complex64"), *a[1:]],
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1, ::-1],
    "gaps": lambda a: np.repeat(a, 2, axis=2)[::2, :, ::2],
    "broadcast": lambda a: np.broadcast_to(a[:, None], (4, 3, 5, 5)),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": unaligned,
    "record field": record_field,
    "buffer": lambda a: memoryview(a.real.copy()),
    "subclass": lambda a: a.view(np.recarray),
    "integers": lambda a: a.real.astype("int16"),
    "bools": lambda a: np.tri(5, dtype=bool),
    "empty batch": lambda a: a[:0],
    "order 0": lambda a: a[:, :0, :0],
    "order 1": lambda a: a[:, :1, :1],
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_host_inputs_give_what_numpy_gives(device, layout, dtype):
    a = LAYOUTS[layout](matrices(4, 5, dtype=dtype))
    found, expected = fermik.inverse(a, device=device).inverse, np.linalg.inv(a)
    assert (type(found), found.dtype) == (np.ndarray, expected.dtype)
    assert_close(found, expected)
    assert_close(fermik.slogdet(a, device=device).logabsdet, np.linalg.slogdet(a)[1])


VIEWS = {
    "transposed": lambda a: a.swapaxes(1, 2),
    "corner": lambda a: a[1::2, 1:, :-1],
    "empty": lambda a: a[:0],
    "list": list,
    "padded list": lambda a: [matrix[1:, :-1] for matrix in a],
    "list of columns": lambda a: [matrix.T for matrix in a],
    "conjugated": lambda a: a.conj(),
    "negated": lambda a: a.conj().imag,
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_of_every_kind(kind, view):
    a = matrices(4, 6) + 1j * matrices(4, 6, seed=1)
    found = fermik.inverse(VIEWS[view](kind.put(a))).inverse
    assert_close(kind.get(found), np.linalg.inv(VIEWS[view](a)))


def test_integers_of_every_kind_become_float64(kind):
    a = matrices(3, 5).astype("int32")
    assert_close(kind.get(fermik.inverse(kind.put(a)).inverse), np.linalg.inv(a), 1e-13)


def test_half_precision_of_every_kind_is_refused(kind):
    with pytest.raises(fermik.ArgumentTypeError, match="a holds float16"):
        fermik.inverse(kind.put(np.eye(2, dtype="float16")))


@pytest.mark.needs("gpu", "cupy")
def test_negative_strides_on_a_gpu():
    import cupy

    a = matrices(4, 5)
    assert_close(
        fermik.inverse(cupy.array(a)[::-1, ::-1, ::-1]).inverse.get(), np.linalg.inv(a[::-1, ::-1, ::-1])
    )


@pytest.mark.parametrize(
    ("a", "error", "text"),
    [
        (np.eye(2, dtype=np.longdouble), TypeError, "a holds float"),
        (np.eye(2, dtype=object), TypeError, "Python objects"),
        ([["a", "b"], ["c", "d"]], TypeError, "strings"),
        (None, TypeError, "Python objects"),
        (np.ma.masked_equal(np.eye(2), 0), TypeError, "mask"),
        ([np.ma.masked_equal(np.eye(2), 0)], TypeError, "mask"),
        ([[1, 2], [3]], ValueError, "cannot use this list"),
        ([np.eye(2), np.eye(3)], ValueError, "cannot use this list"),
        ([], ValueError, "square"),
    ],
)
def test_what_is_no_matrix_is_refused(a, error, text):
    with pytest.raises(error, match=text) as caught:
        fermik.inverse(a)
    assert isinstance(caught.value, fermik.Error)


def test_any_dlpack_producer_goes_in(kind):
    a = matrices(3, 5)
    found = fermik.inverse(Bare(kind.put(a))).inverse
    assert_close(np.array(found.tolist()), np.linalg.inv(a))


def test_an_array_api_library_makes_its_own_results():
    class Library(Bare):
        def __array_namespace__(self):
            return Library

        @staticmethod
        def from_dlpack(array):
            return Library(array)

    a = matrices(3, 5)
    found = fermik.inverse(Library(a)).inverse
    assert isinstance(found, Library)
    assert_close(np.from_dlpack(found), np.linalg.inv(a))


@pytest.mark.needs("torch")
def test_autograd_is_never_misled(device):
    import torch

    a = torch.tensor(matrices(5), device=device, requires_grad=True)
    with pytest.raises(fermik.ArgumentError, match="requires grad"):
        fermik.inverse(a)
    loss = (a * a).sum()
    with torch.no_grad():
        fermik.inverse(a, out=a)
    assert_close(a.detach().cpu().numpy(), np.linalg.inv(matrices(5)))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.needs("jax")
def test_jax_without_double_precision(device):
    import jax

    a = matrices(3, 5, dtype="float32")
    with jax.enable_x64(False):
        found = fermik.inverse(jax.device_put(a, jax.devices(device.split(":")[0])[0]))
        assert_close(np.array(found.logabsdet + 0), np.linalg.slogdet(a)[1])
        with pytest.raises(fermik.ArgumentTypeError):
            jax.jit(fermik.slogdet)(a)
