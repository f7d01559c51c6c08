"""The two crystals that sampling is timed on."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fermik

QMCPACK = "QMCPACK 4.3.9 (not rerun)"
WARMUP_SWEEPS = 30


@dataclass
class Case:
    path: Path
    options: dict
    # By device.
    walkers: dict[str, int]
    qmcpack_moves: dict[str, float]

    def read(self, machine):
        return fermik.Orbitals.read(self.path, device=machine.device, **self.options)


def cases():
    small = Path(__file__).parents[1] / "examples" / "diamond.h5"
    yield Case(small, {"tile": (3, 3, 3)}, {"cpu": 16, "cuda": 3696}, {"cpu": 424e3, "cuda": 3.21e6})
    if data := os.environ.get("FERMIK_TEST_DATA"):
        large, options = Path(data, "orbitals", "diamond_4x4x6.h5"), {"tile": (4, 4, 6), "meshfactor": 2}
        yield Case(large, options, {"cpu": 8, "cuda": 1056}, {"cpu": 52.5e3, "cuda": 1.34e6})


def check_energy(means, orbitals):
    """The independent `means` must agree with the exact energy, apart from the splines' own error."""
    mean, exact = np.mean(means), orbitals.kinetic_energy
    if not abs(mean - exact) < 5 * np.std(means) / len(means) ** 0.5 + 1e-3 * exact:
        raise RuntimeError(f"the kinetic energy is {mean}, not {exact}")
