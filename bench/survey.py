"""Times every operation on inputs that nothing was tuned to, and ranks the rows, worst first."""

import argparse
import importlib
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

FAMILIES = ["inverse", "update", "orbitals", "gwbse", "multigrid"]
SAMPLE_SECONDS, ROUNDS, SLOW_SECONDS = 0.005, 3, 0.1
# Below this, the cost of a call hides the hardware's limit.
SHORTEST_SECONDS = 1e-4
# After a call, the threads of OpenBLAS keep their cores busy for about so long.
SPIN_SECONDS = 0.12


@dataclass
class Timing:
    case: str
    first: float
    seconds: float
    peer: str
    peer_seconds: float
    floor: float

    @property
    def gain(self):
        return self.peer_seconds / self.seconds

    def __str__(self):
        peer = f"{self.gain:.2f} x {self.peer}" if self.peer else ""
        times = f"{1e6 * self.seconds:10.1f} µs (first {1e6 * self.first:9.0f})"
        return f"{times} {self.floor / self.seconds:4.0%} of the limit {peer:18} {self.case}"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1, help="on the CPU, for fermik and for BLAS")
    parser.add_argument("--only", default="", help="a regular expression for the cases")
    parser.add_argument("--worst", type=int, default=10, help="the length of each ranking")
    return parser.parse_args()


def find_cases(device, pattern):
    """Each family lists its cases as a function and its arguments."""
    modules = [importlib.import_module(f"wide.{name}") for name in FAMILIES]
    cases = [case for module in modules for case in module.cases(device == "cuda")]
    named = {" ".join([make.__name__, *map(str, arguments)]): (make, arguments) for make, *arguments in cases}
    return {name: case for name, case in named.items() if re.search(pattern, name)}


def compile_case(case):
    from machines import Gpu

    make, arguments = case
    make(Gpu(), *arguments).ours()


def wall_time(machine, call, repeats):
    machine.wait()
    started = time.perf_counter()
    for _ in range(repeats):
        result = call()
    machine.wait()
    return (time.perf_counter() - started) / repeats, result


def measure(machine, ceilings, name, job, pause=0):
    calls = {"fermik": job.ours, **job.peers}
    first = {contender: wall_time(machine, call, 1) for contender, call in calls.items()}
    job.check(name, {contender: result for contender, (_, result) in first.items()})
    first = {contender: seconds for contender, (seconds, _) in first.items()}
    best = {contender: wall_time(machine, call, 1)[0] for contender, call in calls.items()}
    for contender, call in list(calls.items()) * ROUNDS:
        if best[contender] < SLOW_SECONDS:
            if pause and contender == "fermik":
                time.sleep(pause)
            repeats = max(1, round(SAMPLE_SECONDS / best[contender]))
            best[contender] = min(best[contender], wall_time(machine, call, repeats)[0])
    peer = min(job.peers, key=best.get, default="")
    floor = 1e-9 * max(job.flops / ceilings[0], job.bytes / ceilings[1])
    return Timing(name, first["fermik"], best["fermik"], peer, best.get(peer, float("inf")), floor)


def main():
    arguments = parse_arguments()
    # These would tie OpenBLAS to slower kernels. It reads them when NumPy is imported.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    from machines import Core, Gpu

    cases = find_cases(arguments.device, arguments.only)
    if arguments.device == "cuda":
        with ProcessPoolExecutor(None, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(compile_case, cases.values()))
    machine = Gpu() if arguments.device == "cuda" else Core(arguments.threads)
    ceilings, timings = machine.ceilings(), []
    pause = SPIN_SECONDS if arguments.threads > 1 else 0
    print(machine.hardware(), ceilings)
    for name, (make, given) in cases.items():
        timings.append(measure(machine, list(ceilings.values()), name, make(machine, *given), pause))
        print(timings[-1], flush=True)
    long = [each for each in timings if each.seconds > SHORTEST_SECONDS]
    rankings = {
        "the best peer": sorted(timings, key=lambda each: each.gain),
        "the limit": sorted(long, key=lambda each: each.floor / each.seconds),
    }
    for name, ranked in rankings.items():
        print(f"\nFurthest from {name}:", *ranked[: arguments.worst], sep="\n")


if __name__ == "__main__":
    main()
