"""The routes to LAPACK that NumPy and SciPy offer. Each computes in the type `wide`."""

import numpy as np
import scipy.linalg

from measuring import Contender
from peers.factors import determinants


def inverse(a, wide):
    getrf, getri, workspace = scipy.linalg.get_lapack_funcs(("getrf", "getri", "getri_lwork"), dtype=wide)
    lwork = int(workspace(a.shape[-1])[0].real)

    def factor_and_invert():
        x = a.astype(wide)
        # LAPACK takes the transposes where they lie.
        for matrix in x.swapaxes(1, 2):
            getri(*getrf(matrix, True)[:2], lwork, True)
        return x.astype(a.dtype, copy=False)

    def scipy_inv():
        x = scipy.linalg.inv(a.astype(wide, copy=False), check_finite=False, assume_a="general")
        return x.astype(a.dtype, copy=False)

    return {
        "NumPy": Contender(lambda: np.linalg.inv(a)),
        "SciPy inv": Contender(scipy_inv),
        "getrf + getri": Contender(factor_and_invert),
    }


def slogdet(a, wide):
    getrf = scipy.linalg.get_lapack_funcs("getrf", dtype=wide)

    def factor():
        lu = a.astype(wide)
        return lu, [getrf(matrix, True)[1] for matrix in lu.swapaxes(1, 2)]

    def read(result):
        return determinants(result[0].diagonal(0, 1, 2), np.array(result[1]))

    return {"NumPy": Contender(lambda: np.linalg.slogdet(a)), "getrf alone": Contender(factor, read)}
