"""Giving a plain function its machine code by hand, where numba would not vectorise it."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from mcmcdag.jit import INLINE_OPTIONS

WORD = ir.IntType(64)


def compiled_by(generate: Callable[..., Any]) -> Callable[[Any], Any]:
    """Have kernels run what `generate` builds, in place of a function of arrays and whole numbers.

    `generate` takes an LLVM builder and the function's arguments, and returns a `WORD`.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        arguments = [
            value if kind == types.int64 else context.make_array(kind)(context, builder, value)
            for kind, value in pairs
        ]
        return generate(builder, *arguments)

    def implement(*given: Any) -> Any:
        taken = [kind if isinstance(kind, types.Array) else types.int64 for kind in given]
        signature = types.int64(types.BaseTuple.from_types(taken))
        call: Any = intrinsic(lambda _context, arguments: (signature, lower))
        return lambda *arguments: call(arguments)

    def register(function: Any) -> Any:
        overload(function, jit_options=INLINE_OPTIONS, strict=False)(implement)
        return function

    return register


def load_words(builder: Any, array: Any, start: Any, count: int) -> Any:
    """Load a vector of `count` words, from the flat position `start` of a C-ordered array."""
    pointer = ir.VectorType(WORD, count).as_pointer()
    return builder.load(builder.bitcast(builder.gep(array.data, [start]), pointer), align=8)
