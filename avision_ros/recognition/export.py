"""Builds an encoder in PyTorch and exports it to ONNX. Imported only on a cache miss."""

import warnings
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision

from avision_ros.errors import UserError
from avision_ros.recognition.settings import DEFAULT_ENCODER, FeatureSettings
from avision_ros.settings import format_unknown_name

_DEFAULT_REVISION = "96f46a1c52932f27492dff66c72378eb99b443a7"
_DEFAULT_SIZE = 192
_ALEXNET_MODULES = {"conv5": "features.12", "fc6": "classifier.2", "fc7": "classifier.5"}
_IMAGENET_NORMALISATION = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class _EarlyExit(Exception):
    """Aborts the forward pass after the last selected layer."""


class LayerExtractor(torch.nn.Module):
    """Maps RGB in [0, 1] to the outputs of `layers`, or of the whole network if that is empty."""

    def __init__(
        self, network: Any, layers: list[str], size: int, normalisation: dict[str, Any]
    ) -> None:
        super().__init__()
        self.network, self.size = network, size
        self.mean, self.std = (
            torch.tensor(normalisation[key]).view(-1, 1, 1) for key in ("mean", "std")
        )
        self._layer_count, self._outputs = len(layers), list[Any]()
        for layer in layers:
            network.get_submodule(layer).register_forward_hook(self._record_output)
        self.eval().requires_grad_(False)

    def forward(self, image: Any) -> tuple[Any, ...]:
        self._outputs.clear()
        with suppress(_EarlyExit):
            self._outputs.append(self.network((image - self.mean) / self.std))
        return tuple(self._outputs)

    def _record_output(self, _module: Any, _inputs: Any, output: Any) -> None:
        self._outputs.append(output.clone())  # The next layer may modify it in place.
        if len(self._outputs) == self._layer_count:
            raise _EarlyExit


def build_torch_network(settings: FeatureSettings) -> LayerExtractor:
    """Build AlexNet or the timm model that `settings` selects, and load its weights."""
    return (
        _build_alexnet(settings) if settings.encoder == "alexnet" else _build_timm_model(settings)
    )


def export_network(settings: FeatureSettings, path: Path) -> None:
    """Write the network that `settings` selects to the ONNX file `path`."""
    network = build_torch_network(settings)
    example = (torch.zeros(1, 3, network.size, network.size),)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Tracer warnings are not actionable for users.
        try:
            torch.onnx.export(network, example, str(path), input_names=["image"], dynamo=False)
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"Cannot export {settings.encoder} at {network.size} px "
                f"({_get_first_line(error)}); choose another input_size, layer or encoder."
            ) from None


def _build_alexnet(settings: FeatureSettings) -> LayerExtractor:
    pretrained = torchvision.models.AlexNet_Weights.IMAGENET1K_V1
    network = torchvision.models.alexnet()
    try:
        if settings.weights:
            weights = torch.load(Path(settings.weights).expanduser(), "cpu", weights_only=True)
        else:
            weights = pretrained.get_state_dict(check_hash=True)
        network.load_state_dict(weights)
    except Exception as error:  # Download, file and unpickling errors have no common base class.
        raise _create_weights_error(settings, pretrained.url, error) from None
    layers = [_ALEXNET_MODULES[settings.layer]]
    return LayerExtractor(network, layers, settings.input_size or 224, _IMAGENET_NORMALISATION)


def _build_timm_model(settings: FeatureSettings) -> LayerExtractor:
    name = settings.encoder
    source = _get_timm_source(settings)
    try:
        network = timm.create_model(name, True, pretrained_cfg_overlay=source, num_classes=0)
    except Exception as error:  # Download and file errors have no common base class.
        raise _create_weights_error(
            settings, f"https://huggingface.co/timm/{name}", error
        ) from None
    default_size = (
        _DEFAULT_SIZE if name == DEFAULT_ENCODER else network.pretrained_cfg["input_size"][1]
    )
    layers = _select_timm_layers(network, settings.layer)
    return LayerExtractor(
        network, layers, settings.input_size or default_size, network.pretrained_cfg
    )


def _get_timm_source(settings: FeatureSettings) -> dict[str, str]:
    """Return the `pretrained_cfg_overlay` that overrides timm's source of the weights."""
    name = settings.encoder
    if ":" not in name and not timm.is_model(name):  # A colon marks "hf-hub:owner/model".
        close_matches = get_close_matches(name, [*timm.list_models(), "alexnet", "caffenet"], n=1)
        hint = (
            f"did you mean '{close_matches[0]}'?"
            if close_matches
            else "give a timm model's name or an ONNX file."
        )
        raise UserError(f"Unknown encoder '{name}'; {hint}")
    if settings.weights:
        return {"file": str(Path(settings.weights).expanduser())}
    return {"hf_hub_id": f"timm/{name}@{_DEFAULT_REVISION}"} if name == DEFAULT_ENCODER else {}


def _select_timm_layers(network: Any, layer: str) -> list[str]:
    if layer == "auto":
        # Intermediate layers retain the texture and colour that distinguish similar products.
        stages = getattr(network, "feature_info", [])
        stride16_modules = [stage["module"] for stage in stages if stage["reduction"] == 16]
        has_feature_maps = not hasattr(network, "patch_embed") and not hasattr(
            network, "output_fmt"
        )
        return stride16_modules[-1:] if has_feature_maps else []
    modules = [name for name, _ in network.named_modules() if name]
    layers = [] if layer == "pooled" else layer.split("+")
    for name in layers:
        if name not in modules:
            raise UserError(
                format_unknown_name("layer", name, [m for m in modules if m.count(".") < 2])
            )
    return layers


def _create_weights_error(settings: FeatureSettings, url: str, error: Exception) -> UserError:
    name = settings.encoder
    if settings.weights:
        return UserError(f"{settings.weights} does not hold {name}'s weights; get them at {url}.")
    return UserError(
        f"Cannot download {name}'s weights ({_get_first_line(error)}); "
        f"fetch them from {url} and set weights=FILE."
    )


def _get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:120] or type(error).__name__
