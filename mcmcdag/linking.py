"""Calling one kernel from another by its address, so that it is compiled only if it is needed.

Numba compiles all that a kernel might call along with it, and optimises that again for each caller.
It does not promise to keep its calling convention, so pyproject.toml bounds its version.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted, overload

from mcmcdag.jit import INLINE_OPTIONS

# A link holds a kernel's address, and a hash of the types that it was compiled for.
NO_LINK = np.zeros(2, np.int64)


def link(kernel: Any, *arguments: Any) -> Any:
    """Compile a kernel that returns an int, for arguments like these. Return its link."""
    if not is_jitted(kernel):
        return kernel
    taken = tuple(map(numba.typeof, arguments))
    kernel.compile(taken)
    compiled: Any = kernel.overloads[taken]
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return np.array([address, _hash(taken, compiled.signature.return_type)], np.int64)


def call_linked(linked: Any, arguments: tuple[Any, ...]) -> int:
    """Call the kernel behind a link."""
    return linked(*arguments)


def _hash(taken: Sequence[Any], returned: Any) -> int:
    return zlib.crc32(repr([*map(str, taken), str(returned)]).encode())


@overload(call_linked, jit_options=INLINE_OPTIONS, strict=False)
def _compile_call_linked(_linked: Any, given: Any) -> Any:
    def type_call(_context: Any, address: Any, arguments: Any) -> Any:
        return types.int64(address, arguments), _generate_call

    call: Any = intrinsic(type_call)
    expected = _hash(given.types, types.int64)

    def checked_call(linked: np.ndarray, arguments: Any) -> Any:
        if linked[1] != expected:
            raise TypeError("A kernel was linked for other types, or not at all.")
        return call(linked[0], arguments)

    return checked_call


def _generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    convention, taken = context.call_conv, signature.args[1].types
    shape = convention.get_function_type(types.int64, taken)
    function = builder.inttoptr(values[0], shape.as_pointer())
    arguments = cgutils.unpack_tuple(builder, values[1])
    status, result = convention.call_function(builder, function, types.int64, taken, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result
