"""The graph of DINOv2 ViT-S/14 with registers (Oquab et al. 2024; Darcet et al. 2024)."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from avision_ros.detection.networks.builder import GraphBuilder
from avision_ros.io.onnx_files import open_session
from avision_ros.records import Array

_BLOCK_COUNT, _HEAD_COUNT = 12, 6
_OUTLIER_BLOCKS = (0, 4)  # Their MLPs' hidden activations span too wide a range for 8 bits.


def build_backbone(graph: GraphBuilder, path: Path) -> None:
    """Write the graph to `path`.

    Its inputs are `patches` (batch, count, 14 * 14 * 3), standardised RGB pixels, and `positions`
    (count, 384), their position embeddings. Its outputs are the last layer's `class_tokens`
    (batch, 1, 384), and the normalised patch tokens (batch, count, 384) after 6, 9 and all 12
    blocks: `layer6`, `layer9` and `layer12`.
    """
    graph.weights = _smooth_activations(graph.weights)  # Also in float32: it scales two outputs.
    path.write_bytes(graph.serialize(_add_network(graph)[0]))


def _add_network(graph: GraphBuilder) -> tuple[dict[str, str], dict[str, str]]:
    """Return the network's outputs, and the output of each block's layer norms by layer name."""
    weights, normalized = graph.weights, dict[str, str]()
    projection = weights["patch_embed.proj.weight"].transpose(0, 2, 3, 1)
    projection = projection.reshape(len(projection), -1)
    patches = graph.add_input("patches", ["batch", "count", projection.shape[1]])
    positions = graph.add_input("positions", ["count", len(projection)])
    tokens = graph.apply_affine(patches, projection, weights["patch_embed.proj.bias"], exact=True)
    prefix = np.concatenate([weights["cls_token"], weights["reg_token"]], axis=1)
    tokens = graph.prepend_tokens(prefix, graph.add_node("Add", tokens, positions))

    def add_layer_norm(name: str) -> str:
        normalized[name] = graph.apply_layer_norm(tokens, name)
        return normalized[name]

    def add_residual(tensor: str, layer: str, layer_scale: str, exact: bool = False) -> str:
        (weight, bias), scale = graph.get_affine(layer), weights[f"{layer_scale}.gamma"]
        update = graph.apply_affine(tensor, weight * scale[:, None], bias * scale, exact)
        return graph.add_node("Add", tokens, update)

    for index in range(_BLOCK_COUNT):
        block = f"blocks.{index}"
        qkv = graph.project_qkv(add_layer_norm(f"{block}.norm1"), f"{block}.attn.qkv")
        attended = graph.add_node("MultiHeadAttention", *qkv, num_heads=_HEAD_COUNT)
        tokens = add_residual(attended, f"{block}.attn.proj", f"{block}.ls1")
        hidden = graph.apply_linear(add_layer_norm(f"{block}.norm2"), f"{block}.mlp.fc1")
        hidden = graph.add_node("Gelu", hidden)
        tokens = add_residual(hidden, f"{block}.mlp.fc2", f"{block}.ls2", index in _OUTLIER_BLOCKS)
    tokens = graph.apply_layer_norm(tokens, "norm")
    layers = {6: normalized["blocks.6.norm1"], 9: normalized["blocks.9.norm1"], 12: tokens}
    outputs = {"class_tokens": graph.slice(tokens, 1, 0, 1)}
    outputs |= {f"layer{n}": graph.slice(t, 1, prefix.shape[1]) for n, t in layers.items()}
    return outputs, normalized


def _smooth_activations(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Equivalent weights that quantize better: SmoothQuant (Xiao et al. 2023).

    Each layer norm's output range is measured on generated images, and half of its spread between
    channels is moved into the following linear layer.
    """
    graph, rng = GraphBuilder(weights, quantized=False), np.random.default_rng(0)
    normalized = _add_network(graph)[1]
    noise = [rng.normal(size=(side, side, 3)) for side in (2, 3, 5, 9, 20, 50)]
    images = np.array([cv2.resize(image, (112, 112)) for image in noise], np.float32)
    inputs = {
        "patches": images.reshape(-1, 8, 14, 8, 14, 3).swapaxes(2, 3).reshape(len(images), 64, -1),
        "positions": weights["pos_embed"].reshape(37, 37, -1)[::5, ::5].reshape(64, -1),
    }
    activations = open_session(graph.serialize(normalized)).run(None, inputs)
    smoothed = dict(weights)
    for norm, activation in zip(normalized, activations, strict=True):
        linear = norm.replace("norm1", "attn.qkv").replace("norm2", "mlp.fc1") + ".weight"
        weight_range = np.sqrt(np.square(weights[linear]).mean(axis=0))
        scale = np.sqrt(np.abs(activation).max(axis=(0, 1)) / weight_range)
        smoothed[linear] = weights[linear] * scale
        for key in (f"{norm}.weight", f"{norm}.bias"):
            smoothed[key] = weights[key] / scale
    return smoothed
