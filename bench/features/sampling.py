import time

import numpy as np

import fermik
from diamond import QMCPACK, WARMUP_SWEEPS, cases, check_energy
from measuring import Row, Table

TABLE = Table("Sampling diamond: proposed moves a second", place=3, as_rate=True)

SWEEPS, TIMESTEP = 20, 0.3


def in_sweeps(machine, orbitals, count):
    spins = [fermik.Walkers.random(orbitals, count, seed) for seed in (0, 1)]

    def sweep(steps):
        return [walkers.sweep(steps, seed=seed) for seed, walkers in enumerate(spins)]

    sweep(WARMUP_SWEEPS)
    seconds, energies = [], []
    for _ in range(machine.rounds):
        started, samples = time.perf_counter(), sweep(SWEEPS)
        seconds.append((time.perf_counter() - started) / sum(each.proposed for each in samples))
        energies.append(np.hstack([each.kinetic_energy for each in samples]))
    check_energy(np.vstack(energies).mean(axis=0), orbitals)
    return min(seconds)


def drift(gradient):
    return (
        gradient * (2 * TIMESTEP / (1 + (1 + 2 * TIMESTEP * (gradient * gradient).sum(-1)) ** 0.5))[:, None]
    )


def step_by_step(machine, orbitals, count):
    """The same moves, decided by the caller in the device's arrays. All of its work is counted."""
    library, random = machine.library, np.random.default_rng(0)
    walkers = fermik.Walkers.random(orbitals, count, like=machine.put(np.zeros(1)))
    walkers.sweep(WARMUP_SWEEPS)
    seconds, energies = [], []
    for _ in range(machine.rounds + 1):
        diffusions = machine.put(random.normal(0, TIMESTEP**0.5, (orbitals.count, count, 3)))
        uniforms = machine.put(random.random((orbitals.count, count)))
        started, positions = time.perf_counter(), walkers.positions
        thresholds = uniforms * library.exp((diffusions * diffusions).sum(-1) * (-0.5 / TIMESTEP))
        for electron in range(orbitals.count):
            step = drift(walkers.gradient(electron)) + diffusions[electron]
            ratio, gradient = walkers.propose(electron, positions[:, electron] + step)
            back = step + drift(gradient)
            walkers.accept(
                ratio * ratio * library.exp((back * back).sum(-1) * (-0.5 / TIMESTEP)) > thresholds[electron]
            )
        energies.append(machine.get(walkers.kinetic_energy()))
        seconds.append((time.perf_counter() - started) / (count * orbitals.count))
    check_energy(np.mean(energies, axis=0), orbitals)
    return min(seconds)


def rows(machine):
    for case in cases():
        orbitals, count = case.read(machine), case.walkers[machine.device]
        # A caller's own small operations need more walkers to be spread over.
        for how, measure, walkers in [("sweep", in_sweeps, count), ("step by step", step_by_step, 8 * count)]:
            seconds = {
                "fermik": measure(machine, orbitals, walkers),
                QMCPACK: 1 / case.qmcpack_moves[machine.device],
            }
            yield Row(f"{orbitals.count} electrons a spin, {how}, {walkers} walkers", seconds)
