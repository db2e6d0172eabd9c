"""Receptive-field sampling on a CUDA device: Triton kernels that store no image patch.

A program takes one fixation and a block of nodes. Its lanes run along the rows of each field, so
that loads coalesce. Weights are evaluated, which saves a load from the table of `GaussianKernels`.
"""

# Triton reads a kernel's annotations as its own types.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from avision_ros.retina.gaussians import PHASE_COUNT

_PHASES = tl.constexpr(PHASE_COUNT)
_LAUNCH = {"node_block": 16, "tap_block": 16, "num_warps": 4}


class SampleFields(torch.autograd.Function):
    """`apply(images, fixations, plan, sigmas)` gives float32 batch x count x channels x nodes.

    `images` is batch x channels x height x width, of any strides and real dtype. `fixations` is
    float32, batch x count x 2. `plan` is int32, nodes x (anchor x, anchor y, width, output index),
    and `sigmas` has the same order.
    """

    @staticmethod
    def forward(ctx: Any, images: Tensor, fixations: Tensor, plan: Tensor, sigmas: Tensor) -> Any:
        shifts = (fixations * PHASE_COUNT).round().int().contiguous()
        vectors = fixations.new_empty((*fixations.shape[:2], images.shape[1], len(plan)))
        channel_block = 1 if images.shape[1] % 3 else 3
        inputs = images, shifts, plan, sigmas
        _launch_kernel(_sample_fields, inputs, vectors, channel_block, channel_block)
        ctx.save_for_backward(*inputs)
        return vectors

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        inputs = ctx.saved_tensors
        gradients = [
            gradient.new_zeros(tensor.shape) if is_needed else None
            for tensor, is_needed in zip(inputs[:2], ctx.needs_input_grad[:2], strict=True)
        ]
        _launch_kernel(_accumulate_gradients, inputs, gradient.contiguous(), 1, *gradients)
        return *gradients, None, None


def _launch_kernel(
    kernel: Any, inputs: tuple[Tensor, ...], vectors: Tensor, channel_block: int, *arguments: Any
) -> None:
    images, node_count = inputs[0], vectors.shape[3]
    plane_count = vectors.numel() // node_count
    grid = (triton.cdiv(node_count, _LAUNCH["node_block"]) * plane_count // channel_block,)
    sizes = *vectors.shape[1:], *images.shape[2:]
    with torch.cuda.device_of(images):
        kernel[grid](*inputs, vectors, *sizes, *images.stride(), *arguments, **_LAUNCH)


@triton.jit
def _load_fields(plan, sigmas, node_count, node_block: tl.constexpr):
    """This program's rows of `plan`, as a column, with their widths and -1 / (2 ln 2 σ²).

    Rows past `node_count` repeat the last; `is_node` is false for them.
    """
    block = tl.program_id(0) % tl.cdiv(node_count, node_block)
    indices = block * node_block + tl.arange(0, node_block)[:, None]
    nodes = tl.minimum(indices, node_count - 1)
    sigma = tl.load(sigmas + nodes).to(tl.float32)
    fields, is_node = plan + 4 * nodes, indices < node_count
    return fields, is_node, tl.load(fields + 2), -0.72134752 / (sigma * sigma)


@triton.jit
def _clip_field(anchors, shift, width, size):
    """Along one axis: the first pixel read, the pixel count, and that pixel's offset from the mean.

    The border rule is that of `receptive_fields._sample_border_field`.
    """
    position = tl.load(anchors) + tl.load(shift)
    phase = position & (_PHASES - 1)
    first = (position - phase) // _PHASES
    is_near = (first >= -width) & (first <= size)
    first = tl.minimum(tl.maximum(first, 1 - width), size - 1)
    start = tl.maximum(first, 0)
    count = tl.where(is_near, tl.minimum(first + width, size) - start, 0)
    return start, count, start - first - (width * 0.5 - 1 + phase * (1.0 / _PHASES))


@triton.jit
def _sum_profile(offset, count, falloff, max_count):
    """The reciprocal of a clipped Gaussian's sum, and its mean offset."""
    total = tl.zeros_like(offset)
    moment = tl.zeros_like(offset)
    for tap in range(max_count):
        distance = offset + tap
        weight = tl.where(tap < count, tl.exp2(falloff * distance * distance), 0.0)
        total += weight
        moment += weight * distance
    gain = 1 / tl.where(count > 0, total, 1.0)
    return gain, moment * gain


@triton.jit
def _sample_fields(
    images, shifts, plan, sigmas, vectors,
    fixation_count, channel_count, node_count, height, width,
    batch_stride, channel_stride, row_stride, column_stride,
    channel_block: tl.constexpr, node_block: tl.constexpr, tap_block: tl.constexpr,
):  # fmt: skip
    """Write `vectors`, for `channel_block` (1 or 3) channels a program."""
    plane = tl.program_id(0) // tl.cdiv(node_count, node_block) * channel_block
    fixation, channel = plane // channel_count, (plane % channel_count).to(tl.int64)
    images += (fixation // fixation_count).to(tl.int64) * batch_stride + channel * channel_stride
    fields, is_node, field_width, falloff = _load_fields(plan, sigmas, node_count, node_block)
    left, column_count, x_offset = _clip_field(fields, shifts + 2 * fixation, field_width, width)
    top, row_count, y_offset = _clip_field(
        fields + 1, shifts + 2 * fixation + 1, field_width, height
    )
    max_width = tl.max(field_width)

    total = tl.zeros((node_block, tap_block), tl.float32)
    first, second, third = total, total, total
    for first_tap in range(0, max_width, tap_block):
        taps = first_tap + tl.arange(0, tap_block)[None, :]
        x_exponent = falloff * (x_offset + taps) * (x_offset + taps)
        pixels = images + top.to(tl.int64) * row_stride + (left + taps) * column_stride
        lane_rows = tl.where(taps < column_count, row_count, 0)
        dy = y_offset
        for row in range(max_width):
            is_read = row < lane_rows
            weight = tl.where(is_read, tl.exp2(x_exponent + falloff * dy * dy), 0.0)
            total += weight
            first += weight * tl.load(pixels, is_read, 0)
            if channel_block == 3:
                second += weight * tl.load(pixels + channel_stride, is_read, 0)
                third += weight * tl.load(pixels + channel_stride + channel_stride, is_read, 0)
            pixels += row_stride
            dy += 1

    gain = 1 / tl.maximum(tl.sum(total, 1, keep_dims=True), 1e-30)
    outputs = vectors + plane.to(tl.int64) * node_count + tl.load(fields + 3)
    tl.store(outputs, gain * tl.sum(first, 1, keep_dims=True), is_node)
    if channel_block == 3:
        tl.store(outputs + node_count, gain * tl.sum(second, 1, keep_dims=True), is_node)
        tl.store(outputs + 2 * node_count, gain * tl.sum(third, 1, keep_dims=True), is_node)


@triton.jit
def _accumulate_gradients(
    images, shifts, plan, sigmas, vector_gradient,
    fixation_count, channel_count, node_count, height, width,
    batch_stride, channel_stride, row_stride, column_stride,
    image_gradient, fixation_gradient, node_block: tl.constexpr, tap_block: tl.constexpr,
):  # fmt: skip
    """Add to the contiguous `image_gradient` and `fixation_gradient`; either may be None."""
    plane = tl.program_id(0) // tl.cdiv(node_count, node_block)
    fixation, channel = plane // channel_count, (plane % channel_count).to(tl.int64)
    batch = (fixation // fixation_count).to(tl.int64)
    images += batch * batch_stride + channel * channel_stride
    fields, is_node, field_width, falloff = _load_fields(plan, sigmas, node_count, node_block)
    left, column_count, x_offset = _clip_field(fields, shifts + 2 * fixation, field_width, width)
    top, row_count, y_offset = _clip_field(
        fields + 1, shifts + 2 * fixation + 1, field_width, height
    )
    max_width = tl.max(field_width)
    x_gain, x_mean = _sum_profile(x_offset, column_count, falloff, max_width)
    y_gain, y_mean = _sum_profile(y_offset, row_count, falloff, max_width)
    sources = vector_gradient + plane.to(tl.int64) * node_count + tl.load(fields + 3)
    scale = tl.load(sources) * x_gain * y_gain

    x_slope = tl.zeros((node_block, tap_block), tl.float32)
    y_slope = tl.zeros((node_block, tap_block), tl.float32)
    for first_tap in range(0, max_width, tap_block):
        taps = first_tap + tl.arange(0, tap_block)[None, :]
        x, dx = left + taps, x_offset + taps
        for row in range(max_width):
            is_read = is_node & (taps < column_count) & (row < row_count)
            y, dy = (top + row).to(tl.int64), y_offset + row
            weight = scale * tl.exp2(falloff * (dx * dx + dy * dy))
            if image_gradient is not None:
                index = ((batch * channel_count + channel) * height + y) * width + x
                tl.atomic_add(image_gradient + index, weight, is_read, "relaxed")
            if fixation_gradient is not None:
                pixel = tl.load(images + y * row_stride + x * column_stride, is_read, 0)
                x_slope += weight * pixel * (dx - x_mean)
                y_slope += weight * pixel * (dy - y_mean)

    if fixation_gradient is not None:
        precision = falloff * -1.38629436  # 1 / σ².
        targets = fixation_gradient + 2 * fixation
        tl.atomic_add(targets, tl.sum(x_slope * precision), sem="relaxed")
        tl.atomic_add(targets + 1, tl.sum(y_slope * precision), sem="relaxed")
