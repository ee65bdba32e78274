"""Counting the rows that two bit sets share, with the widest instructions the CPU has."""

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


@overload(count_shared, jit_options={"forceinline": True}, strict=False)
def _compile_count_shared(*_types: Any) -> Any:
    count_vectors: Any = intrinsic(_type_count)
    return lambda left, i, right, j, words: count_vectors(left, i, right, j, words)


def _type_count(_context: Any, left: Any, i: Any, right: Any, j: Any, words: Any) -> Any:
    # Left to itself LLVM unrolls so far that a few thousand rows never reach the vector loop.
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        vector = ir.VectorType(word, LANES)

        def call(name: str, returns: Any, value: Any) -> Any:
            shape = ir.FunctionType(returns, [vector])
            function = cgutils.get_or_insert_function(builder.module, shape, f"{name}.v{LANES}i64")
            return builder.call(function, [value])

        def load(which: int, offset: Any) -> Any:
            array = context.make_array(signature.args[which])(context, builder, arguments[which])
            start = builder.mul(arguments[which + 1], builder.extract_value(array.shape, 1))
            address = builder.gep(array.data, [builder.add(start, offset)])
            return builder.load(builder.bitcast(address, vector.as_pointer()), align=8)

        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range_slice(builder, word(0), arguments[4], word(LANES)) as (offset, _):
            bits = call("llvm.ctpop", vector, builder.and_(load(0, offset), load(2, offset)))
            builder.store(builder.add(builder.load(total), bits), total)
        return call("llvm.vector.reduce.add", word, builder.load(total))

    return types.int64(left, types.int64, right, types.int64, types.int64), generate
