"""Finds the adapter for an array. No library is imported before one of its arrays is seen."""

import functools
import importlib.util
import sys
from typing import Any

import numpy as np

from . import _gpu, _host
from ._errors import ArgumentError, ArgumentTypeError
from ._results import Array

Library = _host.HostLibrary | _gpu.GpuLibrary

# DLPack's device types.
HOST_TYPES = (1, 3)
CUDA_TYPES = (2, 13)


def library_of(array: Array) -> Library:
    """The adapter for an array's library and device. A list goes by its first element."""
    while isinstance(array, list | tuple) and array and array[0] is not array:
        array = array[0]
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        if array.is_cuda and torch.version.cuda:
            return _adapter(_gpu.Torch, array.get_device())
        if array.is_cpu:
            return _adapter(_host.Torch)
        raise ArgumentError(f"a tensor is on {array.device}; move it to the CPU or an NVIDIA GPU")
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return _adapter(_host.HostLibrary)
    return _dlpack_library(array)


@functools.cache
def _adapter(kind: type[Library], *arguments: Any) -> Library:
    return kind(*arguments)


def _belongs_to(array: Array, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def _dlpack_library(array: Array) -> Library:
    if _belongs_to(array, "cupy", "ndarray"):
        return _adapter(_gpu.CuPy, array.device.id)
    try:
        device_type, gpu = array.__dlpack_device__()
    except (AttributeError, BufferError, TypeError) as error:
        raise ArgumentTypeError(f"cannot find the memory of a {type(array).__name__}: {error}") from error
    if device_type not in HOST_TYPES + CUDA_TYPES:
        raise ArgumentError(
            f"an array is on DLPack device {device_type}; move it to the CPU or an NVIDIA GPU"
        )
    on_host = device_type in HOST_TYPES
    if _belongs_to(array, "jax", "Array"):
        return _adapter(_host.Jax, array.device) if on_host else _adapter(_gpu.Jax, gpu, array.device)
    if hasattr(array, "__array_namespace__"):
        namespace = array.__array_namespace__()
        if on_host:
            return _adapter(_host.ArrayApi, namespace)
        return _adapter(_gpu.ArrayApi, gpu, array.device, namespace)
    return _adapter(_host.HostLibrary) if on_host else _stand_in(gpu)


@functools.cache
def _stand_in(gpu: int) -> Library:
    """The library that makes the results for a producer that cannot make arrays."""
    for module, kind in (("cupy", _gpu.CuPy), ("torch", _gpu.Torch)):
        if importlib.util.find_spec(module):
            return _adapter(kind, gpu)
    raise ArgumentTypeError("a GPU array without __array_namespace__ needs CuPy or PyTorch for its results")
