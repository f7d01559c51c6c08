"""Spline orbitals from a periodic mean field."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from .._errors import ArgumentError
from .._native import Orbitals
from ._bands import Bands, Block, Twist, made_real, tiling_matrix
from ._tables import Tabulation


def orbitals(
    mean_field: Any,
    tile: ArrayLike = (1, 1, 1),
    twist: Twist = 0,
    spin: int = 0,
    *,
    complex: bool | None = None,
    spacing: float | None = None,
    tolerance: float = Tabulation.tolerance,
    max_bytes: float = Tabulation.max_bytes,
    table: Literal["f32", "f64", "i16"] = Tabulation.table,
    device: str = Tabulation.device,
) -> Orbitals:
    """The occupied orbitals of one spin, by k-point and then by band, with PySCF's norm and phase.

    Args:
        mean_field: A periodic one that has run: restricted, unrestricted or ROHF, at one k-point or many.
        tile: The supercell, as copies along each lattice vector or as a 3 x 3 integer matrix.
        twist: The supercell's twist: 3 components in its reciprocal vectors, or a number, in the order in
            which the k-points bring the twists up.
        spin: 0 for up, 1 for down.
        complex: By default, whether the mean field's coefficients are. False makes real combinations of
            complex orbitals, whose determinant differs by a constant phase.
        spacing: Of the grid, in bohr. By default the grid is refined until it meets the tolerance.
        tolerance: The relative RMS error of the Laplacians, against the Gaussians at sampled points.
        max_bytes: The largest table to make.
        table: The type of the coefficients: "f32", "f64" or "i16".
        device: Where the table lies: "cpu", "cuda" or "cuda:N".

    Raises:
        ArgumentError: An occupation is fractional, the k-points do not make up the supercell, or no table
            within `max_bytes` meets the tolerance.
    """
    if spin not in (0, 1):
        raise ArgumentError(f"the spin is {spin}; it must be 0 (up) or 1 (down)")
    options = {"spacing": spacing, "tolerance": tolerance, "max_bytes": max_bytes, "table": table}
    supercell = Supercell(Bands(mean_field), tile, twist, complex, device=device, **options)
    found = supercell.tabulate(supercell.blocks(spin))
    if found is None:
        raise ArgumentError(f"the mean field has no electrons of spin {spin} at this twist")
    return found


class Supercell:
    """The bands of one tiling and twist."""

    def __init__(
        self, bands: Bands, tile: ArrayLike, twist: Twist, complex: bool | None = None, **options: Any
    ) -> None:
        matrix = tiling_matrix(tile)
        self._bands, self._kpoints = bands, bands.at_twist(matrix, twist)
        self.complex = bands.is_complex(self._kpoints) if complex is None else complex
        self._tabulation = Tabulation(bands.cell, matrix, self.complex, **options)

    def blocks(self, spin: int) -> list[Block]:
        return [self._bands.block(spin, k, self._bands.occupied(spin, k)) for k in self._kpoints]

    def electrons(self, spin: int) -> int:
        return sum(block.bands for block in self.blocks(spin))

    def tabulate(self, *shells: list[Block]) -> Orbitals | None:
        """The orbitals of `shells`, each with a block for every k-point, or None if they are empty."""
        blocks = [block for shell in shells for block in (shell if self.complex else made_real(shell))]
        return self._tabulation.orbitals(blocks) if any(block.bands for block in blocks) else None

    def both_spins(self) -> tuple[Orbitals | None, Orbitals | None, int]:
        """The up and down orbitals, in one table if they are restricted, and the sign of their reordering."""
        bands, down = self._bands, self.blocks(1)
        if not bands.is_restricted:
            return self.tabulate(self.blocks(0)), self.tabulate(down), 1
        # With the paired bands first, the down orbitals are the lowest of the table.
        unpaired, is_paired = [], []
        for k in self._kpoints:
            in_up, in_down = bands.occupied(0, k), bands.occupied(1, k)
            unpaired.append(bands.block(0, k, in_up & ~in_down))
            is_paired += in_down[in_up].tolist()
        swaps = sum(sum(is_paired[place:]) for place, paired in enumerate(is_paired) if not paired)
        up, count = self.tabulate(down, unpaired), self.electrons(1)
        return up, up.lowest(count) if up and count else None, (-1) ** swaps
