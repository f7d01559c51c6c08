"""One small PySCF calculation, and mean fields of other classes that reuse its orbitals."""

from functools import cache

import numpy as np


def crystal(spin=0, **options):
    from pyscf.pbc import gto

    cell = {
        "a": (1 - np.eye(3)) * 3.37,
        "atom": [("C", [0, 0, 0]), ("C", [1.7, 1.6, 1.75])],
        "basis": {"C": [[0, [0.9, 0.3], [0.35, 0.8]], [1, [1.1, 0.4], [0.4, 0.7]]]},
        "ecp": "ccecp",
    }
    return gto.M(unit="bohr", spin=spin, ke_cutoff=30, verbose=0, **{**cell, **options})


@cache
def restricted():
    """Its k-points are 0, 1/4, 1/2 and 3/4 along the first reciprocal vector."""
    from pyscf.pbc import dft

    cell = crystal()
    return dft.KRKS(cell, cell.make_kpts([4, 1, 1])).run(conv_tol=1e-6)


def filled(count):
    return (np.arange(8) < count).astype(float)


def derived(name, spin=2):
    """A mean field of this class of `pyscf.pbc.scf`, with `spin` unpaired electrons in the supercell."""
    from pyscf.pbc import scf

    source, is_closed = restricted(), name.endswith("RHF")
    cell = crystal(0 if is_closed else spin)
    coefficients = np.array(source.mo_coeff)
    up, down = np.tile(filled(4), (2, 4, 1))
    if not is_closed:
        up[0], down[0] = filled(4 + spin // 2), filled(4 - spin // 2)
    if name.startswith("K"):
        mean_field = getattr(scf, name)(cell, source.kpts)
    else:
        mean_field = getattr(scf, name)(cell)
        coefficients, up, down = np.real(source.mo_coeff[0]), up[0], down[0]
    if name.endswith("UHF"):
        mean_field.mo_coeff = np.array([coefficients, coefficients[..., ::-1]])
        mean_field.mo_occ = np.array([up, down])
    else:
        mean_field.mo_coeff, mean_field.mo_occ = coefficients, up + down
    mean_field.mo_energy = np.zeros_like(mean_field.mo_occ)
    return mean_field
