"""The occupied bands of a periodic mean field, in one form for all of PySCF's classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._errors import ArgumentError, ArgumentTypeError

Floats = NDArray[np.float64]
Twist = int | Sequence[float] | Floats

# Reduced coordinates that differ by less are equal.
SAME_COORDINATE = 1e-6
# Smearing leaves tails in the occupations of an insulator.
WHOLE_OCCUPATION = 1e-3
# How far, relative to its size, the density matrix of a converged mean field may be from real.
TIME_REVERSAL = 1e-4


class Block(NamedTuple):
    """Bands at one reduced k-point, as columns of Gaussian coefficients."""

    kpoint: Floats
    coefficients: NDArray[Any]

    @property
    def bands(self) -> int:
        return int(self.coefficients.shape[1])


def is_integer(vectors: Floats) -> NDArray[np.bool_]:
    return np.asarray((abs(vectors - np.round(vectors)) < SAME_COORDINATE).all(axis=-1))


def tiling_matrix(tile: ArrayLike) -> NDArray[np.int64]:
    given = np.asarray(tile)
    matrix = np.diag(given) if given.shape == (3,) else given
    if matrix.shape != (3, 3) or matrix.dtype.kind not in "iuf" or not is_integer(matrix).all():
        raise ArgumentError(f"tile is {tile!r}, but must be 3 integers or 3 x 3 integers")
    if abs(np.linalg.det(matrix)) < 0.5:
        raise ArgumentError(f"the tiling {given.tolist()} has no volume")
    return np.asarray(np.round(matrix), dtype=np.int64)


class Bands:
    """What a mean field holds, by spin and k-point."""

    def __init__(self, mean_field: Any) -> None:
        if not hasattr(mean_field, "cell") or not hasattr(mean_field, "mo_occ"):
            raise ArgumentTypeError(f"{type(mean_field).__name__} is not a periodic mean field of PySCF's")
        if mean_field.mo_coeff is None or mean_field.mo_occ is None:
            raise ArgumentError("the mean field has no orbitals; run it first")
        if mean_field.istype("GHF") or mean_field.istype("KGHF"):
            raise ArgumentTypeError("the orbitals of a generalised mean field are spinors")
        if mean_field.istype("KsymAdaptedKSCF"):
            mean_field = mean_field.to_khf()
        self.cell = mean_field.cell
        has_kpoints = mean_field.istype("KSCF")
        self.wave_vectors = np.reshape(mean_field.kpts if has_kpoints else mean_field.kpt, (-1, 3))
        self.is_restricted = not (mean_field.istype("UHF") or mean_field.istype("KUHF"))
        is_open = mean_field.istype("ROHF") or mean_field.istype("KROHF")

        def by_spin_and_kpoint(data: Any) -> list[Any]:
            spins = [data, data] if self.is_restricted else data
            return [spin if has_kpoints else [spin] for spin in spins]

        self._coefficients = by_spin_and_kpoint(mean_field.mo_coeff)
        self._occupations = by_spin_and_kpoint(mean_field.mo_occ)
        self._whole = np.array([0, 1, 2] if is_open else [0, 2] if self.is_restricted else [0, 1])
        reduced = self.cell.get_scaled_kpts(self.wave_vectors)
        reduced = np.where(is_integer(2 * reduced[..., None]), np.round(2 * reduced) / 2, reduced)
        # Sums over images are periodic in k, and a short k makes the periodic part smooth.
        self.kpoints: Floats = reduced - np.ceil(reduced - 0.5)

    def at_twist(self, tile: NDArray[np.int64], twist: Twist) -> list[int]:
        """The numbers of the k-points that make up a supercell."""
        twists = self.kpoints @ tile.T
        groups: list[list[int]] = []
        for number, vector in enumerate(twists):
            if not any(number in group for group in groups):
                groups.append(np.flatnonzero(is_integer(twists - vector)).tolist())
        if isinstance(twist, int | np.integer):
            chosen = groups[twist] if 0 <= twist < len(groups) else []
        elif np.shape(twist) == (3,):
            chosen = np.flatnonzero(is_integer(twists - twist)).tolist()
        else:
            raise ArgumentError(f"twist is {twist!r}, but must be a number from 0 or a vector of 3")
        cells = round(abs(np.linalg.det(tile)))
        if len(chosen) != cells:
            usable = [number for number, group in enumerate(groups) if len(group) == cells]
            remedy = f"use one of the twists {usable}" if usable else "use another tiling or k-point mesh"
            raise ArgumentError(
                f"the mean field has {len(chosen)} k-points at twist {twist} of the tiling {tile.tolist()}, "
                f"which needs {cells}; {remedy}"
            )
        return chosen

    def is_complex(self, kpoints: list[int]) -> bool:
        stored = any(np.iscomplexobj(spin[k]) for spin in self._coefficients for k in kpoints)
        return stored or not is_integer(2 * self.kpoints[kpoints]).all()

    def occupied(self, spin: int, k: int) -> NDArray[np.bool_]:
        occupations = np.asarray(self._occupations[spin][k])
        distances = abs(occupations[:, None] - self._whole).min(axis=1)
        if not (distances < WHOLE_OCCUPATION).all():
            band = distances.argmax()
            raise ArgumentError(
                f"band {band} at k-point {k} has the fractional occupation {occupations[band]:.4g}, which "
                "names no single determinant; set the mean field's mo_occ to full and empty bands"
            )
        return occupations > (0.5 + spin if self.is_restricted else 0.5)

    def block(self, spin: int, k: int, chosen: NDArray[np.bool_]) -> Block:
        return Block(self.kpoints[k], np.asarray(self._coefficients[spin][k])[:, chosen])


def made_real(blocks: list[Block]) -> list[Block]:
    """Bands whose real orbitals span the same space. Of each pair ±k, the later one is kept, as double."""
    kpoints, kept = np.array([block.kpoint for block in blocks]), []
    for number, (kpoint, coefficients) in enumerate(blocks):
        partners = np.flatnonzero(is_integer(kpoints + kpoint))
        if not partners.size:
            raise ArgumentError("real orbitals need a twist whose components are 0 or 1/2; use complex ones")
        opposite = blocks[partners[0]].coefficients
        density = coefficients @ coefficients.conj().T
        if np.linalg.norm(density - opposite.conj() @ opposite.T) > TIME_REVERSAL * np.linalg.norm(density):
            raise ArgumentError(
                f"the occupied bands at the k-point {kpoint.tolist()} are not the conjugates of those at its "
                "opposite, so they have no real form; use complex orbitals"
            )
        if partners[0] < number:
            kept.append(Block(kpoint, np.sqrt(2) * coefficients))
        elif partners[0] == number:
            kept.append(Block(kpoint, real_basis(coefficients)))
    return kept


def real_basis(coefficients: NDArray[Any]) -> NDArray[Any]:
    """Real columns with the same density matrix, which must be real."""
    if not coefficients.imag.any():
        return coefficients.real
    vectors, weights, _ = np.linalg.svd(
        np.hstack([coefficients.real, coefficients.imag]), full_matrices=False
    )
    return np.asarray((vectors * weights)[:, : coefficients.shape[1]])
