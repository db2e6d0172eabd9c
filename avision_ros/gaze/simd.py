"""Numba intrinsics that load and store SIMD vectors, with one float32 lane per trial."""

# ruff: noqa: ARG001  (an intrinsic names every argument, though its signature fixes their types)

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from avision_ros.simd import SimdType, broadcast_scalar, shuffle_vectors

LANE_COUNT = 16

_lane_type = SimdType(LANE_COUNT, "contract")
_FLOAT_VECTOR, _WORD_VECTOR = _lane_type.vector, ir.VectorType(ir.IntType(32), LANE_COUNT)


@intrinsic
def load_row(_: Any, array: Any, row: Any) -> Any:
    """Load `array[row]` from a contiguous float32 array with `LANE_COUNT` columns."""

    def emit_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(
            _get_row_pointer(context, builder, array, args[0], args[1], _FLOAT_VECTOR), align=4
        )

    return _lane_type(array, types.intp), emit_code


@intrinsic
def load_byte(_: Any, array: Any, row: Any, byte: Any) -> Any:
    """Load byte number `byte` (0 is the lowest) of each uint32 in `array[row]`, as floats."""

    def emit_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        words = builder.load(
            _get_row_pointer(context, builder, array, args[0], args[1], _WORD_VECTOR), align=4
        )
        bits = broadcast_scalar(builder, builder.mul(args[2], args[2].type(8)), LANE_COUNT)
        return builder.sitofp(
            builder.and_(builder.lshr(words, bits), _WORD_VECTOR(255)), _FLOAT_VECTOR
        )

    return _lane_type(array, types.intp, types.int32), emit_code


@intrinsic
def store_row(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Store `value`, a vector or a scalar, in `array[row]`."""

    def emit_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector_value = _lane_type.coerce_value(context, builder, value, args[2])
        builder.store(
            vector_value,
            _get_row_pointer(context, builder, array, args[0], args[1], _FLOAT_VECTOR),
            align=4,
        )

    return types.void(array, types.intp, value), emit_code


@intrinsic
def gather_words(_: Any, target: Any, row: Any, source: Any, offsets: Any) -> Any:
    """Set `target[row + i, lane] = source[offsets[lane] + row + i]` for i < 4, in uint32."""

    def emit_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def load_four_words(lane: int) -> Any:
            offset = builder.load(
                _get_row_pointer(context, builder, offsets, args[3], lane, ir.IntType(64))
            )
            index = builder.add(offset, args[1])
            word = _get_row_pointer(context, builder, source, args[2], index, ir.IntType(32))
            pointer_type = ir.VectorType(ir.IntType(32), 4).as_pointer()
            return builder.load(builder.bitcast(word, pointer_type), align=4)

        def concatenate_vectors(first: Any, second: Any) -> Any:
            return shuffle_vectors(builder, first, second, range(2 * first.type.count))

        def interleave_vectors(first: Any, second: Any, pattern: tuple[int, ...]) -> Any:
            return shuffle_vectors(
                builder, first, second, [i + k for i in range(0, LANE_COUNT, 4) for k in pattern]
            )

        # Four parallel 4x4 transposes, which map to native shuffle instructions.
        a, b, c, d = (
            concatenate_vectors(
                concatenate_vectors(load_four_words(k), load_four_words(k + 4)),
                concatenate_vectors(load_four_words(k + 8), load_four_words(k + 12)),
            )
            for k in range(4)
        )
        halves = [
            (interleave_vectors(a, b, p), interleave_vectors(c, d, p))
            for p in ((0, 16, 1, 17), (2, 18, 3, 19))
        ]
        rows = [
            interleave_vectors(*half, p)
            for half in halves
            for p in ((0, 1, 16, 17), (2, 3, 18, 19))
        ]
        for i, words in enumerate(rows):
            index = builder.add(args[1], args[1].type(i))
            builder.store(
                words,
                _get_row_pointer(context, builder, target, args[0], index, _WORD_VECTOR),
                align=4,
            )

    return types.void(target, types.intp, source, offsets), emit_code


@intrinsic
def fill_lanes(_: Any, number: Any) -> Any:
    """Return a vector with `number` in every lane."""
    return _lane_type(number), lambda context, builder, _, args: _lane_type.coerce_value(
        context, builder, number, args[0]
    )


@intrinsic
def has_nonzero_lane(_: Any, value: Any) -> Any:
    """Return whether any lane of `value` is non-zero."""

    def emit_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        mask = builder.bitcast(
            builder.fcmp_ordered("!=", args[0], _FLOAT_VECTOR(0)), ir.IntType(LANE_COUNT)
        )
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(value), emit_code


def _get_row_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, row: Any, element_type: Any
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return cgutils.gep(builder, builder.bitcast(data, element_type.as_pointer()), row)
