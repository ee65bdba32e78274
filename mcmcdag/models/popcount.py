"""Counting the rows that two bit sets share, with the widest instructions the CPU has."""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from mcmcdag.intrinsics import WORD, compiled_by, load_words

LANES = 8


def _generate_count(
    rows: int, builder: Any, left: Any, i: Any, right: Any, j: Any, words: Any
) -> Any:
    # Left to itself LLVM unrolls so far that a few thousand rows never reach the vector loop.
    vector = ir.VectorType(WORD, LANES)

    def call(name: str, returns: Any, value: Any) -> Any:
        shape = ir.FunctionType(returns, [vector])
        function = cgutils.get_or_insert_function(builder.module, shape, f"{name}.v{LANES}i64")
        return builder.call(function, [value])

    def load(array: Any, row: Any, offset: Any) -> Any:
        start = builder.mul(row, builder.extract_value(array.shape, 1))
        return load_words(builder, array, builder.add(start, offset), LANES)

    totals = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in range(rows)]
    with cgutils.for_range_slice(builder, WORD(0), words, WORD(LANES)) as (offset, _):
        other = load(right, j, offset)
        for row, total in enumerate(totals):
            shared = builder.and_(load(left, builder.add(i, WORD(row)), offset), other)
            bits = call("llvm.ctpop", vector, shared)
            builder.store(builder.add(builder.load(total), bits), total)
    shifted = [
        builder.shl(builder.load(total), ir.Constant(vector, [32 * row] * LANES))
        for row, total in enumerate(totals)
    ]
    return call("llvm.vector.reduce.add", WORD, functools.reduce(builder.add, shifted))


@compiled_by(functools.partial(_generate_count, 1))
def count_shared(left: np.ndarray, i: int, right: np.ndarray, j: int, words: int) -> int:
    """Count the bits set in both ``left[i, :words]`` and ``right[j, :words]``.

    The arrays are C-ordered uint64, and `words` is a multiple of `LANES`.
    """
    return int(np.bitwise_count(left[i, :words] & right[j, :words]).sum())


@compiled_by(functools.partial(_generate_count, 2))
def count_two(left: np.ndarray, i: int, right: np.ndarray, j: int, words: int) -> int:
    """Do as `count_shared` for rows `i` and ``i + 1``, whose count is put 32 bits higher."""
    return sum(count_shared(left, i + row, right, j, words) << 32 * row for row in range(2))
