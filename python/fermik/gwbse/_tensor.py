"""The three-centre tensor, and what is computed from one of them or from one for each spin."""

from collections.abc import Sequence
from typing import Any

from .. import _native, _ranks
from .._errors import ArgumentError, ArgumentTypeError
from .._ranks import on_comm, on_own_ranks, together
from .._results import Array
from ._arguments import Devices, Window, in_blocks
from ._bse import Bse
from ._self_energy import SelfEnergy

RPA_POINTS = 40
GW_POINTS, GW_TOLERANCE = _native.gw_defaults()


class Tensor:
    """`M[P, p, q]`, symmetric in p and q. Results are of the kind of array that it was made from.

    Args:
        m: Shape (Q, n, n), or (Q, last, n) with fewer rows; it is copied.
        nocc: The number of occupied orbitals.
        device: Where to compute; by default, where `m` is. A list such as ["cpu", "cuda:0", "cuda:1"], or
            "all", divides the tensor. Its first GPU takes the arrays and does the small steps.
        axis: The auxiliary axis of `m`: 1 for VOTCA's layout.
        last: Leave out the pairs whose orbitals both lie from this one on. Quasi-particle levels and the
            BSE window must lie below it; screening may use all orbitals, so `nocc` is enough for that.
        memory: Bytes of the device for the tensor and the work on it; by default 80% of what is free.
            A tensor that needs over three quarters of them streams through the GPU from the host.
        speeds: The relative speed of each listed device, instead of measured ones. All then take part.
        comm: An mpi4py communicator among whose ranks to divide the tensor. Every rank gives the whole
            input, makes every call on the tensor and its operators, and gets the whole result.

    Raises:
        OutOfMemoryError: It does not fit on the host either.
    """

    @on_comm
    def __init__(
        self,
        m: Array,
        nocc: int,
        device: Devices = None,
        *,
        axis: int = 0,
        last: int | None = None,
        memory: float | None = None,
        speeds: Sequence[float] | None = None,
        comm: Any = None,
    ) -> None:
        self._ranks = _ranks.of(comm)
        self._handle = _native.Tensor(m, nocc, axis, (device, speeds, self._ranks, last, memory))

    @classmethod
    @on_comm
    def from_ao(
        cls,
        cderi: Any,
        mo_coeff: Array,
        nocc: int,
        device: Devices = None,
        *,
        auxiliary: int | None = None,
        last: int | None = None,
        memory: float | None = None,
        speeds: Sequence[float] | None = None,
        comm: Any = None,
    ) -> "Tensor":
        """`M[P] = Cᵀ T[P] C`, from packed integrals that are read block by block.

        Args:
            cderi: Shape (Q, N (N + 1) / 2): an array, a memory map, an h5py dataset, or an iterable of
                blocks of rows. Results are of its kind if it is an array, or else of `mo_coeff`'s.
            mo_coeff: C, of shape (N, n).
            auxiliary: Q, which an iterable needs.
            nocc, device, last, memory, speeds, comm: As for `Tensor`.
        """
        blocks, auxiliary = in_blocks(cderi, auxiliary)
        like, tensor = cderi if hasattr(cderi, "__dlpack__") else mo_coeff, cls.__new__(cls)
        tensor._ranks = _ranks.of(comm)
        tensor._handle = _native.Tensor.from_blocks(
            blocks, auxiliary, mo_coeff, nocc, like, (device, speeds, tensor._ranks, last, memory)
        )
        return tensor

    @property
    def shape(self) -> tuple[int, int, int]:
        """The extents (Q, last, n)."""
        return self._handle.auxiliary, self._handle.last, self._handle.orbitals

    @property
    def nocc(self) -> int:
        """The number of occupied orbitals."""
        return self._handle.occupied

    @property
    def device(self) -> str:
        """The device that works on it."""
        return self._handle.device

    @property
    def devices(self) -> list[str]:
        """That device and its helpers. Those that would not make the work quicker are left out."""
        return [self.device, *self._handle.helpers]

    @property
    def resident(self) -> bool:
        """Whether it lies on that device, rather than streaming from the host."""
        return self._handle.is_resident

    @property
    def nbytes(self) -> int:
        """The memory that it takes on this rank. Each pair of orbitals is kept once."""
        return self._handle.nbytes

    @on_own_ranks
    def read(self, first: Window = None, second: Window = None, *, out: Array | None = None) -> Array:
        """A copy of `M[:, first, second]`; by default of all that the tensor holds."""
        return self._handle.read(first, second, out)

    @on_own_ranks
    def rotate(self, r: Array) -> None:
        """`M[P', p, q] = Σ_P M[P, p, q] r[P, P']`, in place. An upper triangular `r` takes half the work.

        Operators that were made before keep the old tensor. Ctrl-C waits for the end.
        """
        self._handle.rotate(r)

    @on_own_ranks
    def exchange(self, levels: Window = None, *, out: Array | None = None) -> Array:
        """The exchange self-energy `Σx[p, q] = -Σ_{P, i} M[P, p, i] M[P, q, i]` among the levels."""
        return self._handle.exchange(levels, out)

    @on_own_ranks
    def dielectric(
        self, energies: Array, frequency: complex, *, window: Window = None, out: Array | None = None
    ) -> Array:
        """The real part of `ε[P, P'] = δ + Σ_ia d_ia M[P, i, a] M[P', i, a]`, of shape (Q, Q).

        At the frequency iω, d = 4 Δ / (Δ² + ω²), where Δ is the energy of a less that of i.

        Args:
            energies: Those of all n orbitals.
            frequency: Such as 0.5j, 0.5 or 0.5 + 0.25j. Off the imaginary axis, poles are broadened by 1e-4.
            window: The orbitals that screen; by default all. A frozen core lies below it.
            out: Where to write the result.
        """
        return dielectric([self], [energies], frequency, window=window, out=out)

    @on_own_ranks
    def rpa_energy(self, energies: Array, *, window: Window = None, points: int = RPA_POINTS) -> float:
        """The RPA correlation energy, `(1 / 2π) ∫ ln det ε(iω) - tr (ε(iω) - 1) dω` over ω > 0.

        The integral takes `points` frequencies. The other arguments are those of `dielectric`.
        """
        return rpa_energy([self], [energies], window=window, points=points)

    @on_own_ranks
    def self_energy(
        self,
        energies: Array,
        levels: Window = None,
        *,
        window: Window = None,
        points: int = GW_POINTS,
        tolerance: float = GW_TOLERANCE,
    ) -> SelfEnergy:
        """The G0W0 correlation self-energy on the imaginary axis.

        It is `Σc_p(z) = -(1/π) ∫ Σ_m W_pm(ω) (z - e_m) / ((z - e_m)² + ω²) dω` over ω > 0, where
        `W_pm(ω) = M[:, p, m]ᵀ (ε(iω)⁻¹ - 1) M[:, p, m]`.

        Args:
            energies: The mean-field energies of all n orbitals.
            levels: The orbitals whose self-energy is wanted; by default the window's, below `last`.
            window: The orbitals that screen, and that the Green's function sums over; by default all.
            points: Those of the integral over frequencies.
            tolerance: The relative accuracy of W between the points at which it is computed.
        """
        return self_energy([self], [energies], levels, window=window, points=points, tolerance=tolerance)[0]

    @on_own_ranks
    def bse(
        self,
        qp_energies: Array,
        spin: str = "singlet",
        *,
        window: Window = None,
        screening_window: Window = None,
        screening_energies: Array | None = None,
        screening: Array | None = None,
        hamiltonian: Array | None = None,
        route: str = "automatic",
    ) -> Bse:
        """The Bethe-Salpeter operator of a closed shell.

        Args:
            qp_energies: The quasi-particle energies of all n orbitals.
            spin: "singlet" or "triplet".
            window: The orbitals of the pairs; by default all below `last`.
            screening_window: The orbitals that screen; by default all.
            screening_energies: The energies in the static dielectric matrix; by default `qp_energies`.
            screening: w (Q,) in `M̄[P] = w[P] M[P]`, instead of the dielectric matrix.
            hamiltonian: The symmetric H (n, n) in Hqp; by default `qp_energies` on the diagonal.
            route: The direct terms are "factorised" at every call, or "explicit" matrices that are built
                once. "automatic" builds each when that saves work and fits in the memory budget.
        """
        # A wrong spin is refused before any work.
        _native.Bse.factors(spin)
        options = window, screening_window, screening_energies, screening, hamiltonian, route
        return Bse(_native.Bse(self._handle, qp_energies, *options), spin, self._ranks)

    def __repr__(self) -> str:
        return f"<fermik.gwbse.Tensor: shape {self.shape}, {self.nocc} occupied, on {self.device}>"


def _ranks_of(tensors: object = (), *_: object, **__: object) -> _native.Ranks:
    given = tensors if isinstance(tensors, Sequence) else [tensors]
    return next((tensor._ranks for tensor in given if isinstance(tensor, Tensor)), _ranks.ALONE)


def _spins(
    tensors: Sequence[Tensor], energies: Array, window: Window
) -> list[tuple[_native.Tensor, Array, Window]]:
    if not isinstance(tensors, Sequence) or not all(isinstance(tensor, Tensor) for tensor in tensors):
        raise ArgumentTypeError(f"tensors is {tensors!r}, but must hold one Tensor for each spin")
    if any(tensor._ranks is not tensors[0]._ranks for tensor in tensors):
        raise ArgumentError("the tensors of the spins have different communicators")
    if not hasattr(energies, "__len__") or len(energies) != len(tensors):
        raise ArgumentError(f"energies must hold one row for each of the {len(tensors)} tensors")
    return [(tensor._handle, own, window) for tensor, own in zip(tensors, energies, strict=True)]


@together(_ranks_of)
def dielectric(
    tensors: Sequence[Tensor],
    energies: Array,
    frequency: complex,
    *,
    window: Window = None,
    out: Array | None = None,
) -> Array:
    """The unrestricted `Tensor.dielectric`, from a tensor and a row of energies for each spin."""
    return _native.dielectric(_spins(tensors, energies, window), frequency, out)


@together(_ranks_of)
def rpa_energy(
    tensors: Sequence[Tensor], energies: Array, *, window: Window = None, points: int = RPA_POINTS
) -> float:
    """The unrestricted `Tensor.rpa_energy`, from a tensor and a row of energies for each spin."""
    return _native.rpa_energy(_spins(tensors, energies, window), points)


@together(_ranks_of)
def self_energy(
    tensors: Sequence[Tensor],
    energies: Array,
    levels: Window = None,
    *,
    window: Window = None,
    points: int = GW_POINTS,
    tolerance: float = GW_TOLERANCE,
) -> list[SelfEnergy]:
    """The unrestricted `Tensor.self_energy` of each spin, from a tensor and a row of energies for each."""
    found = _native.self_energy(_spins(tensors, energies, window), levels, points, tolerance)
    return [SelfEnergy(range(start, stop), *fields) for start, stop, *fields in found]
