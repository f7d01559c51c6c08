"""PyTorch, CuPy and cuBLAS on PyTorch's tensors. Each computes in the type `wide`."""

import ctypes
import functools

import cupy
import torch

from measuring import Contender
from peers.factors import determinants

LETTERS = {torch.float64: "D", torch.complex128: "Z"}
MATINV_LIMIT = 32


@functools.cache
def cublas():
    """The library that PyTorch has loaded, and a handle on the default stream."""
    library, handle = ctypes.CDLL(f"libcublas.so.{torch.version.cuda.split('.')[0]}"), ctypes.c_void_p()
    if library.cublasCreate_v2(ctypes.byref(handle)):
        raise RuntimeError("cuBLAS did not start")
    return library, handle


class Batched:
    """cuBLAS's batched routines, with their arrays made beforehand. They see the transposes."""

    def __init__(self, a, wide):
        self.a, (self.batch, self.n, _) = a, a.shape
        self.work, self.x = (torch.empty_like(a, dtype=wide) for _ in range(2))
        self.pivots = torch.empty((self.batch, self.n), dtype=torch.int32, device=a.device)
        self.info = torch.empty(self.batch, dtype=torch.int32, device=a.device)
        steps = torch.arange(self.batch, device=a.device) * self.x[0].nbytes
        self.work_list, self.x_list = steps + self.work.data_ptr(), steps + self.x.data_ptr()
        # A caller who may overwrite the input needs no copy, unless it is to widen it.
        self.free_copy = self.load if a.dtype == wide else None

    def load(self):
        self.work.copy_(self.a)

    def call(self, routine, *arguments):
        library, handle = cublas()
        function = getattr(library, f"cublas{LETTERS[self.x.dtype]}{routine}Batched")
        arguments = [self.work_list, self.n, *arguments, self.info, self.batch]
        raw = [ctypes.c_void_p(each.data_ptr()) if torch.is_tensor(each) else each for each in arguments]
        if status := function(handle, self.n, *raw):
            raise RuntimeError(f"{function.__name__} returned {status}")

    def getrf(self):
        self.load()
        self.call("getrf", self.pivots)

    def getrf_getri(self):
        self.getrf()
        self.call("getri", self.pivots, self.x_list, self.n)
        return self.x.to(self.a.dtype)

    def matinv(self):
        self.load()
        self.call("matinv", self.x_list, self.n)
        return self.x.to(self.a.dtype)

    def determinants(self, _):
        found = determinants(self.work.diagonal(0, 1, 2).cpu().numpy(), self.pivots.cpu().numpy() - 1)
        return [torch.from_numpy(part).to(self.a.device) for part in found]


def through_pytorch(call):
    """`call` with PyTorch's own choice of library, and with MAGMA if PyTorch has it."""

    def with_magma():
        torch.backends.cuda.preferred_linalg_library("magma")
        result = call()
        torch.backends.cuda.preferred_linalg_library("default")
        return result

    return {"PyTorch": Contender(call)} | ({"MAGMA": Contender(with_magma)} if torch.cuda.has_magma else {})


def inverse(a, wide):
    wide = getattr(torch, wide)
    batched = Batched(a, wide)

    def through_cupy():
        return torch.from_dlpack(cupy.linalg.inv(cupy.from_dlpack(a.to(wide)))).to(a.dtype)

    contenders = through_pytorch(lambda: torch.linalg.inv_ex(a.to(wide)).inverse.to(a.dtype))
    contenders["CuPy"] = Contender(through_cupy)
    contenders["getrf + getri"] = Contender(batched.getrf_getri, excluded=batched.free_copy)
    if batched.n <= MATINV_LIMIT:
        contenders["matinv"] = Contender(batched.matinv, excluded=batched.free_copy)
    return contenders


def slogdet(a, wide):
    wide = getattr(torch, wide)
    batched = Batched(a, wide)

    def through_cupy():
        return cupy.linalg.slogdet(cupy.from_dlpack(a.to(wide)))

    return through_pytorch(lambda: torch.linalg.slogdet(a.to(wide))) | {
        "CuPy": Contender(through_cupy, read=lambda result: map(torch.from_dlpack, result)),
        "getrf alone": Contender(batched.getrf, batched.determinants, batched.free_copy),
    }
