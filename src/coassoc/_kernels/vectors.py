"""SIMD vector intrinsics. numba's own loops cannot keep several vectors in registers.

LLVM lowers these to the instructions of any processor. An `index` refers to the flattened array.
"""

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

# The CPU features that numba compiles for, and keys its cache on.
_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
KEY_LANES = 8

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_KEYS = ir.VectorType(ir.IntType(64), KEY_LANES)


class _Floats(types.Type):
    def __init__(self) -> None:
        super().__init__(f"{LANES} floats")


@register_model(_Floats)
class _FloatsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


floats = _Floats()


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> np.ndarray:
    """Allocate an array aligned to a cache line. Loads that span two lines take twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    offset = -buffer.ctypes.data % 64
    return buffer[offset : offset + size].view(dtype).reshape(shape)


def _get_address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """Return a pointer to `array.flat[index]`, where `array` and `index` are the first two arguments."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _build_lane_mask(indices: list[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), indices)


def _splat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _build_lane_mask([0] * vector.count))


@intrinsic
def broadcast(_context: Any, _value: Any) -> Any:
    return floats(types.float32), lambda _c, builder, _s, args: _splat(builder, args[0], _FLOATS)


@intrinsic
def load(_context: Any, array: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_address(context, builder, signature, args, _FLOATS), align=4)

    return floats(array, types.int64), generate


@intrinsic
def store(_context: Any, array: Any, _index: Any, _values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_address(context, builder, signature, args, _FLOATS), align=4)

    return types.void(array, types.int64, floats), generate


def _add_product(builder: Any, sums: Any, first: Any, second: Any) -> Any:
    function_type = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [first, second, sums])


@intrinsic
def add_product(_context: Any, _sums: Any, _first: Any, _second: Any) -> Any:
    return floats(floats, floats, floats), lambda _c, builder, _s, args: _add_product(builder, *args)


@intrinsic
def add_square(_context: Any, _sums: Any, _first: Any, _second: Any) -> Any:
    """sums + (first - second)^2."""

    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        difference = builder.fsub(args[1], args[2])
        return _add_product(builder, args[0], difference, difference)

    return floats(floats, floats, floats), generate


@intrinsic
def lt_mask(_context: Any, _values: Any, _threshold: Any) -> Any:
    """Return a bit mask of the lanes that are less than the threshold."""

    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        is_below = builder.fcmp_ordered("<", args[0], _splat(builder, args[1], _FLOATS))
        return builder.zext(builder.bitcast(is_below, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(floats, types.float32), generate


@intrinsic
def insert_sorted(_context: Any, array: Any, _index: Any, _key: Any, _previous_key: Any) -> Any:
    """Insert a key in the `KEY_LANES` sorted keys that follow `_previous_key`. Return the old last one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _get_address(context, builder, signature, args, _KEYS)
        old = builder.load(address, align=8)
        key = _splat(builder, args[2], _KEYS)
        shift_mask = _build_lane_mask([KEY_LANES, *range(KEY_LANES - 1)])
        prior = builder.shuffle_vector(old, _splat(builder, args[3], _KEYS), shift_mask)
        lower = builder.select(builder.icmp_signed("<", key, old), key, old)
        builder.store(builder.select(builder.icmp_signed("<", lower, prior), prior, lower), address, align=8)
        return builder.extract_element(old, ir.IntType(32)(KEY_LANES - 1))

    return types.int64(array, types.int64, types.int64, types.int64), generate
