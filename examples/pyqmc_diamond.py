"""Slater-Jastrow VMC and DMC of diamond with pseudopotentials: PyQMC, with fermik's determinants."""

import argparse

import numpy as np
import pyqmc.api as pyq
from pyscf.pbc import dft, gto

import fermik

LATTICE_CONSTANT = 6.7403  # bohr


def diamond(tile):
    """The supercell, and an LDA mean field on the k-points that it needs."""
    cell = gto.Cell()
    cell.exp_to_discard = 0.2
    cell.build(
        a=(1 - np.eye(3)) * LATTICE_CONSTANT / 2,
        atom=[("C", [0, 0, 0]), ("C", [LATTICE_CONSTANT / 4] * 3)],
        unit="bohr",
        basis="ccecp-ccpvdz",
        ecp="ccecp",
        ke_cutoff=100,
        verbose=0,
    )
    return pyq.get_supercell(cell, np.diag(tile)), dft.KRKS(cell, cell.make_kpts(tile)).run()


def report(name, energies, cells):
    """The first quarter of the blocks is warm-up. The error takes the others as independent."""
    kept = energies.real[len(energies) // 4 :] / cells
    print(f"{name}: {kept.mean():.4f} +- {kept.std(ddof=1) / np.sqrt(len(kept)):.4f} Ha a primitive cell")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tile", type=int, nargs=3, default=[1, 1, 1], help="the supercell")
    parser.add_argument("--walkers", type=int, default=200)
    parser.add_argument("--iterations", type=int, default=5, help="of the Jastrow factor's optimisation")
    parser.add_argument("--blocks", type=int, default=20, help="of VMC and of DMC")
    parser.add_argument("--steps", type=int, default=5, help="in a block")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    np.random.seed(arguments.seed)  # noqa: NPY002 (PyQMC draws from the global generator)
    supercell, mean_field = diamond(arguments.tile)
    print(f"LDA: {mean_field.e_tot:.4f} Ha a primitive cell")
    slater = fermik.pyqmc.Slater(supercell, mean_field, complex=False, device=arguments.device)
    print(slater.orbitals[0])
    jastrow, to_optimise = pyq.generate_jastrow(supercell)
    wave_function = pyq.MultiplyWF(slater, jastrow)

    configs = pyq.initial_guess(supercell, arguments.walkers)
    to_optimise = {f"wf2{name}": chosen for name, chosen in to_optimise.items()}
    # PyQMC's default searches far more reciprocal vectors than have any weight.
    ewald = {"ewald_gmax": 15 * max(arguments.tile)}
    blocks = {"nblocks": arguments.blocks, "nsteps_per_block": arguments.steps}
    pyq.line_minimization(
        wave_function,
        configs,
        pyq.gradient_generator(supercell, wave_function, to_optimise, **ewald),
        max_iterations=arguments.iterations,
        npts=10,
        warmup_options=dict(blocks),
        vmcoptions={**blocks, "nblocks": max(2, arguments.blocks // 4)},
    )
    print()

    energy = {"energy": pyq.EnergyAccumulator(supercell, **ewald)}
    results, configs = pyq.vmc(wave_function, configs, accumulators=energy, **blocks)
    report("VMC", results["energytotal"], supercell.scale)
    results, *_ = pyq.rundmc(wave_function, configs, tstep=0.02, accumulators=energy, vmc_warmup=1, **blocks)
    report("DMC", results["energytotal"], supercell.scale)


if __name__ == "__main__":
    main()
