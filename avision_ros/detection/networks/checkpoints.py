"""Downloads the pinned weights, and caches what is derived from them for offline use."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from avision_ros.detection.networks.builder import GraphBuilder
from avision_ros.detection.parallel import get_threads_per_pass
from avision_ros.errors import UserError
from avision_ros.io.cache import ensure_cached, get_cache_directory
from avision_ros.io.onnx_files import has_cuda, open_session
from avision_ros.records import Array, Image

_GRAPH_VERSION = 1  # Increment when a graph changes, so that cached files are rebuilt.
_IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
_IMAGENET_STD = np.array([58.395, 57.12, 57.375], np.float32)


@dataclass(frozen=True)
class Checkpoint:
    """One commit of a model repository on huggingface.co."""

    repository: str
    revision: str

    def load_weights(self) -> dict[str, Array]:
        """Read the state dictionary, downloading it unless Hugging Face's cache has it."""
        from huggingface_hub import constants, hf_hub_download
        from safetensors.numpy import load_file

        try:
            path = hf_hub_download(self.repository, "model.safetensors", revision=self.revision)
        except Exception as error:  # The hub's and the HTTP client's errors share no narrower base.
            reason = getattr(error, "strerror", None) or type(error).__name__
            raise UserError(
                f"Cannot download {self.repository} from huggingface.co ({reason}); check the "
                f"connection and disk space, or copy {constants.HF_HUB_CACHE} from another machine."
            ) from None
        return load_file(path)

    def load_tensors(self, name: str, *keys: str) -> list[Array]:
        """Read the weights `keys` through a small cache file called `name`."""

        def write_tensors(path: Path) -> None:
            weights = self.load_weights()
            with path.open("wb") as file:
                np.savez(file, *(weights[key] for key in keys))

        with np.load(ensure_cached(self._get_path(f"{name}.npz"), write_tensors)) as tensors:
            return list(tensors.values())

    def open_graph(self, name: str, build: Callable[[GraphBuilder, Path], None]) -> Any:
        """Open the cached graph `name`, which `build` writes: float32 on CUDA, else 8-bit."""
        quantized = not has_cuda()

        def write_graph(path: Path) -> None:
            build(GraphBuilder(self.load_weights(), quantized), path)

        path = self._get_path(f"{name}-{'int8' if quantized else 'float32'}.onnx")
        ensure_cached(path, write_graph)
        try:
            return open_session(str(path), get_threads_per_pass())
        except Exception:  # ONNX Runtime's errors share no narrower base.
            raise UserError(f"{path} is not a usable ONNX file; delete it.") from None

    def _get_path(self, name: str) -> Path:
        return get_cache_directory() / "detector" / f"{self.revision[:8]}-v{_GRAPH_VERSION}-{name}"


# Both are licensed under Apache-2.0.
DINOV2 = Checkpoint(
    "timm/vit_small_patch14_reg4_dinov2.lvd142m", "c04b5193082a8d5b0c4856c7937384a48136c5de"
)
SAM2 = Checkpoint("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")


def standardize_pixels(images: Image) -> Array:
    """Convert BGR uint8 of any leading shape to the float32 RGB that both networks expect."""
    return (images[..., ::-1] - _IMAGENET_MEAN) / _IMAGENET_STD
