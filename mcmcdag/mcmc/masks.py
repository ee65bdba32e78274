"""Testing many bit masks at once, with vector instructions."""

from typing import Any

import numpy as np
from llvmlite import ir

from mcmcdag.intrinsics import WORD, compiled_by, load_words

STRETCH, WORDS = 16, 8


def _marks(builder: Any, test: str, vector: Any, value: int) -> Any:
    """Compare each word of a vector with `value`, and gather the outcomes as bits."""
    count = vector.type.count
    outcomes = builder.icmp_signed(test, vector, ir.Constant(vector.type, [value] * count))
    return builder.zext(builder.bitcast(outcomes, ir.IntType(count)), WORD)


def _generate_disjoint(builder: Any, masks: Any, start: Any, mask: Any) -> Any:
    loaded = load_words(builder, masks, start, STRETCH)
    repeated = ir.Constant(loaded.type, None)
    for lane in range(STRETCH):
        repeated = builder.insert_element(repeated, mask, WORD(lane))
    return _marks(builder, "==", builder.and_(loaded, repeated), 0)


@compiled_by(_generate_disjoint)
def disjoint_masks(masks: np.ndarray, start: int, mask: int) -> int:
    """Mark which of the `STRETCH` int64 `masks` from `start` share no bit with `mask`."""
    return int((masks[start : start + STRETCH] & mask == 0) @ (1 << np.arange(STRETCH)))


def _generate_unfilled(builder: Any, table: Any, start: Any, rows: Any) -> Any:
    before = builder.block
    loop, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    left, union = builder.phi(WORD), builder.phi(ir.VectorType(WORD, WORDS))
    first = builder.mul(builder.cttz(left, ir.IntType(1)(1)), builder.extract_value(table.shape, 1))
    larger = builder.or_(union, load_words(builder, table, builder.add(first, start), WORDS))
    fewer = builder.and_(left, builder.sub(left, WORD(1)))
    left.add_incoming(rows, before)
    left.add_incoming(fewer, loop)
    union.add_incoming(ir.Constant(union.type, None), before)
    union.add_incoming(larger, loop)
    builder.cbranch(builder.icmp_signed("!=", fewer, WORD(0)), loop, after)
    builder.position_at_end(after)
    return _marks(builder, "!=", larger, -1)


@compiled_by(_generate_unfilled)
def unfilled_words(table: np.ndarray, start: int, rows: int) -> int:
    """Mark which of the `WORDS` int64 columns from `start` have a bit that is clear in all `rows`.

    `rows` is a bit set, and may not be empty.
    """
    chosen = table[rows >> np.arange(len(table)) & 1 == 1, start : start + WORDS]
    return int((np.bitwise_or.reduce(chosen) != -1) @ (1 << np.arange(WORDS)))
