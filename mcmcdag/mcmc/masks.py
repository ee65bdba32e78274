"""Testing a stretch of bit masks at once, with vector instructions."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from mcmcdag.jit import INLINE_OPTIONS

STRETCH = 16


def disjoint_masks(masks: np.ndarray, start: int, mask: int) -> int:
    """Mark which of the `STRETCH` int64 `masks` from `start` share no bit with `mask`."""
    return int((masks[start : start + STRETCH] & mask == 0) @ (1 << np.arange(STRETCH)))


@overload(disjoint_masks, jit_options=INLINE_OPTIONS, strict=False)
def _compile_disjoint_masks(*_types: Any) -> Any:
    def type_test(_context: Any, masks: Any, start: Any, mask: Any) -> Any:
        return types.int64(masks, types.int64, types.int64), _generate_test

    test_vector: Any = intrinsic(type_test)
    return lambda masks, start, mask: test_vector(masks, start, mask)


def _generate_test(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    # The plain loop compiles to code that takes over twice as long.
    masks, start, mask = arguments
    vector = ir.VectorType(ir.IntType(64), STRETCH)
    first = builder.gep(
        context.make_array(signature.args[0])(context, builder, masks).data, [start]
    )
    repeated = zeros = ir.Constant(vector, None)
    for lane in range(STRETCH):
        repeated = builder.insert_element(repeated, mask, ir.IntType(32)(lane))
    loaded = builder.load(builder.bitcast(first, vector.as_pointer()), align=8)
    marks = builder.icmp_unsigned("==", builder.and_(loaded, repeated), zeros)
    return builder.zext(builder.bitcast(marks, ir.IntType(STRETCH)), ir.IntType(64))
