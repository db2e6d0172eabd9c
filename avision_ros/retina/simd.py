"""SIMD loads and stores for a row or a tile of pixels.

There are no bounds checks, and `index` is an element offset into a contiguous array. Callers omit
`_typing`.
"""

# An intrinsic receives its arguments by position, in `args`.
# ruff: noqa: ARG001

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from avision_ros.simd import SimdType, shuffle_vectors

WIDTH = 8  # lanes in a row
HEIGHT = 4  # rows in a tile

_FLOAT, _INT, _BYTE = ir.FloatType(), ir.IntType(32), ir.IntType(8)
_FAST_MATH_FLAGS = ("contract", "reassoc", "nsz")
_ROW, _TILE = SimdType(WIDTH, *_FAST_MATH_FLAGS), SimdType(WIDTH * HEIGHT, *_FAST_MATH_FLAGS)


@intrinsic
def create_zero_row(_typing: Any) -> Any:
    return _ROW(), lambda context, *_: context.get_constant_null(_ROW)


@intrinsic
def create_zero_tile(_typing: Any) -> Any:
    return _TILE(), lambda context, *_: context.get_constant_null(_TILE)


@intrinsic
def load_row(_typing: Any, array: Any, index: Any) -> Any:
    """Load eight elements of a uint8 or float32 array as float32."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load_vector(context, builder, signature.args[0], args[0], args[1], WIDTH)

    return _ROW(array, types.intp), emit_code


@intrinsic
def load_tile(_typing: Any, array: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load_vector(context, builder, signature.args[0], args[0], args[1], _TILE.count)

    return _TILE(array, types.intp), emit_code


@intrinsic
def compute_outer_product(_typing: Any, array: Any, column_index: Any, row_index: Any) -> Any:
    """Return the tile whose element (i, j) is `array[column_index + i] * array[row_index + j]`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        column = _load_vector(context, builder, signature.args[0], args[0], args[1], HEIGHT)
        row = _load_vector(context, builder, signature.args[0], args[0], args[2], WIDTH)
        lanes = range(_TILE.count)
        return builder.fmul(
            shuffle_vectors(builder, column, column, (lane // WIDTH for lane in lanes)),
            shuffle_vectors(builder, row, row, (lane % WIDTH for lane in lanes)),
        )

    return _TILE(array, types.intp, types.intp), emit_code


@intrinsic
def sum_weighted_pixels(_typing: Any, first: Any, second: Any, third: Any, weights: Any) -> Any:
    """Return the weighted blue, green and red sums of eight BGR pixels held in three vectors."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = []
        for index, row in enumerate(args[:3]):
            pixel_of_lane = ((index * WIDTH + lane) // 3 for lane in range(WIDTH))
            weighted = builder.fmul(row, shuffle_vectors(builder, args[3], args[3], pixel_of_lane))
            halves += [
                shuffle_vectors(builder, weighted, weighted, range(offset, offset + 4))
                for offset in (0, 4)
            ]
        bgrb, grbg, rbgr = map(builder.fadd, halves[:3], halves[3:])
        sums = builder.fadd(
            builder.fadd(bgrb, shuffle_vectors(builder, bgrb, grbg, (3, 4, 5, 0))),
            builder.fadd(
                shuffle_vectors(builder, grbg, rbgr, (2, 3, 4, 0)),
                shuffle_vectors(builder, rbgr, rbgr, (1, 2, 3, 0)),
            ),
        )
        colours = [builder.extract_element(sums, _INT(colour)) for colour in range(3)]
        return context.make_tuple(builder, signature.return_type, colours)

    return types.UniTuple(types.float32, 3)(first, second, third, weights), emit_code


@intrinsic
def store_pixels(_typing: Any, array: Any, index: Any, stride: Any, colours: Any) -> Any:
    """Round and clip a tile each of blue, green and red into a uint8 BGR image."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = ir.VectorType(_INT, _TILE.count)
        packed = words(0)
        for colour in range(3):
            tile = builder.extract_value(args[3], colour)
            tile = builder.fadd(tile, tile.type(0.5))
            for predicate, limit in ((">", tile.type(0.0)), ("<", tile.type(255.0))):
                tile = builder.select(builder.fcmp_ordered(predicate, tile, limit), tile, limit)
            packed = builder.or_(
                packed, builder.shl(builder.fptosi(tile, words), words(8 * colour))
            )
        octets = builder.bitcast(packed, ir.VectorType(_BYTE, 4 * _TILE.count))
        offset = args[1]
        for row in range(HEIGHT):
            byte_indices = (4 * (row * WIDTH + lane // 3) + lane % 3 for lane in range(3 * WIDTH))
            pixels = shuffle_vectors(builder, octets, octets, byte_indices)
            pointer = _get_element_pointer(
                context, builder, signature.args[0], args[0], offset, pixels.type
            )
            builder.store(pixels, pointer, align=1)
            offset = builder.add(offset, args[2])

    return types.void(array, types.intp, types.intp, colours), emit_code


def _get_element_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, vector: Any
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _load_vector(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int
) -> Any:
    stored_type = ir.VectorType(context.get_data_type(array_type.dtype), count)
    lanes = builder.load(
        _get_element_pointer(context, builder, array_type, array, index, stored_type), align=1
    )
    return (
        lanes
        if array_type.dtype == types.float32
        else builder.uitofp(lanes, ir.VectorType(_FLOAT, count))
    )
