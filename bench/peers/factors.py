"""Reads what getrf leaves, so that it can be checked."""

import numpy as np


def determinants(diagonals, pivots):
    """The signs and logarithms, from the diagonals of U and the pivot rows counted from 0."""
    swaps = (pivots != np.arange(pivots.shape[1])).sum(axis=1)
    sizes = abs(diagonals)
    return (-1.0) ** swaps * (diagonals / sizes).prod(axis=1), np.log(sizes).sum(axis=1)
