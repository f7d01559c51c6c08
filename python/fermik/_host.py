"""Adapters for arrays on the host. The extension sees them all as NumPy arrays."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentTypeError
from ._results import Array
from ._rules import converting, plain_tensor, refuse_to_write_jax


class HostLibrary:
    """Anything that NumPy can read. The results are NumPy's."""

    gpu = None

    def to_numpy(self, array: Array, write: bool) -> NDArray[Any]:
        """The array's own memory if it can be had, and for `write` nothing else."""
        with converting(array):
            if isinstance(array, list | tuple) and not write:
                return np.array([self._element(item) for item in array])
            return self._view(array, write)

    def _element(self, item: Any) -> Any:
        is_array = hasattr(item, "__dlpack__")
        return self._view(item, False) if is_array else item

    def _view(self, array: Array, write: bool) -> NDArray[Any]:
        if "numpy.ma" in sys.modules and isinstance(array, np.ma.MaskedArray):
            raise ArgumentTypeError("the mask of a masked array would be ignored; pass array.filled(...)")
        if isinstance(array, np.ndarray):
            return np.asarray(array)
        if hasattr(array, "__dlpack__"):
            return np.from_dlpack(array)
        if write:
            raise ArgumentTypeError(f"cannot write into a {type(array).__name__}; pass an array")
        return np.asarray(array)

    def finish(self, array: NDArray[Any]) -> Array:
        """A new array as the caller's kind."""
        return array[()] if array.ndim == 0 else array

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        return array.reshape(shape)


class Torch(HostLibrary):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def _view(self, array: Array, write: bool) -> NDArray[Any]:
        is_tensor = isinstance(array, self.torch.Tensor)
        return super()._view(plain_tensor(array, write).numpy() if is_tensor else array, write)

    def finish(self, array: NDArray[Any]) -> Array:
        return self.torch.from_numpy(array)


class Jax(HostLibrary):
    def __init__(self, device: Any) -> None:
        self.device = device

    def _view(self, array: Array, write: bool) -> NDArray[Any]:
        return refuse_to_write_jax() if write else np.asarray(array)

    def finish(self, array: NDArray[Any]) -> Array:
        return sys.modules["jax"].device_put(array, self.device)


class ArrayApi(HostLibrary):
    """A library with the array API's `from_dlpack`."""

    def __init__(self, namespace: Any) -> None:
        self.namespace = namespace

    def finish(self, array: NDArray[Any]) -> Array:
        return self.namespace.from_dlpack(array)

    def reshape(self, array: Array, shape: tuple[int, ...]) -> Array:
        return self.namespace.reshape(array, shape)
