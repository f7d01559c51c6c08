"""The batches that `inverse` and `slogdet` are timed on."""

import functools
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import fermik
from measuring import Contender, Row, compare

CPU_ORDERS = [5, 8, 16, 21, 32, 50, 64, 100, 128, 192, 200, 384, 500, 768, 1000, 1024]
CPU_BATCH_BYTES = 2 << 20
GPU_CASES = [
    *[(5, 65536), (8, 65536), (16, 65536), (21, 16384), (32, 16384), (50, 4096), (64, 4096), (100, 1024)],
    *[
        (128, 1024),
        (192, 1024),
        (200, 1024),
        (384, 256),
        (384, 32),
        (500, 128),
        (768, 64),
        (1000, 32),
        (1536, 16),
    ],
]
# Other types than float64 are timed at these orders.
FEW_ORDERS = [16, 64, 384]
WIDE = {"float64": "float64", "complex128": "complex128", "complex64": "complex128", "float32": "float64"}


def cases(device):
    """The type, order and batch size of each case, and whether it is the first of its type and order."""
    for dtype in WIDE:
        on_cpu = [(n, max(1, CPU_BATCH_BYTES // (n * n * np.dtype(dtype).itemsize))) for n in CPU_ORDERS]
        seen = set()
        for n, batch in on_cpu if device == "cpu" else GPU_CASES:
            if dtype == "float64" or (n in FEW_ORDERS and n not in seen):
                yield dtype, n, batch, n not in seen
            seen.add(n)


def compile_case(case):
    dtype, n, batch, _ = case
    cupy = importlib.import_module("cupy")
    a = cupy.broadcast_to(cupy.asarray(np.eye(n, dtype=dtype)), (batch, n, n))
    fermik.slogdet(a)
    fermik.inverse(a)


@functools.cache
def compile_ahead():
    """Fills the kernel cache from several processes, which is quicker than case by case."""
    workers = min(16, len(os.sched_getaffinity(0)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_case, cases("cuda")))


def matrix_rows(machine, name, own, make_check):
    """Times `own(a)` beside the peers' function `name`. `make_check(machine, a, wide)` judges results."""
    on_cpu = machine.device == "cpu"
    if not on_cpu:
        compile_ahead()
    peers = getattr(importlib.import_module("peers.lapack" if on_cpu else "peers.cuda"), name)
    for dtype, n, batch, is_first in cases(machine.device):
        a, wide = machine.normal((batch, n, n), dtype), WIDE[dtype]
        contenders = {"fermik": Contender(functools.partial(own, a)), **peers(a, wide)}
        seconds = compare(machine, contenders, make_check(machine, a, wide), batch if on_cpu else 1)
        yield Row(f"{dtype}, n = {n}, batch {batch}", seconds, (f"{name}, {dtype}", n) if is_first else None)
