"""Locates an encoder's ONNX graph, downloading or exporting it into the cache on first use."""

import hashlib
import shutil
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from avision_ros.errors import UserError
from avision_ros.io.cache import ensure_cached, get_cache_directory
from avision_ros.recognition.settings import DEFAULT_ENCODER, FeatureSettings
from avision_ros.settings import format_unknown_name

CAFFENET_URL = "https://huggingface.co/onnxmodelzoo/caffenet-12/resolve/main/caffenet-12.onnx"
_PAPER_LAYERS = ("conv5", "fc6", "fc7")
_DEFAULT_LAYERS = "blocks.2+blocks.4+blocks.5"
_EXPORT_VERSION = 1  # Increment when an export changes, such as with the default's revision.


class Network:
    """The network that `settings` selects. `identity` is a machine-independent hash of it."""

    def __init__(self, settings: FeatureSettings) -> None:
        self._is_file = settings.encoder.lower().endswith(".onnx")
        self.is_torch_model = not self._is_file and settings.encoder != "caffenet"
        self.settings = settings = _resolve_layer(settings)
        self.pixel_format = {"caffenet": "caffe"}.get(settings.encoder, "unit")
        self.name = settings.encoder
        file = settings.weights
        if self._is_file:
            self.name, self.pixel_format, file = "onnx", settings.pixels, settings.encoder
        self._file = Path(file).expanduser() if file else None
        content = _hash_file(self._file) if self._file else ""
        self.identity = compute_digest(
            self.name,
            content,
            settings.layer,
            settings.input_size,
            self.pixel_format,
            _EXPORT_VERSION,
        )
        self._cache_path = get_cache_directory() / "encoders" / f"{self.identity}.onnx"

    @property
    def is_available_offline(self) -> bool:
        """Whether the graph can be loaded without a download."""
        return self._file is not None or self._cache_path.is_file()

    def load_graph(self) -> str | bytes:
        """Return the path or bytes of an ONNX graph whose outputs are the selected layers."""
        settings = self.settings
        if self._is_file and settings.layer == "auto":
            return str(self._file)
        if not self.is_torch_model:
            file = self._file or ensure_cached(
                self._cache_path.with_name("caffenet-12.onnx"), _download_caffenet
            )
            return _truncate_graph(file, settings.layer, is_caffenet=not self._is_file)
        return str(ensure_cached(self._cache_path, partial(_export_network, settings)))


def compute_digest(*parts: object) -> str:
    """Return a 12-character hash of the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _resolve_layer(settings: FeatureSettings) -> FeatureSettings:
    if (settings.encoder, settings.layer) == (DEFAULT_ENCODER, "auto"):
        return settings.changed(layer=_DEFAULT_LAYERS)
    if settings.encoder not in ("alexnet", "caffenet") or settings.layer in _PAPER_LAYERS:
        return settings
    if settings.layer != "auto":
        raise UserError(format_unknown_name("layer", settings.layer, _PAPER_LAYERS))
    return settings.changed(layer="conv5")  # The paper's "highest convolution layer".


def _hash_file(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read the encoder's file {path}: {error.strerror}.") from None


def _export_network(settings: FeatureSettings, path: Path) -> None:
    from avision_ros.recognition.export import export_network

    export_network(settings, path)


def _download_caffenet(path: Path) -> None:
    try:
        with urlopen(CAFFENET_URL, timeout=30) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:
                raise OSError("the response was truncated")
        _read_graph(path)
    except (OSError, HTTPException, UserError) as error:
        path.unlink(missing_ok=True)
        reason = "it is not an ONNX file" if isinstance(error, UserError) else error
        raise UserError(
            f"Cannot download caffenet ({reason}); fetch {CAFFENET_URL} and set weights=FILE."
        ) from None


def _read_graph(path: Path) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, format="protobuf")
    except DecodeError:
        raise UserError(f"{path} is truncated or is not an ONNX file; copy it again.") from None


def _truncate_graph(path: Path, layer: str, is_caffenet: bool) -> bytes:
    """Return the graph in `path`, without the nodes after the tensor `layer`."""
    model = _read_graph(path)
    nodes = model.graph.node
    tensors = {name: index for index, node in enumerate(nodes) for name in node.output}
    if is_caffenet:
        pools, relus = (
            [n.output[0] for n in nodes if n.op_type == op] for op in ("MaxPool", "Relu")
        )
        if not pools or len(relus) < 3:
            raise UserError(f"{path} is not CaffeNet; fetch {CAFFENET_URL}.")
        layer = dict(zip(_PAPER_LAYERS, [pools[-1], *relus[-2:]], strict=True))[layer]
    if layer not in tensors:
        raise UserError(format_unknown_name("layer", layer, tensors))
    del nodes[tensors[layer] + 1 :]
    del model.graph.output[:]
    model.graph.output.add().name = layer
    return model.SerializeToString()
