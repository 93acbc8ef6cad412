"""cuBLASLt's algorithms as contenders, sorted by unit."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_float, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p, sizeof
from typing import Any

from tensorcore_audit.bench.device import Gpu, Run
from tensorcore_audit.bench.problem import Problem
from tensorcore_audit.binaries import toolkit
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal

WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends from Hopper on
_LIBRARIES = ("libcublasLt.so.13", "libcublasLt.so.12")
_ASKED, _RACED = 16, 4  # algorithms: the heuristic's first choice is not always the fastest

# From library_types.h, cublas_api.h and cublasLt.h.
_DATA_TYPES = {"f32": 0, "tf32": 0, "f16": 2, "s8": 3, "s32": 10, "bf16": 14}
_COMPUTE_32F, _COMPUTE_32I, _COMPUTE_TF32 = 68, 72, 77
_DESC_TRANSA, _TRANSPOSED = 3, 1
_LAYOUT_BATCH_COUNT, _LAYOUT_BATCH_STRIDE = 5, 6
_PREF_WORKSPACE, _PREF_IMPL_MASK, _CAP_IMPL_FLAGS = 1, 12, 15
_FMA, _TENSOR_OPS = 0x01, 0xFE
_NOT_SUPPORTED = (7, 15)


class _Heuristic(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspace", c_size_t),
        ("state", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


class CublasLt:
    def __init__(self, library: ctypes.CDLL, gpu: Gpu, workspace: int, stack: ExitStack) -> None:
        self._library, self._gpu, self._workspace = library, gpu, workspace
        self._handle = self._create(stack, "")
        library.cublasLtGetVersion.restype = c_size_t
        self.version = str(library.cublasLtGetVersion())

    def _call(self, name: str, *args: Any, tolerate: tuple[int, ...] = ()) -> None:
        status = getattr(self._library, f"cublasLt{name}")(*args)
        if status and status not in tolerate:
            raise refusal(Code.GPU_FAULT, f"cublasLt{name} failed with status {status}")

    def _create(self, stack: ExitStack, kind: str, *args: Any) -> c_void_p:
        handle = c_void_p()
        self._call(f"{kind}Create", byref(handle), *args)
        stack.callback(getattr(self._library, f"cublasLt{kind}Destroy"), handle)
        return handle

    def _set(self, kind: str, handle: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", handle, attribute, byref(value), c_size_t(sizeof(value)))

    def _layout(self, stack: ExitStack, dtype: str, rows: int, columns: int, batch: int) -> c_void_p:
        layout = self._create(
            stack, "MatrixLayout", _DATA_TYPES[dtype], c_uint64(rows), c_uint64(columns), c_int64(rows)
        )
        self._set("MatrixLayout", layout, _LAYOUT_BATCH_COUNT, c_int32(batch))
        self._set("MatrixLayout", layout, _LAYOUT_BATCH_STRIDE, c_int64(rows * columns))
        return layout

    def _uses_tensor_cores(self, result: _Heuristic) -> bool:
        flags, written = c_uint64(), c_size_t()
        size = c_size_t(sizeof(flags))
        self._call(
            "MatmulAlgoCapGetAttribute", byref(result), _CAP_IMPL_FLAGS, byref(flags), size, byref(written)
        )
        return bool(flags.value & _TENSOR_OPS)

    def algorithms(
        self, stack: ExitStack, problem: Problem, pointers: dict[str, int], *, tensor: bool
    ) -> list[Run]:
        """Valid until `stack` closes. In cuBLAS's column-major terms, C' = B A' with B transposed."""
        dtype, m, n, k, batch = problem
        floating = _COMPUTE_TF32 if tensor and dtype in ("f32", "tf32") else _COMPUTE_32F
        compute, scale_type, scalar = (
            (_COMPUTE_32I, "s32", c_int32) if dtype == "s8" else (floating, "f32", c_float)
        )
        desc = self._create(stack, "MatmulDesc", compute, _DATA_TYPES[scale_type])
        self._set("MatmulDesc", desc, _DESC_TRANSA, c_int32(_TRANSPOSED))
        b, a, c = (
            self._layout(stack, *each, batch) for each in ((dtype, k, n), (dtype, k, m), (problem.out, n, m))
        )
        preference = self._create(stack, "MatmulPreference")
        self._set("MatmulPreference", preference, _PREF_WORKSPACE, c_uint64(WORKSPACE_BYTES))
        self._set(
            "MatmulPreference", preference, _PREF_IMPL_MASK, c_uint64(~(_FMA if tensor else _TENSOR_OPS))
        )
        results, count = (_Heuristic * _ASKED)(), c_int()
        query = (self._handle, desc, b, a, c, c, preference, _ASKED, results, byref(count))
        self._call("MatmulAlgoGetHeuristic", *query, tolerate=_NOT_SUPPORTED)
        b_at, a_at, c_at = (c_void_p(pointers[name]) for name in "bac")
        operands = (
            self._handle,
            desc,
            byref(scalar(1)),
            b_at,
            b,
            a_at,
            a,
            byref(scalar(0)),
            c_at,
            c,
            c_at,
            c,
        )

        def runner(result: _Heuristic) -> Callable[[], None]:
            rest = (byref(result), c_void_p(self._workspace), c_size_t(WORKSPACE_BYTES))
            return lambda: self._call("Matmul", *operands, *rest, c_void_p(self._gpu.stream.handle))

        # The mask is a request; what each algorithm says of itself decides its side.
        usable = [
            each
            for each in results[: count.value]
            if not each.state and self._uses_tensor_cores(each) == tensor
        ]
        return [runner(each) for each in usable[:_RACED]]


def _load() -> ctypes.CDLL | None:
    in_wheels = (str(folder / name) for name in _LIBRARIES for folder in toolkit.library_folders())
    for name in (*_LIBRARIES, *in_wheels):
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None


@contextmanager
def open_cublaslt(gpu: Gpu) -> Iterator[CublasLt | None]:
    """None where the library is not installed."""
    with ExitStack() as stack:
        library = _load()
        yield (
            CublasLt(library, gpu, stack.enter_context(gpu.buffer(WORKSPACE_BYTES)), stack)
            if library
            else None
        )
