"""A CSR matrix times a batch of vectors on a CUDA device, as a Triton kernel."""

# Triton reads a kernel's annotations as its own types.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

type Csr = tuple[Tensor, Tensor, Tensor]  # Row offsets, column indices and weights.

_LAUNCH = {"tile": 2048, "max_vector_block": 64, "num_warps": 4}


class MultiplyCsr(torch.autograd.Function):
    """`apply(vectors, matrix, transposed)` maps count x columns to count x rows."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, matrix: Csr, transposed: Csr) -> Tensor:
        ctx.matrices = transposed, matrix
        vector_count, row_count = len(vectors), len(matrix[0]) - 1
        dtype = torch.result_type(vectors, matrix[2])
        products = vectors.new_empty((vector_count, row_count), dtype=dtype)
        vector_block = min(triton.next_power_of_2(vector_count), _LAUNCH["max_vector_block"])
        row_block = min(_LAUNCH["tile"] // vector_block, 64)
        grid = triton.cdiv(row_count, row_block), triton.cdiv(vector_count, vector_block)
        arguments = vectors.T.contiguous(), products, *matrix, vector_count, row_count
        with torch.cuda.device_of(vectors):
            _multiply_csr[grid](*arguments, row_block, vector_block, num_warps=_LAUNCH["num_warps"])
        return products

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return MultiplyCsr.apply(gradient, *ctx.matrices), None, None


@triton.jit
def _multiply_csr(
    inputs,
    products,
    offsets,
    columns,
    weights,
    vector_count,
    row_count,
    row_block: tl.constexpr,
    vector_block: tl.constexpr,
):
    """`inputs` is columns x vectors, so that each matrix entry scales one contiguous run."""
    rows = tl.program_id(0) * row_block + tl.arange(0, row_block)[:, None]
    vectors = tl.program_id(1) * vector_block + tl.arange(0, vector_block)[None, :]
    is_row, is_vector = rows < row_count, vectors < vector_count
    start = tl.load(offsets + rows, is_row, 0)
    count = tl.load(offsets + rows + 1, is_row, 0) - start
    total = tl.zeros((row_block, vector_block), tl.float32)
    for entry in range(tl.max(count)):
        is_entry = entry < count
        column = tl.load(columns + start + entry, is_entry, 0).to(tl.int64)
        weight = tl.load(weights + start + entry, is_entry, 0).to(tl.float32)
        total += weight * tl.load(inputs + column * vector_count + vectors, is_entry & is_vector, 0)
    tl.store(products + vectors.to(tl.int64) * row_count + rows, total, is_row & is_vector)
