"""From bands of Gaussians to a table, on a grid that is as fine as they need."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pyscf.gto.ft_ao import ft_ao
from pyscf.pbc.gto.cell import estimate_rcut

from .._errors import ArgumentError
from .._native import Orbitals
from ._bands import Block, Floats, is_integer

# The spacing that is tried first, in bohr.
COARSEST = 0.3
# On grids that are about fine enough, the Laplacian's error goes as this power of the spacing.
ORDER = 2.5
# Sampled points throughout the cell, and as many near the nuclei, between these radii in bohr.
POINTS, CORE_RADII = 400, (0.005, 1.0)
# Gaussians are transformed in chunks of this many numbers.
CHUNK = 1 << 21


@dataclass(frozen=True)
class Tabulation:
    """How to make a table. The fields are arguments of `orbitals`."""

    cell: Any
    tile: NDArray[np.int64]
    complex: bool
    spacing: float | None = None
    tolerance: float = 0.02
    max_bytes: float = 2e9
    table: Literal["f32", "f64", "i16"] = "f32"
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in ("spacing", "tolerance", "max_bytes"):
            value = getattr(self, name)
            if value is not None and not 0 < value < np.inf:
                raise ArgumentError(f"{name} is {value}, but must be a positive number")

    def orbitals(self, blocks: list[Block]) -> Orbitals:
        blocks = [block for block in blocks if block.bands]
        spacing = self.spacing or COARSEST
        self._require_affordable(blocks, spacing, f"a spacing of {spacing:.3g} bohr")
        if self.spacing:
            return self._build(blocks, spacing)
        points, weights = sample_points(self.cell)
        exact = self._laplacians(blocks, points)
        while True:
            orbitals = self._build(blocks, spacing)
            squares = abs(orbitals.vgl(points).laplacian - exact) ** 2
            error = float(np.sqrt((weights @ squares).sum() / (weights @ abs(exact) ** 2).sum()))
            if error <= self.tolerance:
                return orbitals
            del orbitals
            needed = 0.95 * spacing * (self.tolerance / error) ** (1 / ORDER)
            finding = (
                f"{self._cause()}: at a spacing of {spacing:.3g} bohr their Laplacians are {error:.1%} off, "
                f"and the tolerance of {self.tolerance:g} needs about {needed:.2g} bohr or less, which"
            )
            self._require_affordable(blocks, needed, finding)
            spacing = max(needed, spacing / 2)

    def _edges(self) -> Floats:
        return np.asarray(np.linalg.norm(self.cell.lattice_vectors(), axis=1))

    def _grid(self, spacing: float) -> Floats:
        return np.maximum(np.ceil(self._edges() / spacing), 8)

    def _require_affordable(self, blocks: list[Block], spacing: float, subject: str) -> None:
        has_real_splines = not self.complex and not any(block.kpoint.any() for block in blocks)
        splines = sum(block.bands for block in blocks) * (1 if has_real_splines else 2)
        size = np.prod(self._grid(spacing) + 3) * max(splines, 16) * {"i16": 2, "f64": 8}.get(self.table, 4)
        if size > self.max_bytes:
            raise ArgumentError(
                f"{subject} takes a table of {size / 1e9:.3g} GB, but max_bytes is {self.max_bytes:.3g}; "
                "use smoother orbitals, or a larger max_bytes, tolerance or spacing"
            )

    def _cause(self) -> str:
        cell = self.cell
        atoms = range(cell.natm)
        bare = {cell.atom_symbol(i) for i in atoms if cell.atom_charge(i) > 2 and not cell.atom_nelec_core(i)}
        if bare:
            return (
                f"the orbitals have all-electron cores at {', '.join(sorted(bare))}, with no pseudopotential"
            )
        steepest = max(cell.bas_exp(shell).max() for shell in range(cell.nbas))
        return f"the orbitals hold Gaussians with exponents up to {steepest:.3g}, in a table of {self.table}"

    def _build(self, blocks: list[Block], spacing: float) -> Orbitals:
        """A Bloch sum of Gaussians has their Fourier transforms as its plane-wave coefficients."""
        cell, grid = self.cell, self._grid(spacing).astype(int)
        # The longest wave vector that the grid holds in every direction, at every k-point.
        cutoff = np.pi * ((grid - 2) / self._edges()).min()
        reciprocal, highest = cell.reciprocal_vectors(), (grid - 1) // 2
        gvectors = np.indices(2 * highest + 1, dtype=np.int32).reshape(3, -1).T - highest.astype(np.int32)
        kpoints = np.repeat([block.kpoint for block in blocks], [block.bands for block in blocks], axis=0)
        longest_k = np.linalg.norm(kpoints @ reciprocal, axis=1).max()
        gvectors = gvectors[np.linalg.norm(gvectors @ reciprocal, axis=1) < cutoff + longest_k]

        coefficients, first = np.zeros((len(kpoints), len(gvectors)), dtype=np.complex128), 0
        for block in blocks:
            waves = (gvectors + block.kpoint) @ reciprocal
            inside = np.flatnonzero(np.linalg.norm(waves, axis=1) < cutoff)
            for chunk in np.array_split(inside, 1 + inside.size * cell.nao // CHUNK):
                transformed = ft_ao(cell, waves[chunk]) @ block.coefficients
                coefficients[first : first + block.bands, chunk] = transformed.T / cell.vol
            first += block.bands
        return Orbitals.from_plane_waves(
            cell.lattice_vectors(),
            gvectors,
            coefficients,
            kpoints,
            tile=self.tile,
            grid=grid.tolist(),
            complex=self.complex,
            table=self.table,
            device=self.device,
        )

    def _laplacians(self, blocks: list[Block], points: Floats) -> NDArray[Any]:
        """By sums over the Gaussians' images, in the order of the table's orbitals."""
        cell, radius = self.cell, estimate_rcut(self.cell, precision=1e-8)
        # PySCF's own list of images is for atoms within the cell, and for its periodic axes alone.
        reach = radius + np.linalg.norm(cell.atom_coords(), axis=1).max() + self._edges().sum()
        gaussians = cell.pbc_eval_gto(
            "GTOval_cart_deriv2" if cell.cart else "GTOval_sph_deriv2",
            points,
            kpts=np.array([block.kpoint for block in blocks]) @ cell.reciprocal_vectors(),
            Ls=cell.get_lattice_Ls(rcut=reach, dimension=3),
            rcut=np.full(cell.nbas, radius),
        )
        doubles, singles = [], []
        for block, rows in zip(blocks, gaussians, strict=True):
            laplacians = (rows[4] + rows[7] + rows[9]) @ block.coefficients
            if self.complex or is_integer(2 * block.kpoint):
                singles.append(laplacians)
            else:
                doubles.append(np.stack([laplacians.real, laplacians.imag], axis=2).reshape(len(points), -1))
        return np.hstack(doubles + singles)


def sample_points(cell: Any) -> tuple[Floats, Floats]:
    """Points in the cell, and the volumes that they stand for. Uniform ones alone would miss the cores."""
    random, lattice = np.random.default_rng(0), cell.lattice_vectors()
    radii = np.geomspace(*CORE_RADII, POINTS)
    directions = random.normal(size=(POINTS, 3))
    offsets = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    near = cell.atom_coords()[np.arange(POINTS) % cell.natm] + offsets
    reduced = np.vstack([random.random((POINTS, 3)), near @ np.linalg.inv(lattice) % 1])
    shells = cell.natm * 4 * np.pi * radii**3 * np.log(radii[1] / radii[0])
    return reduced @ lattice, np.concatenate([np.full(POINTS, cell.vol / POINTS), shells])
