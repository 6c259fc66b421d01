"""Compiles a kernel and all that it calls as one program.

numba would optimise and assemble each function alone, and again with each caller. Its functions also stay
public, so LLVM must pass every field of every array to them, used or not.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

for _name in "_optimize_final_module", "_finalize_final_module", "codegen":
    if not hasattr(JITCodeLibrary, _name):
        raise ImportError(f"This version of numba has no {_name}. Install the one that nextclick asks for.")


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:  # as numba marks those that it has linked in
                # Not `internal`: the JIT would bind later callers to it by name, after its arguments changed.
                function.linkage = Linkage.private
        super()._optimize_final_module()  # type: ignore[no-untyped-call]


class _InnerLibrary(JITCodeLibrary):
    """Only linked into kernels, and never run alone."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class KernelCompiler(Compiler):
    library: type[JITCodeLibrary] = _KernelLibrary

    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)  # type: ignore[no-untyped-call]


class InnerCompiler(KernelCompiler):
    library = _InnerLibrary
