"""How our numba code is compiled, and the records that it shares with Python."""

import struct
from collections.abc import Callable
from functools import cache, wraps
from hashlib import blake2b
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from nextclick_models.base.linking import InnerCompiler, KernelCompiler

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array
Float: TypeAlias = Any  # numba keeps float32 arithmetic only while every operand is float32
F = TypeVar("F", bound=Callable[..., Any])

# Without `_nrt` nothing here can allocate, and passing arrays costs no reference counting.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "pipeline_class": InnerCompiler, **_OPTIONS}
_CHECKS_BOUNDS = vars(numba.config)["BOUNDSCHECK"]

_PACKAGE = Path(__file__).parents[1]


@cache
def _digest(folder: Path) -> str:
    """Of the sources in a kernel's own folder, and of this package."""
    files = sorted({*_PACKAGE.rglob("*.py"), *folder.glob("*.py")})
    return blake2b(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def kernel(function: F) -> F:
    """Compiles a function that Python calls, and keeps the machine code on disk."""
    # numba watches only the function's own file, and would run stale code after a change to one it calls.
    # It names its cache files by this, so it never opens those of other sources.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent)}"
    return cast(F, numba.njit(cache=True, nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function))


def batch_kernel(function: F) -> F:
    """A kernel that every batch of events calls, always with arguments of the same types.

    It is entered directly, as numba takes 30 µs to find the types of the models' hundred arrays.
    With bounds checks on, numba does find them, and a second set of types is an error.
    """
    dispatcher: Any = kernel(function)
    entry = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry:
            return entry(*arguments)
        result = dispatcher(*arguments)
        [signature] = dispatcher.signatures
        entry = None if _CHECKS_BOUNDS else dispatcher.get_overload(signature)
        return result

    return cast(F, call)


def inner(function: F) -> F:
    """Compiles a function that only kernels call."""
    return cast(F, numba.njit(**_INNER)(function))


def inline(function: F) -> F:
    """As `inner`, for a few lines that cost less than a call."""
    return cast(F, numba.njit(forceinline=True, **_INNER)(function))


def glue(function: F) -> F:
    """For a function that mostly calls others. It is pasted into its caller before that is compiled.

    numba optimises a function's callees again with it, so each level of calls would add to the compile time.
    """
    return cast(F, numba.njit(inline="always", **_INNER)(function))


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def packer(dtype: np.dtype[np.void], first: str | None = None, stop: str | None = None) -> struct.Struct:
    """Packs a record's fields, or those from `first` on and before `stop`, far quicker than numpy sets them.

    >>> packer(record(flag="u1", time="f8", item="u4")).format
    '=0xB7xd0xI4x'
    """
    fields: Any = dtype.fields
    at, end, layout = fields[first][1] if first else 0, fields[stop][1] if stop else dtype.itemsize, "="
    for kind, offset in fields.values():
        if at <= offset < end:
            code = {"l": "q", "L": "Q"}.get(kind.char, kind.char)
            layout, at = f"{layout}{offset - at}x{code}", offset + kind.itemsize
    return struct.Struct(f"{layout}{end - at}x")


def zero(array: Array, where: Any) -> None:
    array[where] = np.zeros((), array.dtype)


def joined(packed: list[bytes], dtype: np.dtype[np.void]) -> Array:
    return np.frombuffer(bytearray().join(packed), dtype)
