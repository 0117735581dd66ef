"""How kernels are compiled and cached, and the machine instructions that numba does not expose."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import njit, types
from numba.core import caching, cgutils
from numba.extending import intrinsic

type Kernel = Callable[..., Any]
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _hash_sources() -> str:
    """Hash everything that the machine code depends on: each file of this package, and numba's version."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([*sources, numba.__version__.encode()])).hexdigest()[:12]


_SOURCE_DIGEST = _hash_sources()


class _CacheImplementation(caching.CompileResultCacheImpl):
    """numba validates a cache by the kernel's own file only, and so misses a change to an inlined helper."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{_SOURCE_DIGEST}"


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImplementation


def is_cache_empty(compiled: Any) -> bool:
    """Whether the kernel can be cached, but has not been compiled from the current sources."""
    cache = compiled._cache
    return (
        isinstance(cache, _Cache) and not Path(cache.cache_path, f"{cache._impl.filename_base}.nbi").exists()
    )


def kernel(*, reassociate: bool = False, allocates: bool = False) -> Callable[[Kernel], Kernel]:
    """Compile a serial function that releases the GIL. `reassociate` lets sums be vectorised.

    Most kernels get their arrays from the caller. They then compile faster, and NumPy puts large arrays
    on huge pages, which numba does not.
    """
    fastmath = {"reassoc", "contract"} if reassociate else False

    def compile_kernel(function: Kernel) -> Kernel:
        compiled = njit(fastmath=fastmath, _nrt=allocates, **_OPTIONS)(function)
        with suppress(RuntimeError):  # no directory is writable: compile in every process
            compiled._cache = _Cache(function)
        return compiled

    return compile_kernel


def helper(*, inline: bool = True) -> Callable[[Kernel], Kernel]:
    """Compile a part of a kernel. It cannot allocate, and Python cannot call it."""
    return njit(forceinline=inline, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)


@intrinsic
def popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def float_from_bits(_context: Any, _bits: Any) -> Any:
    return types.float32(types.int32), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.FloatType())


@intrinsic
def float_to_bits(_context: Any, _value: Any) -> Any:
    return types.int32(types.float32), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(32))


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache line of `array.flat[index]`. An out-of-bounds `index` is safe."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])

    return types.void(array, types.int64), generate
