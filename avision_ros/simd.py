"""Fixed-width float32 SIMD vectors for Numba kernels.

LLVM does not auto-vectorise loops as short as a receptive field or a small network's layer, so
these types emit its portable vector instructions directly. They support +, -, *, /, >= and `clip`,
with each other or with scalars. Loads and stores are in `retina.simd` and `gaze.simd`.

Numba's cache does not detect changes to these three modules: delete `__pycache__` after one.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, overload_method, register_model

Instruction = Callable[[Any, "SimdType", Any, Any], Any]  # (builder, type, left, right)


class SimdType(types.Type):
    """The Numba type of `count` float32 lanes, with the LLVM fast-math `flags`."""

    def __init__(self, count: int, *flags: str) -> None:
        self.count, self.flags = count, flags
        super().__init__(f"lanes({count}, {'+'.join(flags)})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.count)

    def coerce_value(self, context: Any, builder: Any, value_type: Any, value: Any) -> Any:
        """Convert `value`, of the Numba type `value_type`, to this type; broadcast a scalar."""
        if value_type == self:
            return value
        return broadcast_scalar(
            builder, context.cast(builder, value, value_type, types.float32), self.count
        )


@register_model(SimdType)
class _SimdDataModel(models.PrimitiveModel):
    def __init__(self, manager: Any, simd_type: SimdType) -> None:
        super().__init__(manager, simd_type, simd_type.vector)


def shuffle_vectors(builder: Any, first: Any, second: Any, lane_indices: Iterable[int]) -> Any:
    """Select `lane_indices` from the concatenation of `first` and `second`."""
    indices = list(lane_indices)
    return builder.shuffle_vector(
        first, second, ir.VectorType(ir.IntType(32), len(indices))(indices)
    )


def broadcast_scalar(builder: Any, scalar: Any, lane_count: int) -> Any:
    first = builder.insert_element(
        ir.VectorType(scalar.type, lane_count)(None), scalar, ir.IntType(32)(0)
    )
    return shuffle_vectors(builder, first, first, [0] * lane_count)


def _find_simd_type(*argument_types: Any) -> SimdType | None:
    return next(
        (argument_type for argument_type in argument_types if isinstance(argument_type, SimdType)),
        None,
    )


def _create_binary_intrinsic(instruction: Instruction) -> Any:
    @intrinsic
    def apply_instruction(_typing: Any, left: Any, right: Any) -> Any:
        simd_type: Any = _find_simd_type(left, right)

        def emit_code(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            first = simd_type.coerce_value(context, builder, left, args[0])
            return instruction(
                builder, simd_type, first, simd_type.coerce_value(context, builder, right, args[1])
            )

        return simd_type(left, right), emit_code

    return apply_instruction


def _overload_operators(instruction: Instruction, *operators: Any) -> None:
    apply_instruction = _create_binary_intrinsic(instruction)

    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        return (
            (lambda left, right: apply_instruction(left, right))
            if _find_simd_type(left, right)
            else None
        )

    for function in operators:
        overload(function)(select_implementation)


def _emit_greater_equal(builder: Any, simd_type: SimdType, left: Any, right: Any) -> Any:
    """Emit a comparison that yields 1.0 or 0.0 in each lane."""
    return builder.select(
        builder.fcmp_ordered(">=", left, right), simd_type.vector(1), simd_type.vector(0)
    )


_overload_operators(
    lambda to, lanes, a, b: to.fadd(a, b, flags=lanes.flags), operator.add, operator.iadd
)
_overload_operators(lambda to, lanes, a, b: to.fsub(a, b, flags=lanes.flags), operator.sub)
_overload_operators(
    lambda to, lanes, a, b: to.fmul(a, b, flags=lanes.flags), operator.mul, operator.imul
)
_overload_operators(lambda to, _, a, b: to.fdiv(a, b), operator.truediv)
_overload_operators(_emit_greater_equal, operator.ge)
_compute_minimum = _create_binary_intrinsic(
    lambda to, _, a, b: to.select(to.fcmp_ordered("<", a, b), a, b)
)
_compute_maximum = _create_binary_intrinsic(
    lambda to, _, a, b: to.select(to.fcmp_ordered(">", a, b), a, b)
)


@overload_method(SimdType, "clip")
def _overload_clip(value, low, high):  # type: ignore[no-untyped-def]  # noqa: ARG001
    return lambda value, low, high: _compute_minimum(_compute_maximum(value, low), high)
