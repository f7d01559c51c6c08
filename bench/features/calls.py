import json
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

import fermik
from measuring import Contender, Row, Table, compare

TABLE = Table("Single small calls", place=4)

ROOT = Path(__file__).parents[2]


def inverse(machine, order):
    a = machine.normal((order, order), "float64")
    contenders = {
        "fermik": Contender(partial(fermik.inverse, a), read=lambda result: result.inverse),
        "NumPy": Contender(partial(np.linalg.inv, a)),
    }
    return compare(machine, contenders, lambda x: np.allclose(a @ x, np.eye(order)))


def vgl(machine, count):
    orbitals = fermik.Orbitals.read(ROOT / "examples" / "diamond.h5", (3, 3, 3), count)
    r = np.array([0.1, 0.2, 0.3])
    laplacian = np.trace(orbitals.vgh(r).hessian)
    contenders = {"fermik": Contender(partial(orbitals.vgl, r, dtype=np.dtype("float32")))}
    return compare(machine, contenders, lambda result: np.allclose(result.laplacian, laplacian, atol=1e-3))


def rows(machine):
    """The native benchmark names the cases, and each is timed from Python too."""
    if machine.device != "cpu":
        return
    command = ["cargo", "bench", "--quiet", "--package", "fermik", "--bench", "calls"]
    for line in subprocess.check_output(command, cwd=ROOT, text=True).splitlines():
        native = json.loads(line)
        call, size = native["call"], native["size"]
        from_python = {"inverse": inverse, "vgl": vgl}[call](machine, size)
        yield Row(f"{call}, n = {size}", {**from_python, "fermik from Rust": native["seconds"]})
