"""What the extension needs from Python once it uses a GPU."""

import contextlib
import ctypes
import functools
import importlib.util
import threading
import time
from pathlib import Path

from . import _native

# Where pip puts NVRTC within the package `nvidia`, by CUDA version, newest first.
COMPILER_FOLDERS = {13: "cu13/lib", 12: "cuda_nvrtc/lib"}
POLL_SECONDS = 0.02


def _load(name: str | Path) -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        return ctypes.CDLL(str(name))
    return None


def _driver_version() -> int:
    """The newest major version of CUDA that the driver runs, or 0 without a driver."""
    version = ctypes.c_int(0)
    if driver := _load("libcuda.so.1"):
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def load_installed_compiler(newest: int) -> Path | None:
    """Loads the NVRTC that pip installed, up to a major version, so that it is then found by name."""
    package = importlib.util.find_spec("nvidia")
    roots = list(package.submodule_search_locations or []) if package else []
    for version, folder in COMPILER_FOLDERS.items():
        for root in roots if version <= newest else []:
            compiler = Path(root, folder, f"libnvrtc.so.{version}")
            # NVRTC opens its second half by name too.
            for builtins in compiler.parent.glob("libnvrtc-builtins.so.*"):
                _load(builtins)
            if _load(compiler):
                return compiler
    return None


@functools.cache
def load_compiler() -> None:
    """Makes pip's NVRTC known to the loader. Without one, the system's serves."""
    load_installed_compiler(_driver_version())


def _poll() -> None:
    time.sleep(POLL_SECONDS)
    while _native.release_finished():
        time.sleep(POLL_SECONDS)


def watch_pending() -> None:
    """Starts a thread that lets go of arrays as the GPU finishes with them, and ends with the last."""
    threading.Thread(target=_poll, name="fermik-release", daemon=True).start()
