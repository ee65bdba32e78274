"""Calling one kernel from another by its address, so that it is compiled only if it is needed.

Numba compiles all that a kernel might call along with it, and optimises that again for each caller.
It does not promise to keep its calling convention or its fingerprints of types, so pyproject.toml
bounds its version.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import numba
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import is_jitted, lower_builtin, type_callable

# A link holds a kernel's address, and a hash of the types that it was compiled for.
NO_LINK = (0, 0)
_LINKS: dict[tuple[Any, bytes], tuple[int, int]] = {}


def link(kernel: Any, *arguments: Any) -> Any:
    """Compile a kernel that returns an int, for arguments like these. Return its link."""
    if not is_jitted(kernel):
        return kernel
    # Naming the types takes longer than a short segment does.
    key = kernel, compute_fingerprint(arguments)
    if key not in _LINKS:
        taken = tuple(map(numba.typeof, arguments))
        kernel.compile(taken)
        compiled: Any = kernel.overloads[taken]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        _LINKS[key] = address, _hash(taken, compiled.signature.return_type)
    return _LINKS[key]


def call_linked(linked: Any, arguments: tuple[Any, ...]) -> int:
    """Call the kernel behind a link."""
    return linked(*arguments)


def _hash(taken: Sequence[Any], returned: Any) -> int:
    return zlib.crc32(repr([*map(str, taken), str(returned)]).encode())


@type_callable(call_linked)
def _type_call(_context: Any) -> Any:
    return lambda linked, arguments: types.int64


@lower_builtin(call_linked, types.BaseTuple, types.BaseTuple)
def _generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    convention, taken = context.call_conv, signature.args[1].types
    (address, found), arguments = (cgutils.unpack_tuple(builder, value) for value in values)
    expected = found.type(_hash(taken, types.int64))
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", found, expected)):
        message = "A kernel was linked for other types, or not at all."
        convention.return_user_exc(builder, TypeError, (message,))
    shape = convention.get_function_type(types.int64, taken)
    function = builder.inttoptr(address, shape.as_pointer())
    status, result = convention.call_function(builder, function, types.int64, taken, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result
