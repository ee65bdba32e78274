"""Arithmetic on a few numbers at once, each in a lane of a vector register.

In a kernel, a value is a machine vector whose length is fixed when the kernel is compiled, and one
of length 1 costs what a plain number does. In plain Python it is an array. Lanes hold floats, but
for the functions that read them as 64-bit words.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

_PLACE = ir.IntType(32)


def lanes_of(numbers: tuple[float, ...]) -> np.ndarray:
    """Put each of `numbers` in a lane."""
    return np.array(numbers)


def ones(like: np.ndarray) -> np.ndarray:
    """Return 1 in as many lanes as `like` has."""
    return np.ones_like(like)


def repeated(like: np.ndarray, number: Any) -> np.ndarray:
    """Return `number` in as many lanes as `like` has."""
    return np.full_like(like, number)


def load(like: np.ndarray, array: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    """Read along the last axis of a C-ordered `array`, which is as long as `like`."""
    return array[index].reshape(like.shape).copy()


def load_from(like: np.ndarray, array: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    """Read on from the cell at `index`, along a last axis that has room for all lanes of `like`."""
    return array[index[:-1]][index[-1] : index[-1] + len(like)].copy()


def store(value: np.ndarray, array: np.ndarray, index: tuple[int, ...]) -> None:
    """Write what `load` reads."""
    array[index] = value


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply lane by lane."""
    return left * right


def difference(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Subtract lane by lane."""
    return left - right


def log(value: np.ndarray) -> np.ndarray:
    """Return the natural logarithm of each lane."""
    return np.log(value)


def reciprocal_root(value: np.ndarray) -> np.ndarray:
    """Return 1 over the square root of each lane."""
    return 1 / np.sqrt(value)


def total(value: np.ndarray) -> float:
    """Add up the lanes."""
    return float(value.sum())


def shared_bits(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Keep the bits that are set in both, word by word."""
    return left & right


def bits_without(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Keep the bits of `left` that are clear in `right`, word by word."""
    return left & ~right


def add_bit_counts(counts: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Add to each count the number of bits that are set in its word."""
    return counts + np.bitwise_count(words.view(np.uint64))


def packed_totals(low: np.ndarray, high: np.ndarray) -> int:
    """Add up two sets of counts in one pass. The total of `high` is put 32 bits higher."""
    return int((low + (high << 32)).sum())


def filled_lanes(words: np.ndarray) -> int:
    """Return a bit for each of the words that is not 0."""
    return sum(1 << int(lane) for lane in np.flatnonzero(words))


def prefetch(array: np.ndarray, row: int) -> None:
    """Have the CPU fetch the start of a row that will be read soon."""


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


def _compiles(function: Callable[..., Any], returns: Any = None) -> Callable[..., Any]:
    """Register the machine code of `function`, which by default returns its first type."""

    @functools.wraps(function)
    def result_type(*given: Any) -> Any:
        return returns or _Lanes(given[0].dtype, given[0].count)

    type_callable(function)(lambda _context: result_type)
    return lower_builtin(function, types.VarArg(types.Any))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (_, array_type, index_type), (value, array, index) = signature.args, arguments
    given = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    places = [context.cast(builder, place, kind, types.intp) for place, kind in given]
    array = context.make_array(array_type)(context, builder, array)
    offset = places[0]
    for axis, place in enumerate(places[1:], 1):
        offset = builder.add(builder.mul(offset, builder.extract_value(array.shape, axis)), place)
    if len(places) < array_type.ndim:
        offset = builder.mul(offset, offset.type(value.type.count))
    return builder.bitcast(builder.gep(array.data, [offset]), value.type.as_pointer())


def _call(builder: Any, name: str, value: Any, returns: Any = None) -> Any:
    shape = ir.FunctionType(returns or value.type, [value.type])
    name += f".v{value.type.count}{value.type.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), [value])


@_compiles(lanes_of)
def _lanes_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.get_constant_null(signature.return_type)
    for lane, number in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
        value = builder.insert_element(value, number, _PLACE(lane))
    return value


@_compiles(ones)
def _ones(_context: Any, _builder: Any, _signature: Any, arguments: Any) -> Any:
    return ir.Constant(arguments[0].type, [1.0] * arguments[0].type.count)


@_compiles(repeated)
def _repeated(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (lanes, kind), (value, number) = signature.args, arguments
    number = context.cast(builder, number, kind, lanes.dtype)
    for lane in range(lanes.count):
        value = builder.insert_element(value, number, _PLACE(lane))
    return value


@_compiles(load)
@_compiles(load_from)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature, arguments), align=8)


@_compiles(store, types.none)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    builder.store(arguments[0], _address(context, builder, signature, arguments), align=8)
    return context.get_dummy_value()


@_compiles(product)
def _product(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.fmul(*arguments)


@_compiles(difference)
def _difference(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.fsub(*arguments)


@_compiles(log)
def _log(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return _call(builder, "llvm.log", arguments[0])


@_compiles(reciprocal_root)
def _reciprocal_root(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    one = _ones(context, builder, signature, arguments)
    return builder.fdiv(one, _call(builder, "llvm.sqrt", arguments[0]))


@_compiles(shared_bits)
def _shared_bits(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.and_(*arguments)


@_compiles(bits_without)
def _bits_without(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.and_(arguments[0], builder.not_(arguments[1]))


@_compiles(add_bit_counts)
def _add_bit_counts(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.add(arguments[0], _call(builder, "llvm.ctpop", arguments[1]))


@_compiles(packed_totals, types.int64)
def _packed_totals(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    low, high = arguments
    packed = builder.add(low, builder.shl(high, ir.Constant(high.type, [32] * high.type.count)))
    return _call(builder, "llvm.vector.reduce.add", packed, packed.type.element)


@_compiles(filled_lanes, types.int64)
def _filled_lanes(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    (words,) = arguments
    filled = builder.icmp_unsigned("!=", words, ir.Constant(words.type, None))
    return builder.zext(builder.bitcast(filled, ir.IntType(words.type.count)), ir.IntType(64))


@_compiles(prefetch, types.none)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    address = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
    shape = ir.FunctionType(ir.VoidType(), [address.type, _PLACE, _PLACE, _PLACE])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
    # For reading, into every level of the cache, as data.
    builder.call(function, [address, _PLACE(0), _PLACE(3), _PLACE(1)])
    return context.get_dummy_value()


@_compiles(total, types.float64)
def _total(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    (value,) = arguments
    numbers = [builder.extract_element(value, _PLACE(lane)) for lane in range(value.type.count)]
    return functools.reduce(builder.fadd, numbers)
