"""The graph of SAM 2.1's tiny image encoder: Hiera and its feature pyramid (Ravi et al. 2025)."""

from pathlib import Path

import cv2
import numpy as np

from avision_ros.detection.networks.builder import GraphBuilder
from avision_ros.records import Array

TRAINING_SIZE = 1024

_BACKBONE = "vision_encoder.backbone"
_BLOCK_COUNTS, _HEAD_COUNTS, _WINDOW_SIZES = (1, 2, 7, 2), (1, 2, 4, 8), (8, 4, 14, 7)
_GLOBAL_ATTENTION_BLOCKS = (5, 7, 9)

type GridShape = tuple[int, int]


def build_encoder(graph: GraphBuilder, path: Path, height: int, width: int) -> None:
    """Write the graph for one input size to `path`.

    `height` and `width` are multiples of 224, so that no attention window needs padding. The input
    `image` is standardised RGB (1, 3, height, width). The outputs have a row for each 16×16 cell:
    `stride16` (1, cells, 256), `stride8` (1, cells * 4, 64) and `stride4` (1, cells * 16, 32).
    The finer two are in Z order within each cell, which is the order that the decoder upscales to.
    """
    weights, shape = graph.weights, (height // 4, width // 4)
    image = graph.add_input("image", [1, 3, height, width])
    stem = [weights[f"{_BACKBONE}.patch_embed.projection.{part}"] for part in ("weight", "bias")]
    tokens = graph.add_node("Conv", image, *stem, strides=[4, 4], pads=[3, 3, 3, 3])
    tokens = graph.add_node("Transpose", tokens, perm=[0, 2, 3, 1])
    tokens = graph.add_node("Add", tokens, _compute_positions(graph, shape))
    stages, block_index = [], 0
    for stage, block_count in enumerate(_BLOCK_COUNTS):
        for index in range(block_count):
            downsamples = stage > 0 and index == 0
            is_global = block_index in _GLOBAL_ATTENTION_BLOCKS
            window = shape if is_global else (_WINDOW_SIZES[stage - downsamples],) * 2
            name = f"{_BACKBONE}.blocks.{block_index}"
            tokens = _apply_block(graph, tokens, name, shape, window, _HEAD_COUNTS[stage])
            shape = (shape[0] // 2, shape[1] // 2) if downsamples else shape
            block_index += 1
        stages.append(tokens)
    _save_pyramid(graph, path, stages, (height // 16, width // 16))


def _compute_positions(graph: GraphBuilder, shape: GridShape) -> Array:
    """The centre of the position embedding at `TRAINING_SIZE`, in whole attention windows."""
    side = TRAINING_SIZE // 4
    planes = graph.weights[f"{_BACKBONE}.pos_embed"][0]
    resized = np.array([cv2.resize(p, (side, side), interpolation=cv2.INTER_CUBIC) for p in planes])
    window = graph.weights[f"{_BACKBONE}.pos_embed_window"][0]
    repeats = side // _WINDOW_SIZES[0]
    positions = (resized + np.tile(window, (1, repeats, repeats))).transpose(1, 2, 0)
    top, left = ((side - length) // 2 // _WINDOW_SIZES[0] * _WINDOW_SIZES[0] for length in shape)
    return positions[top : top + shape[0], left : left + shape[1]]


def _apply_block(
    graph: GraphBuilder, tokens: str, name: str, shape: GridShape, window: GridShape, heads: int
) -> str:
    """One transformer block on (1, rows, columns, channels). A stage's first halves the grid."""
    channels, input_channels = graph.weights[f"{name}.attn.qkv.weight"].shape
    channels //= 3
    rows, columns = shape[0] // window[0], shape[1] // window[1]
    normalized = graph.apply_layer_norm(tokens, f"{name}.layer_norm1")
    windows = graph.reshape(normalized, rows, window[0], columns, window[1], input_channels)
    windows = graph.add_node("Transpose", windows, perm=[0, 2, 1, 3, 4])
    windows = graph.reshape(windows, rows * columns, -1, input_channels)
    query, key, value = graph.project_qkv(windows, f"{name}.attn.qkv")
    if channels != input_channels:
        tokens = _apply_max_pool(
            graph, graph.apply_linear(normalized, f"{name}.proj"), shape[1], channels
        )
        query = graph.reshape(
            _apply_max_pool(graph, query, window[1], channels), rows * columns, -1, channels
        )
        window, shape = (window[0] // 2, window[1] // 2), (shape[0] // 2, shape[1] // 2)
        tokens = graph.reshape(tokens, 1, *shape, channels)
    attended = graph.add_node("MultiHeadAttention", query, key, value, num_heads=heads)
    attended = graph.reshape(attended, rows, columns, *window, channels)
    attended = graph.add_node("Transpose", attended, perm=[0, 2, 1, 3, 4])
    attended = graph.apply_linear(graph.reshape(attended, 1, *shape, channels), f"{name}.attn.proj")
    tokens = graph.add_node("Add", tokens, attended)
    hidden = graph.apply_layer_norm(tokens, f"{name}.layer_norm2")
    hidden = graph.add_node("Gelu", graph.apply_linear(hidden, f"{name}.mlp.proj_in"))
    return graph.add_node("Add", tokens, graph.apply_linear(hidden, f"{name}.mlp.proj_out"))


def _apply_max_pool(graph: GraphBuilder, tokens: str, columns: int, channels: int) -> str:
    """2×2 max pooling of grids with `columns` columns, in channels-last order."""
    for shape in ((-1, 2, columns * channels), (-1, 2, channels)):
        tokens = graph.add_node("ReduceMax", graph.reshape(tokens, *shape), axes=[1], keepdims=0)
    return tokens


def _save_pyramid(graph: GraphBuilder, path: Path, stages: list[str], shape: GridShape) -> None:
    rows, columns = shape

    def project_lateral(stage: int, layer: str) -> str:
        """The neck's and the decoder's 1×1 convolutions, composed into one."""
        weight, bias = graph.get_affine(f"vision_encoder.neck.convs.{3 - stage}")
        outer_weight, outer_bias = graph.get_affine(f"mask_decoder.{layer}")
        composed = outer_weight @ weight, outer_weight @ bias + outer_bias
        return graph.apply_affine(stages[stage], *composed, exact=True)

    coarse = graph.apply_linear(stages[3], "vision_encoder.neck.convs.0", exact=True)
    lateral = graph.apply_linear(stages[2], "vision_encoder.neck.convs.1", exact=True)
    stride16 = graph.add_node(
        "Add",
        graph.reshape(lateral, rows // 2, 2, columns // 2, 2, -1),
        graph.reshape(coarse, rows // 2, 1, columns // 2, 1, -1),
    )
    offset = (
        graph.weights["no_memory_embedding"] + graph.weights["prompt_encoder.no_mask_embed.weight"]
    )
    stride8 = graph.reshape(project_lateral(1, "conv_s1"), rows, 2, columns, 2, -1)
    stride8 = graph.add_node("Transpose", stride8, perm=[0, 2, 1, 3, 4])
    stride4 = graph.reshape(project_lateral(0, "conv_s0"), rows, 2, 2, columns, 2, 2, -1)
    stride4 = graph.add_node("Transpose", stride4, perm=[0, 3, 1, 4, 2, 5, 6])
    outputs = {
        "stride16": graph.add_node("Add", graph.reshape(stride16, 1, rows * columns, -1), offset),
        "stride8": graph.reshape(stride8, 1, rows * columns * 4, -1),
        "stride4": graph.reshape(stride4, 1, rows * columns * 16, -1),
    }
    path.write_bytes(graph.serialize(outputs))
