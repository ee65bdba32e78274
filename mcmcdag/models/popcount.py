"""Counting the rows that two bit sets share, with the widest instructions the CPU has."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

LANES = 8


def count_shared(left: np.ndarray, i: int, right: np.ndarray, j: int, words: int) -> int:
    """Count the bits set in both ``left[i, :words]`` and ``right[j, :words]``.

    The arrays are C-ordered uint64, and `words` is a multiple of `LANES`.
    """
    return int(np.bitwise_count(left[i, :words] & right[j, :words]).sum())


def count_two(left: np.ndarray, i: int, right: np.ndarray, j: int, words: int) -> int:
    """Do as `count_shared` for rows `i` and ``i + 1``, whose count is put 32 bits higher."""
    return sum(count_shared(left, i + row, right, j, words) << 32 * row for row in range(2))


@overload(count_shared, jit_options={"forceinline": True}, strict=False)
def _compile_count_shared(*_types: Any) -> Any:
    return _compiled_count(1)


@overload(count_two, jit_options={"forceinline": True}, strict=False)
def _compile_count_two(*_types: Any) -> Any:
    return _compiled_count(2)


def _compiled_count(rows: int) -> Any:
    def type_count(_context: Any, left: Any, i: Any, right: Any, j: Any, words: Any) -> Any:
        signature = types.int64(left, types.int64, right, types.int64, types.int64)
        return signature, functools.partial(_generate_count, rows)

    count_vectors: Any = intrinsic(type_count)
    return lambda left, i, right, j, words: count_vectors(left, i, right, j, words)


def _generate_count(rows: int, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # Left to itself LLVM unrolls so far that a few thousand rows never reach the vector loop.
    word = ir.IntType(64)
    vector = ir.VectorType(word, LANES)

    def call(name: str, returns: Any, value: Any) -> Any:
        shape = ir.FunctionType(returns, [vector])
        function = cgutils.get_or_insert_function(builder.module, shape, f"{name}.v{LANES}i64")
        return builder.call(function, [value])

    def load(which: int, row: int, offset: Any) -> Any:
        array = context.make_array(signature.args[which])(context, builder, arguments[which])
        place = builder.add(arguments[which + 1], word(row))
        start = builder.mul(place, builder.extract_value(array.shape, 1))
        address = builder.gep(array.data, [builder.add(start, offset)])
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=8)

    totals = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in range(rows)]
    with cgutils.for_range_slice(builder, word(0), arguments[4], word(LANES)) as (offset, _):
        right = load(2, 0, offset)
        for row, total in enumerate(totals):
            bits = call("llvm.ctpop", vector, builder.and_(load(0, row, offset), right))
            builder.store(builder.add(builder.load(total), bits), total)
    shifted = [
        builder.shl(builder.load(total), ir.Constant(vector, [32 * row] * LANES))
        for row, total in enumerate(totals)
    ]
    return call("llvm.vector.reduce.add", word, functools.reduce(builder.add, shifted))
