import os
import time
from pathlib import Path

import numpy as np

import fermik
from measuring import Row, Table

TABLE = Table("Sampling diamond: proposed moves a second", place=3, as_rate=True)

WARMUP_SWEEPS, SWEEPS = 30, 10
SMALL = Path(__file__).parents[2] / "examples" / "diamond.h5"


def cases():
    """The file, its options, and by device the number of walkers and QMCPACK's moves a second."""
    yield SMALL, {"tile": (3, 3, 3)}, {"cpu": (16, 424e3), "cuda": (3696, 3.21e6)}
    if data := os.environ.get("FERMIK_TEST_DATA"):
        large = Path(data, "orbitals", "diamond_4x4x6.h5")
        yield large, {"tile": (4, 4, 6), "meshfactor": 2}, {"cpu": (8, 52.5e3), "cuda": (1056, 1.34e6)}


def rows(machine):
    for path, options, by_device in cases():
        count, qmcpack = by_device[machine.device]
        orbitals = fermik.Orbitals.read(path, device=machine.device, **options)
        spins = [fermik.Walkers.random(orbitals, count, seed) for seed in (0, 1)]

        def sweep(steps, spins=spins):
            """The spins take turns, as they would in a product of determinants."""
            return [walkers.sweep(1, seed=seed) for _ in range(steps) for seed, walkers in enumerate(spins)]

        sweep(WARMUP_SWEEPS)
        seconds, energies = [], []
        for _ in range(machine.rounds):
            started, samples = time.perf_counter(), sweep(SWEEPS)
            seconds.append((time.perf_counter() - started) / sum(each.proposed for each in samples))
            energies += [each.kinetic_energy for each in samples]
        means = np.reshape(energies, (-1, 2 * count)).mean(axis=0)
        # The margin of a thousandth allows for the splines' error.
        if (
            not abs(means.mean() - orbitals.kinetic_energy)
            < 5 * means.std() / means.size**0.5 + 1e-3 * means.mean()
        ):
            raise RuntimeError(f"the kinetic energy is {means.mean()}, not {orbitals.kinetic_energy}")
        case = f"{orbitals.count} electrons a spin, {count} walkers"
        yield Row(case, {"fermik": min(seconds), "QMCPACK 4.3.9 (not rerun)": 1 / qmcpack})
