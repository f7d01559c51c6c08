import itertools
from functools import partial

import numpy as np

import fermik
from diamond import QMCPACK
from measuring import Contender, Row, Table, best_times, compare

TABLE = Table("Orbitals from an f32 table: one position of a batch", place=5)

LATTICE = 3.37 * np.array([[1.0, 1, 0], [0, 1, 1], [1, 0, 1]])
GVECTORS = np.array(list(itertools.product([-1, 0, 1], repeat=3)))
SPLINES, LARGE_TABLE = (64, 384, 1536), 1.2e9
# QMCPACK's microseconds by number of splines, in cache and from a large table.
QMCPACK_TIMES = {
    "values": {64: (0.13, 0.95), 384: (0.71, 4.7), 1536: (2.6, 14)},
    "vgl": {64: (0.88, 3.1), 384: (4.9, 13), 1536: (22, 47)},
}


def make_case(machine, splines, is_large, is_real=False):
    """Real orbitals from complex or real splines, positions, and the exact values at the first few."""
    random, bands = np.random.default_rng(0), splines if is_real else splines // 2
    kpoints = np.zeros((bands, 3)) if is_real else random.uniform(0.05, 0.45, (bands, 3))
    coefficients = random.normal(size=(bands, len(GVECTORS), 2)) @ [1, 1j] / len(GVECTORS) ** 0.5
    if is_real:
        coefficients += coefficients[:, ::-1].conj()
    points = round((LARGE_TABLE / (4 * splines)) ** (1 / 3)) - 3 if is_large else 12
    orbitals = fermik.Orbitals.from_plane_waves(
        LATTICE, GVECTORS, coefficients, kpoints, grid=[points] * 3, complex=False, device=machine.device
    )
    count = {"cpu": 1 << 23, "cuda": 1 << 26}[machine.device] // splines
    # Positions within one grid cell read the same 64 rows, which then stay in cache.
    cells = random.uniform(0, 1 if is_large else 1 / points, (count, 3))
    waves = np.exp(2j * np.pi * cells[:4] @ GVECTORS.T) @ coefficients.T
    waves *= np.exp(2j * np.pi * cells[:4] @ kpoints.T)
    return orbitals, machine.put(cells @ LATTICE), waves.real if is_real else waves.view(float)


def is_close(machine, exact, found):
    return np.allclose(machine.get(found[: len(exact)]), exact, atol=2e-3 * abs(exact).max())


def in_batches(evaluate, batches, out):
    """Short batches, whose output stays in cache as a caller's would. Returns the last one's values."""
    for batch in batches:
        evaluate(batch, out=out)
    return out.reshape(len(out), -1, out.shape[-1])[:, 0]


def on_a_core(machine):
    for call, splines, is_large in itertools.product(QMCPACK_TIMES, SPLINES, (False, True)):
        orbitals, r, exact = make_case(machine, splines, is_large, is_real=call == "values")
        length = (1 << 15) // splines
        out = np.empty((length, splines) if call == "values" else (length, 5, splines), "float32")
        batches = r[: len(r) // length * length].reshape(-1, length, 3)[::-1]
        contenders = {"fermik": Contender(partial(in_batches, getattr(orbitals, call), batches, out))}
        seconds = compare(machine, contenders, partial(is_close, machine, exact), len(batches) * length)
        kind, place = (
            "real" if call == "values" else "complex-to-real",
            "1.2 GB table" if is_large else "in cache",
        )
        peer = {QMCPACK: 1e-6 * QMCPACK_TIMES[call][splines][is_large]}
        yield Row(f"{kind} {call}, {splines} splines, {place}", {**seconds, **peer})


def on_a_gpu(machine):
    source = machine.normal((machine.copy_elements,), "float64")
    copy = partial(machine.library.empty_like(source).copy_, source)
    seconds_a_byte = best_times(machine, [copy])[copy] / (2 * source.nbytes)
    for splines in SPLINES:
        orbitals, r, exact = make_case(machine, splines, is_large=True)
        rows = machine.normal((len(r) // 4, splines), "float64")
        calls = {
            "values": (Contender(partial(orbitals.values, r, dtype="float32")), exact),
            "vgl": (Contender(partial(orbitals.vgl, r, dtype="float32"), lambda result: result.value), exact),
            "ratios": (
                Contender(
                    partial(orbitals.ratios, r[: 4 * len(rows)].reshape(-1, 4, 3), rows),
                    lambda result: result[0],
                ),
                exact @ machine.get(rows[0]),
            ),
        }
        for call, (contender, expected) in calls.items():
            seconds = compare(machine, {"fermik": contender}, partial(is_close, machine, expected), len(r))
            limit = {"its 64 rows at copy bandwidth": 64 * 4 * splines * seconds_a_byte}
            yield Row(f"{call}, {splines} splines, 1.2 GB table", {**seconds, **limit})


def rows(machine):
    return on_a_core(machine) if machine.device == "cpu" else on_a_gpu(machine)
