"""A wave function for PyQMC."""

import copy
import warnings
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import ArgumentError, ArgumentIndexError
from ._native import Orbitals, Walkers

__all__ = ["Slater"]

Array = NDArray[Any]


class Slater:
    """One determinant for each spin, of spline orbitals. It stands in for PyQMC's `Slater`.

    Electrons are numbered with the up spins first. Results are NumPy arrays, with the Cartesian axis
    first. Copies share the tables and nothing else.

    Args:
        supercell: From PyQMC's `get_supercell`, or the mean field's own cell.
        mean_field: A periodic mean field of PySCF's.
        twist: PyQMC's number of the twist, or its 3 components in the supercell's reciprocal vectors.
        **options: `complex`, `spacing`, `tolerance`, `max_bytes`, `table` and `device`, as in
            `fermik.pyscf.orbitals`.

    Attributes:
        orbitals: Those of the up and the down electrons; None for a spin without electrons.
        parameters: `det_coeff`, the factor in front of the determinants.
        dtype: `float` or `complex`.
    """

    def __init__(self, supercell: Any, mean_field: Any, *, twist: Any = 0, **options: Any) -> None:
        from .pyscf._bands import Bands
        from .pyscf._orbitals import Supercell

        bands, tile = Bands(mean_field), getattr(supercell, "S", np.eye(3))
        if not np.allclose(supercell.lattice_vectors(), tile @ bands.cell.lattice_vectors()):
            raise ArgumentError("the supercell was not made from the mean field's cell by get_supercell")
        if isinstance(twist, int | np.integer):
            twist = _numbered_twist(supercell, bands.wave_vectors, int(twist))
        chosen = Supercell(bands, tile, twist, **options)
        electrons = (chosen.electrons(0), chosen.electrons(1))
        if electrons != tuple(supercell.nelec):
            raise ArgumentError(
                f"the mean field has {electrons} up and down electrons at this twist, but the supercell has "
                f"{tuple(map(int, supercell.nelec))}; check its charge and spin, and that pseudopotentials "
                "are given as ecp, because PyQMC ignores pseudo"
            )
        self._start(*chosen.both_spins())

    @classmethod
    def from_orbitals(cls, up: Orbitals | None, down: Orbitals | None) -> "Slater":
        """The determinants of any orbitals, such as a file's. It needs neither PySCF nor PyQMC."""
        self = cls.__new__(cls)
        self._start(up, down, 1)
        return self

    def _start(self, up: Orbitals | None, down: Orbitals | None, sign: int) -> None:
        present = [orbitals for orbitals in (up, down) if orbitals is not None]
        if not present:
            raise ArgumentError("a wave function needs at least one electron")
        lattices = [orbitals.tile @ orbitals.lattice for orbitals in present]
        if present[0].complex != present[-1].complex or not np.allclose(lattices[0], lattices[-1]):
            raise ArgumentError("the two spins must have one supercell, and be both real or both complex")
        self.orbitals = (up, down)
        self.dtype = complex if present[0].complex else float
        self.parameters = {"det_coeff": np.ones(1)}
        self._present, self._lattice, self._sign = present, lattices[0], sign
        self._electrons = sum(orbitals.count for orbitals in present)
        # The electrons of the first determinant.
        self._split = present[0].count
        self._walkers: list[Walkers] = []
        # Where the electrons are, by electron and walker.
        self._positions: Array = np.empty((self._electrons, 0, 3))
        # The electron and positions of the proposal that a determinant holds.
        self._proposal: tuple[int, bytes] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_proposal": None}

    def __copy__(self) -> "Slater":
        return copy.deepcopy(self)

    def recompute(self, configs: Any) -> tuple[Array, Array]:
        """Starts from `configs`, with any number of walkers, and returns `value()`."""
        r = self._unwrapped(configs)
        if r.ndim != 3 or r.shape[1] != self._electrons:
            raise ArgumentError(f"configs has shape {r.shape}, but must be (walkers, {self._electrons}, 3)")
        if not np.allclose(configs.lvecs, self._lattice):
            raise ArgumentError("the lattice of configs is not the supercell of the orbitals")
        by_spin = zip(self._present, (r[:, : self._split], r[:, self._split :]), strict=False)
        self._walkers, self._proposal = [Walkers(*each) for each in by_spin], None
        self._positions = r.swapaxes(0, 1).copy()
        return self.value()

    def value(self) -> tuple[Array, Array]:
        """The phase of Ψ and the logarithm of its modulus, each of shape (walkers,)."""
        factor = self._sign * self.parameters["det_coeff"][0]
        phase, logarithm = factor / abs(factor), np.log(abs(factor))
        for walkers in self._started():
            sign, logabsdet = walkers.slogdet()
            phase, logarithm = phase * sign, logarithm + logabsdet
        return phase, logarithm

    def gradient(self, e: int, epos: Any) -> Array:
        """∇ ln Ψ with electron `e` at `epos`, of shape (3, walkers)."""
        return self._propose(e, epos)[1]

    def gradient_value(self, e: int, epos: Any) -> tuple[Array, Array, None]:
        """`gradient`, Ψ'/Ψ and a token. Numbers that are not finite become 0, which rejects the move."""
        ratio, gradient = self._propose(e, epos)
        if not np.isfinite(gradient).all():
            ratio, gradient = (np.nan_to_num(each, posinf=0, neginf=0) for each in (ratio, gradient))
        return gradient, ratio, None

    def gradient_laplacian(self, e: int, epos: Any) -> tuple[Array, Array]:
        """`gradient`, and ∇²Ψ/Ψ for this electron."""
        walkers, electron = self._locate(e)
        _, gradient, laplacian = walkers.derivatives(electron, self._unwrapped(epos))
        return gradient.T, laplacian

    def testvalue(self, e: int, epos: Any, mask: ArrayLike | None = None) -> tuple[Array, None]:
        """Ψ'/Ψ at one point or several for each walker that `mask` selects, and a token."""
        walkers, electron = self._locate(e)
        chosen = _booleans(mask)
        ratios = walkers.ratios(electron, self._unwrapped(epos), chosen)
        return ratios if chosen is None else ratios[chosen], None

    def testvalue_many(self, e: ArrayLike, epos: Any, mask: ArrayLike | None = None) -> Array:
        """Ψ'/Ψ for each of the electrons `e` sent to `epos`, of shape (selected walkers, electrons)."""
        places, r = [self._locate(each) for each in np.ravel(e)], self._unwrapped(epos)
        ratios: Array = np.empty((len(r), len(places)), dtype=self.dtype)
        for walkers in self._walkers:
            if columns := [column for column, place in enumerate(places) if place[0] is walkers]:
                ratios[:, columns] = walkers.ratios_many([places[column][1] for column in columns], r)
        return ratios if mask is None else ratios[_booleans(mask)]

    def updateinternals(
        self, e: int, epos: Any, configs: Any, mask: ArrayLike | None = None, saved_values: Any = None
    ) -> None:
        """Moves electron `e` to `epos` where `mask` holds."""
        (walkers, electron), r, chosen = self._locate(e), self._unwrapped(epos), _booleans(mask)
        # Tokens may be old or absent, so the positions tell whether this is the last proposal.
        is_proposed, self._proposal = self._proposal == (e, r.tobytes()), None
        moved = walkers.accept(chosen) if is_proposed else walkers.move(electron, r, chosen)
        np.copyto(self._positions[e], r, where=moved[:, None])
        refused = (len(moved) if chosen is None else np.count_nonzero(chosen)) - np.count_nonzero(moved)
        if refused:
            message = f"{refused} walkers kept electron {e} where it was, because Ψ vanishes at its new place"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def pgradient(self) -> dict[str, Array]:
        """∂ ln Ψ by each parameter, with the walkers first."""
        shape = (self._started()[0].count, 1)
        return {"det_coeff": np.full(shape, 1 / self.parameters["det_coeff"][0], dtype=self.dtype)}

    def _propose(self, e: int, epos: Any) -> tuple[Array, Array]:
        (walkers, electron), r, self._proposal = self._locate(e), self._unwrapped(epos), None
        target = r.tobytes()
        # Half of PyQMC's requests are for the present position, which needs no look at the table.
        if target == self._positions[e].tobytes():
            return np.ones(len(r), dtype=self.dtype), walkers.gradient(electron).T
        ratio, gradient = walkers.propose(electron, r)
        self._proposal = (e, target)
        return ratio, gradient.T

    def _started(self) -> list[Walkers]:
        if not self._walkers:
            raise ArgumentError("the wave function has no walkers yet; call recompute first")
        return self._walkers

    def _locate(self, e: int) -> tuple[Walkers, int]:
        """The determinant of an electron, and its number there."""
        if not 0 <= e < self._electrons:
            raise ArgumentIndexError(f"the electron is {e}, but must be from 0 to {self._electrons - 1}")
        return (self._started()[0], e) if e < self._split else (self._started()[1], e - self._split)

    def _unwrapped(self, positions: Any) -> Array:
        """PyQMC folds positions into the supercell, and counts the crossings, which a twist needs."""
        wrap = positions.wrap
        r: Array = (wrap.reshape(-1, 3) @ self._lattice).reshape(wrap.shape)
        r += positions.configs
        return r


def _booleans(mask: ArrayLike | None) -> NDArray[np.bool_] | None:
    return None if mask is None else np.asarray(mask, dtype=bool)


def _numbered_twist(supercell: Any, wave_vectors: Array, number: int) -> Array:
    """The components of the twist that PyQMC gives this number."""
    from pyqmc.pbc.twists import create_supercell_twists

    twists = create_supercell_twists(supercell, SimpleNamespace(kpts=wave_vectors))["twists"]
    if not -len(twists) <= number < len(twists):
        raise ArgumentError(f"the twist is {number}, but the k-points give twists 0 to {len(twists) - 1}")
    return np.asarray(supercell.get_scaled_kpts(twists[number]))
