"""The graph of SAM 2.1's mask decoder, for a batch of prompts on one image (Ravi et al. 2025)."""

from pathlib import Path

import numpy as np

from avision_ros.detection.networks.builder import GraphBuilder

_TRANSFORMER = "mask_decoder.transformer"
_HEAD_COUNT, _MASK_COUNT = 8, 4
_EPSILON = 1e-5
_IOU_TOKEN, _FIRST_MASK_TOKEN = 1, 2


def build_decoder(graph: GraphBuilder, path: Path) -> None:
    """Write the graph to `path`.

    Its inputs are the encoder's outputs, `positions` (1, cells, 256) and the embedded `prompts`
    (batch, points, 256). Its outputs are the masks' `logits` (batch, 4, cells * 16), in the order
    of `stride4`, and their predicted `iou` (batch, 4).
    """
    image = graph.add_input("stride16", [1, "cells", 256])
    stride8 = graph.add_input("stride8", [1, "cells4", 64])
    stride4 = graph.add_input("stride4", [1, "cells16", 32])
    positions = graph.add_input("positions", [1, "cells", 256])
    names = ("obj_score_token", "iou_token", "mask_tokens")
    prefix = np.concatenate([graph.weights[f"mask_decoder.{name}.weight"] for name in names])
    prompts = graph.prepend_tokens(
        prefix[None], graph.add_input("prompts", ["batch", "points", 256])
    )
    tokens, image = _apply_transformer(graph, prompts, image, positions)

    upscaled = _apply_upscaling(graph, image, "upscale_conv1", stride8)
    upscaled = graph.apply_layer_norm(upscaled, "mask_decoder.upscale_layer_norm")
    upscaled = _apply_upscaling(graph, graph.add_node("Gelu", upscaled), "upscale_conv2", stride4)
    filters = [
        _apply_head(graph, tokens, _FIRST_MASK_TOKEN + index, f"output_hypernetworks_mlps.{index}")
        for index in range(_MASK_COUNT)
    ]
    pixels = graph.add_node("Transpose", graph.add_node("Gelu", upscaled), perm=[0, 2, 1])
    iou = graph.add_node("Sigmoid", _apply_head(graph, tokens, _IOU_TOKEN, "iou_prediction_head"))
    outputs = {
        "logits": graph.add_node("MatMul", graph.add_node("Concat", *filters, axis=1), pixels),
        "iou": graph.reshape(iou, -1, _MASK_COUNT),
    }
    path.write_bytes(graph.serialize(outputs))


def _apply_transformer(
    graph: GraphBuilder, prompts: str, image: str, positions: str
) -> tuple[str, str]:
    """The two-way transformer. `image` is shared by the prompts until its first update."""

    def add_and_normalize(residual: str, update: str, name: str) -> str:
        return graph.apply_layer_norm(graph.add_node("Add", residual, update), name, _EPSILON)

    def attend_to_image(tokens: str, keys: str, name: str, norm: str) -> str:
        query = graph.add_node("Add", tokens, prompts)
        update = _apply_attention(graph, name, query, keys, image, image_inputs="kv")
        return add_and_normalize(tokens, update, norm)

    tokens = prompts
    for index in range(2):
        layer = f"{_TRANSFORMER}.layers.{index}"
        query = graph.add_node("Add", tokens, prompts) if index else tokens
        update = _apply_attention(graph, f"{layer}.self_attn", query, query, tokens)
        update = graph.add_node("Add", tokens, update) if index else update
        tokens = graph.apply_layer_norm(update, f"{layer}.layer_norm1", _EPSILON)
        keys = graph.add_node("Add", image, positions)
        name = f"{layer}.cross_attn_token_to_image"
        tokens = attend_to_image(tokens, keys, name, f"{layer}.layer_norm2")
        hidden = graph.add_node(
            "Relu", graph.apply_linear(tokens, f"{layer}.mlp.proj_in", exact=True)
        )
        update = graph.apply_linear(hidden, f"{layer}.mlp.proj_out", exact=True)
        tokens = add_and_normalize(tokens, update, f"{layer}.layer_norm3")
        query = graph.add_node("Add", tokens, prompts)
        name = f"{layer}.cross_attn_image_to_token"
        update = _apply_attention(graph, name, keys, query, tokens, image_inputs="qo")
        image = add_and_normalize(image, update, f"{layer}.layer_norm4")
    keys, name = (
        graph.add_node("Add", image, positions),
        f"{_TRANSFORMER}.final_attn_token_to_image",
    )
    return attend_to_image(tokens, keys, name, f"{_TRANSFORMER}.layer_norm_final_attn"), image


def _apply_attention(
    graph: GraphBuilder, name: str, query: str, key: str, value: str, image_inputs: str = ""
) -> str:
    """Attention that broadcasts over the batch. Only the `image_inputs` roles are quantized."""
    size = len(graph.weights[f"{name}.q_proj.bias"]) // _HEAD_COUNT

    def project_heads(tensor: str, role: str, order: list[int], scale: float = 1.0) -> str:
        weight, bias = graph.get_affine(f"{name}.{role}_proj")
        tensor = graph.apply_affine(tensor, weight * scale, bias * scale, role not in image_inputs)
        return graph.add_node(
            "Transpose", graph.reshape(tensor, 0, 0, _HEAD_COUNT, size), perm=order
        )

    query, key = (
        project_heads(query, "q", [0, 2, 1, 3], size**-0.5),
        project_heads(key, "k", [0, 2, 3, 1]),
    )
    weights = graph.add_node("Softmax", graph.add_node("MatMul", query, key))
    attended = graph.add_node("MatMul", weights, project_heads(value, "v", [0, 2, 1, 3]))
    attended = graph.reshape(graph.add_node("Transpose", attended, perm=[0, 2, 1, 3]), 0, 0, -1)
    return graph.apply_linear(attended, f"{name}.o_proj", exact="o" not in image_inputs)


def _apply_upscaling(graph: GraphBuilder, image: str, name: str, skip_connection: str) -> str:
    """A 2×2 transposed convolution, as a matrix product that leaves the pixels in Z order."""
    weight, bias = (graph.weights[f"mask_decoder.{name}.{part}"] for part in ("weight", "bias"))
    matrix = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
    upscaled = graph.reshape(graph.apply_affine(image, matrix, np.tile(bias, 4)), 0, -1, len(bias))
    return graph.add_node("Add", upscaled, skip_connection)


def _apply_head(graph: GraphBuilder, tokens: str, index: int, name: str) -> str:
    tensor = graph.slice(tokens, 1, index, index + 1)
    for layer in ("proj_in", "layers.0"):
        tensor = graph.apply_linear(tensor, f"mask_decoder.{name}.{layer}", exact=True)
        tensor = graph.add_node("Relu", tensor)
    return graph.apply_linear(tensor, f"mask_decoder.{name}.proj_out", exact=True)
