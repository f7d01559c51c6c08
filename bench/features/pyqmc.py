import importlib.util
import runpy
import time
from pathlib import Path

import numpy as np

import fermik
from measuring import Row, Table

TABLE = Table("PyQMC, Slater-Jastrow VMC of diamond: one step of one walker, with its energy", place=7)

EXAMPLE = Path(__file__).parents[2] / "examples" / "pyqmc_diamond.py"
WALKERS = 128
# Each supercell, with the steps of a run and the number of runs.
CASES = [(np.diag([1, 1, 1]), 4, 3), (1 - 2 * np.eye(3, dtype=int), 2, 2), (np.diag([2, 2, 2]), 1, 2)]


class Timed:
    """A wave function that adds up the time spent in another one's methods."""

    def __init__(self, inner):
        self.inner, self.parameters, self.dtype, self.seconds = inner, inner.parameters, inner.dtype, 0.0

    def __getattr__(self, name):
        method = getattr(self.inner, name)

        def timed(*arguments, **keywords):
            started = time.perf_counter()
            result = method(*arguments, **keywords)
            self.seconds += time.perf_counter() - started
            return result

        return timed


def contenders(pyq, supercell, mean_field, configs):
    """PyQMC's have their default precision, which is far lower than the table's."""
    ours = fermik.pyqmc.Slater(supercell, mean_field)
    exact = pyq.Slater(supercell, mean_field, eval_gto_precision=1e-20)
    few = configs.mask(np.arange(WALKERS) < 16)
    (phase, logarithm), (exact_phase, exact_logarithm) = ours.recompute(few), exact.recompute(few)
    if not np.median(abs(phase / exact_phase * np.exp(logarithm - exact_logarithm) - 1)) < 0.01:
        raise RuntimeError("fermik gave a wrong result")
    found = {"fermik": ours, "PyQMC": pyq.Slater(supercell, mean_field)}
    if importlib.util.find_spec("numba"):
        found["PyQMC with Numba"] = pyq.Slater(supercell, mean_field, evaluate_orbitals_with="numba")
    for slater in found.values():
        # Numba compiles a function when it is first called.
        slater.recompute(few)
        slater.gradient_value(0, few.electron(0))
        slater.gradient_laplacian(0, few.electron(0))
    return found


def rows(machine):
    if machine.device != "cpu" or not importlib.util.find_spec("pyqmc"):
        return
    import pyqmc.api as pyq
    import threadpoolctl

    _, mean_field = runpy.run_path(str(EXAMPLE))["diamond"]([2, 2, 2])
    # PySCF has brought its own thread pools.
    threadpoolctl.threadpool_limits(1)
    for tile, steps, runs in CASES:
        supercell = pyq.get_supercell(mean_field.cell, tile)
        configs = pyq.initial_guess(supercell, WALKERS)
        slaters = contenders(pyq, supercell, mean_field, configs)
        _, configs = pyq.vmc(slaters["fermik"], configs, nblocks=1)
        jastrow, _ = pyq.generate_jastrow(supercell)
        energy = {"energy": pyq.EnergyAccumulator(supercell, ewald_gmax=30)}
        part, whole = dict.fromkeys(slaters, np.inf), dict.fromkeys(slaters, np.inf)
        for name, slater in list(slaters.items()) * runs:
            timed, start = Timed(slater), configs.copy()
            wave_function, started = pyq.MultiplyWF(timed, jastrow), time.perf_counter()
            pyq.vmc(wave_function, start, nblocks=1, nsteps_per_block=steps, accumulators=energy)
            whole[name] = min(whole[name], (time.perf_counter() - started) / (steps * WALKERS))
            part[name] = min(part[name], timed.seconds / (steps * WALKERS))
        case = (
            f"{sum(supercell.nelec)} electrons, {slaters['fermik'].dtype.__name__.replace('float', 'real')}"
        )
        yield Row(f"{case}: orbitals and determinants", part)
        yield Row(f"{case}: whole run", whole)
