import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._results import (
    Accuracy,
    Array,
    Derivatives,
    Inverse,
    Proposal,
    Samples,
    Slogdet,
    Update,
    UpdateCounts,
    Vgh,
    Vghgh,
    Vgl,
    VglRatio,
)
from .gwbse._arguments import Devices, Window
from .multigrid import SelfCheck

__all__ = [
    "VERSION",
    "Bse",
    "Orbitals",
    "Prolongator",
    "Ranks",
    "Tensor",
    "Walkers",
    "add_to_columns",
    "devices",
    "dielectric",
    "excitation_ratios",
    "excite",
    "get_num_threads",
    "gw_defaults",
    "inverse",
    "multiply_right",
    "order_after_default_stream",
    "oscillator_strengths",
    "quasi_particles",
    "release_finished",
    "release_temporaries",
    "replace_columns",
    "replace_rows",
    "residual",
    "rpa_energy",
    "self_energy",
    "set_num_threads",
    "slogdet",
    "transform",
    "update_counts",
    "weighted_gram",
]

VERSION: str

def devices() -> list[str]: ...
def get_num_threads() -> int: ...
def set_num_threads(n: int) -> None: ...
def order_after_default_stream(gpu: int, stream: int) -> None: ...
def release_finished() -> bool: ...
def inverse(
    a: Array,
    transpose: bool = False,
    check: bool = True,
    *,
    out: Array | None = None,
    widen: bool = True,
    device: str | None = None,
) -> Inverse: ...
def slogdet(a: Array, *, widen: bool = True, device: str | None = None) -> Slogdet: ...
def replace_columns(
    inv: Array,
    index: Array,
    columns: Array,
    check: bool = True,
    *,
    ratio_only: bool = False,
    tolerance: float | None = None,
) -> Update: ...
def replace_rows(
    inv: Array,
    index: Array,
    rows: Array,
    check: bool = True,
    *,
    ratio_only: bool = False,
    tolerance: float | None = None,
) -> Update: ...
def add_to_columns(
    inv: Array,
    index: Array,
    vectors: Array,
    check: bool = True,
    *,
    ratio_only: bool = False,
    tolerance: float | None = None,
) -> Update: ...
def excite(
    inv: Array,
    old: Array,
    new: Array,
    orbitals: Array,
    check: bool = True,
    *,
    ratio_only: bool = False,
    tolerance: float | None = None,
) -> Update: ...
def excitation_ratios(inv: Array, reference: Array, excited: Array, orbitals: Array) -> Slogdet: ...
def residual(inv: Array, matrix: Array) -> Array: ...
def update_counts(device: str | None = None) -> UpdateCounts: ...

_R = TypeVar("_R")

@final
class Ranks:
    def __new__(cls, comm: Any) -> Ranks: ...
    def together(self, work: Callable[[], _R]) -> _R: ...
    def broadcast(self, data: bytes) -> bytes: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...

@final
class Orbitals:
    @staticmethod
    def read(
        path: str | os.PathLike[str],
        tile: ArrayLike = (1, 1, 1),
        count: int | None = None,
        twist: int | Sequence[float] | NDArray[np.floating[Any]] = 0,
        spin: int = 0,
        meshfactor: float = 1.0,
        complex: bool = False,
        table: Literal["f32", "f64", "i16"] = "f32",
        device: str = "cpu",
        *,
        coefficients: str | os.PathLike[str] | None = None,
        comm: Any = None,
    ) -> Orbitals: ...
    @staticmethod
    def from_plane_waves(
        lattice: ArrayLike,
        gvectors: ArrayLike,
        coefficients: Array,
        kpoints: ArrayLike | None = None,
        *,
        tile: ArrayLike | None = None,
        meshfactor: float | None = None,
        grid: Sequence[int] | None = None,
        complex: bool = True,
        table: Literal["f32", "f64", "i16"] = "f32",
        device: str | None = None,
        comm: Any = None,
    ) -> Orbitals: ...
    @staticmethod
    def from_grid(
        lattice: ArrayLike,
        values: Array,
        kpoints: ArrayLike | None = None,
        *,
        tile: ArrayLike | None = None,
        complex: bool | None = None,
        table: Literal["f32", "f64", "i16"] = "f32",
        device: str | None = None,
        comm: Any = None,
    ) -> Orbitals: ...
    def lowest(self, count: int) -> Orbitals: ...
    def ratios(self, r: Array, rows: Array, counts: Array | None = None) -> Array: ...
    def vgl_ratio(self, r: Array, rows: Array) -> VglRatio: ...
    def subset(self, start: int, stop: int) -> Orbitals: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    @staticmethod
    def load(path: str | os.PathLike[str], device: str = "cpu") -> Orbitals: ...
    def save_qmcpack(self, path: str | os.PathLike[str], *, alignment: int) -> None: ...
    @staticmethod
    def qmcpack_name(
        path: str | os.PathLike[str],
        tile: ArrayLike = (1, 1, 1),
        count: int | None = None,
        twist: int | Sequence[float] | NDArray[np.floating[Any]] = 0,
        spin: int = 0,
        meshfactor: float = 1.0,
        complex: bool = False,
        *,
        name: str = "einspline",
    ) -> str: ...
    @property
    def interpolation_error(self) -> Accuracy: ...
    def __copy__(self) -> Orbitals: ...
    def __deepcopy__(self, memo: object, /) -> Orbitals: ...
    def _to_bytes(self) -> bytes: ...
    @staticmethod
    def _from_bytes(data: bytes, device: str) -> Orbitals: ...
    def _with_columns(self, columns: Sequence[int], kinetic_energy: float | None) -> Orbitals: ...
    def values(self, r: Array, *, out: Array | None = None, dtype: Any = None) -> Array: ...
    def vgl(self, r: Array, *, out: Array | None = None, dtype: Any = None) -> Vgl: ...
    def vgh(self, r: Array, *, out: Array | None = None, dtype: Any = None) -> Vgh: ...
    def vghgh(self, r: Array, *, out: Array | None = None, dtype: Any = None) -> Vghgh: ...
    @property
    def count(self) -> int: ...
    @property
    def complex(self) -> bool: ...
    @property
    def device(self) -> str: ...
    @property
    def table(self) -> Literal["f32", "f64", "i16"]: ...
    @property
    def table_bytes(self) -> int: ...
    @property
    def grid(self) -> tuple[int, int, int]: ...
    @property
    def lattice(self) -> NDArray[np.float64]: ...
    @property
    def tile(self) -> NDArray[np.int32]: ...
    @property
    def kinetic_energy(self) -> float | None: ...

@final
class Walkers:
    def __new__(cls, orbitals: Orbitals, positions: Array) -> Walkers: ...
    @staticmethod
    def random(orbitals: Orbitals, count: int, seed: int = 0, *, like: Array | None = None) -> Walkers: ...
    def sweep(self, steps: int, timestep: float = 0.3, seed: int = 0) -> Samples: ...
    def gradient(self, electron: int) -> Array: ...
    def propose(self, electron: int, r: Array) -> Proposal: ...
    def derivatives(self, electron: int, r: Array) -> Derivatives: ...
    def accept(self, mask: Array | None = None) -> Array: ...
    def move(self, electron: int, r: Array, mask: Array | None = None) -> Array: ...
    def ratios(self, electron: int, r: Array, mask: Array | None = None) -> Array: ...
    def ratios_many(self, electrons: Array, r: Array) -> Array: ...
    def resample(self, indices: Array) -> None: ...
    def recompute(self, positions: Array) -> None: ...
    def kinetic_energy(self) -> Array: ...
    def slogdet(self) -> Slogdet: ...
    @property
    def positions(self) -> Array: ...
    @property
    def orbitals(self) -> Orbitals: ...
    @property
    def count(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def refreshes(self) -> int: ...

# What fermik.gwbse is built on.

_Spins: TypeAlias = list[tuple[Tensor, Array, Window]]
_Factors: TypeAlias = tuple[float, float, float, float]
_Placement: TypeAlias = tuple[Devices, Sequence[float] | None, Ranks, int | None, float | None]

def transform(left: Array, slices: Array, right: Array, out: Array | None, device: str | None) -> Array: ...
def release_temporaries() -> None: ...
def multiply_right(a: Array, right: Array, axis: int, device: str | None) -> None: ...
def weighted_gram(a: Array, weights: Array, axis: int, out: Array | None, device: str | None) -> Array: ...
def gw_defaults() -> tuple[int, float]: ...
def dielectric(spins: _Spins, frequency: complex, out: Array | None) -> Array: ...
def rpa_energy(spins: _Spins, points: int) -> float: ...
def self_energy(
    spins: _Spins, levels: Window, points: int, tolerance: float
) -> list[tuple[int, int, Array, Array, int]]: ...
def quasi_particles(
    z: Array, values: Array, energies: Array, shifts: Array, linearized: bool
) -> list[Array]: ...
def oscillator_strengths(spin: str, energies: Array, x: Array, y: Array, dipoles: Array) -> Array: ...

@final
class Tensor:
    def __new__(cls, m: Array, occupied: int, axis: int, options: _Placement) -> Tensor: ...
    @staticmethod
    def from_blocks(
        blocks: Iterable[Array],
        auxiliary: int,
        coefficients: Array,
        occupied: int,
        like: Array,
        options: _Placement,
    ) -> Tensor: ...
    def rotate(self, rotation: Array) -> None: ...
    def read(self, first: Window, second: Window, out: Array | None) -> Array: ...
    def exchange(self, levels: Window, out: Array | None) -> Array: ...
    @property
    def auxiliary(self) -> int: ...
    @property
    def orbitals(self) -> int: ...
    @property
    def occupied(self) -> int: ...
    @property
    def last(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def helpers(self) -> list[str]: ...
    @property
    def is_resident(self) -> bool: ...

@final
class Bse:
    def __new__(
        cls,
        tensor: Tensor,
        energies: Array,
        window: Window,
        screening_window: Window,
        screening_energies: Array | None,
        screening: Array | None,
        hamiltonian: Array | None,
        route: str,
    ) -> Bse: ...
    @staticmethod
    def factors(spin: str) -> list[_Factors]: ...
    def apply(self, terms: _Factors, x: Array, out: Array | None) -> Array: ...
    def built(self) -> list[bool]: ...
    def diagonal(self, terms: _Factors, out: Array | None) -> Array: ...
    def solve(
        self, spin: str, roots: int, tda: bool, tolerance: float, max_iterations: int
    ) -> tuple[Array, Array, Array, Array, int]: ...
    @property
    def shape(self) -> list[int]: ...

@final
class Prolongator:
    def __new__(
        cls,
        vectors: Array,
        block: Sequence[int] = (4, 4, 4, 4),
        spin_block: int = 2,
        storage: Literal["f64", "f32", "i16"] | None = None,
        *,
        lattice: Sequence[int] | None = None,
        order: Literal["lexicographic", "even_odd"] = "lexicographic",
        layout: Literal["site_major", "float2"] = "site_major",
        coarse_to_fine: Array | None = None,
        factors: Array | None = None,
        passes: int | None = None,
        scale: float | None = None,
        device: str | None = None,
        comm: Any = None,
    ) -> Prolongator: ...
    def rebuild(self, vectors: Array, *, factors: Array | None = None) -> None: ...
    def vectors(self, *, integers: bool = False, out: Array | None = None) -> Array: ...
    def prolong(
        self, coarse: Array, parity: Literal["even", "odd", 0, 1] | None = None, *, out: Array | None = None
    ) -> Array: ...
    def restrict(
        self, fine: Array, parity: Literal["even", "odd", 0, 1] | None = None, *, out: Array | None = None
    ) -> Array: ...
    def self_check(self, vectors: Array, *, factors: Array | None = None) -> SelfCheck: ...
    @property
    def count(self) -> int: ...
    @property
    def scale(self) -> float: ...
    @property
    def storage(self) -> str: ...
    @property
    def fine_shape(self) -> tuple[int, ...]: ...
    @property
    def coarse_shape(self) -> tuple[int, ...]: ...
    @property
    def device(self) -> str: ...
