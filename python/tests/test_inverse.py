"""The results of `inverse` and `slogdet`."""

import json
import pickle

import numpy as np
import pytest

import fermik
from kinds import SCALARS, assert_close, matrices


@pytest.mark.parametrize("dtype", SCALARS)
@pytest.mark.parametrize("batch", [(), (3, 2)])
def test_results_match_numpy_and_come_back_as_the_same_kind(kind, dtype, batch):
    a = matrices(*batch, 5, dtype=dtype)
    given = kind.put(a)
    inverse, sign, logabsdet, status = map(kind.get, fermik.inverse(given))
    assert (inverse.dtype, sign.dtype, logabsdet.dtype, status.dtype) == (dtype, dtype, "float64", "int32")
    wide = a.astype(np.result_type(a, np.float64))
    assert_close(inverse, np.linalg.inv(wide))
    for found in [(sign, logabsdet), map(kind.get, fermik.slogdet(given))]:
        for part, expected in zip(found, np.linalg.slogdet(wide), strict=True):
            assert_close(part, expected)
    assert not status.any()
    assert np.array_equal(kind.get(given), a)


def test_transpose_does_not_conjugate(kind):
    a = matrices(3, 5, dtype="complex128")
    assert_close(
        kind.get(fermik.inverse(kind.put(a), transpose=True).inverse), np.linalg.inv(a).swapaxes(1, 2)
    )


def test_single_precision_is_widened_unless_asked(device):
    a = np.array([[1, 1], [1, 1 + 2**-20]], dtype=np.float32)
    assert_close(fermik.inverse(a, device=device).inverse, np.linalg.inv(a.astype(float)))
    assert fermik.inverse(a, check=False, widen=False, device=device).status == 1
    assert fermik.slogdet(a, device=device).sign == 1
    assert fermik.slogdet(a, widen=False, device=device).sign == 0


def test_a_failure_belongs_to_one_matrix(kind):
    a = matrices(4, 5)
    a[1, 2], a[3, 0, 0] = 2 * a[1, 0], np.nan
    inverse, sign, logabsdet, status = map(kind.get, fermik.inverse(kind.put(a), check=False))
    assert status.tolist() == [0, 1, 0, 2]
    assert np.isnan(inverse[1::2]).all()
    assert_close(inverse[::2], np.linalg.inv(a[::2]))
    for signs, logs in [(sign, logabsdet), map(kind.get, fermik.slogdet(kind.put(a)))]:
        np.testing.assert_equal([signs[1::2], logs[1::2]], [[0, np.nan], [-np.inf, np.nan]])

    with pytest.raises(fermik.SingularMatrixError, match="matrix 1 is singular") as caught:
        fermik.inverse(kind.put(a))
    assert isinstance(caught.value, np.linalg.LinAlgError)
    assert pickle.loads(pickle.dumps(caught.value)).index == 1
    with pytest.raises(fermik.NotFiniteError, match="matrix 1 is not finite"):
        fermik.inverse(kind.put(a[2:]))


def with_spectrum(name, n, condition, random):
    values = {
        "graded": np.geomspace(1, 1 / condition, n),
        "stepped": np.where(np.arange(n) < n // 2, 1, 1 / condition),
        "one small": np.where(np.arange(n) < n - 1, 1, 1 / condition),
    }[name]
    u, v = np.linalg.qr(random.normal(size=(2, n, n)))[0]
    return u * values @ v


@pytest.mark.needs("scipy")
@pytest.mark.parametrize("spectrum", ["graded", "stepped", "one small"])
@pytest.mark.parametrize("n", [5, 21, 64, 192])
def test_residuals_are_as_small_as_lapacks(device, spectrum, n):
    from scipy.linalg import lapack

    random = np.random.default_rng(n)
    a = np.array([with_spectrum(spectrum, n, condition, random) for condition in [1e2, 1e6, 1e9, 1e11] * 2])

    def worst_residual(x):
        norm = lambda m: np.linalg.norm(m, 2, axis=(1, 2))  # noqa: E731
        return np.max(np.maximum(norm(a @ x - np.eye(n)), norm(x @ a - np.eye(n))) / (norm(a) * norm(x)))

    reference = np.array([lapack.dgetri(*lapack.dgetrf(matrix)[:2])[0] for matrix in a])
    assert worst_residual(fermik.inverse(a, device=device).inverse) < 10 * worst_residual(reference)


def test_determinants_far_outside_the_range_of_float64(device):
    a = matrices(2, 21)
    sign, logabsdet = np.linalg.slogdet(a)
    found = fermik.slogdet(a * 1e150, device=device)
    assert np.array_equal(found.sign, sign)
    assert_close(found.logabsdet, logabsdet + 21 * np.log(1e150))


def from_pairs(matrix):
    return np.array(matrix) @ [1, 1j] if np.ndim(matrix) == 3 else matrix


@pytest.mark.needs("data")
def test_qmcpacks_inverses(device, data):
    cases = json.loads((data / "orbitals" / "reference.json").read_text())["upstream_inverse_cases"]
    assert cases
    for case in cases:
        found = fermik.inverse(from_pairs(case["A"]), transpose=True, device=device)
        assert_close(found.sign * np.exp(found.logabsdet), np.exp(complex(*case["logdet"])), 1e-5)
        if "inverse_transpose" in case:
            assert_close(found.inverse, from_pairs(case["inverse_transpose"]), 1e-7)


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (4, 2, 3)])
@pytest.mark.parametrize("function", [fermik.inverse, fermik.slogdet])
def test_matrices_must_be_square(function, shape):
    with pytest.raises(fermik.ArgumentError, match="must be square"):
        function(np.ones(shape))


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"device": "tpu"}, ValueError, "unknown device"),
        ({"device": "cuda:99"}, RuntimeError, "no usable GPU"),
        ({"check": "no"}, TypeError, "'no'"),
    ],
)
def test_bad_options_are_refused(options, error, text):
    with pytest.raises(error, match=text) as caught:
        fermik.inverse(np.eye(2), **options)
    assert isinstance(caught.value, fermik.Error)


def test_a_result_that_cannot_fit_is_a_memory_error():
    with pytest.raises(MemoryError) as caught:
        fermik.inverse(np.broadcast_to(np.eye(2), (2**55, 2, 2)))
    assert isinstance(caught.value, fermik.Error)
