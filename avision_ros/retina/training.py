"""Trains the network with torch: Adam, L2 on a dense layer, and early stopping."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from avision_ros.records import Array
from avision_ros.retina.network import Network
from avision_ros.retina.training_settings import TrainingSettings
from avision_ros.visualization.progress import show_progress

MIN_STEPS_PER_EPOCH = 100  # A small data set is repeated, to prevent premature early stopping.


@dataclass(frozen=True)
class TrainingResult:
    """The network at the epoch of highest validation accuracy."""

    network: Network
    epochs: int
    accuracy: float  # On the validation set.


class TrainingInterrupt(KeyboardInterrupt):
    """A KeyboardInterrupt during training, with the best result so far."""

    def __init__(self, best: TrainingResult) -> None:
        super().__init__()
        self.best = best


class TorchNetwork(nn.Module):
    """The trainable form of `Network`, standardised to `inputs`, which are images or features."""

    def __init__(self, settings: TrainingSettings, inputs: Array, class_count: int) -> None:
        super().__init__()
        width = inputs.shape[-1]
        values = inputs[:: 1 + inputs.size // 10**7].reshape(-1, width).astype(float)
        self.register_buffer("mean", torch.tensor(values.mean(axis=0)).float())
        self.register_buffer("std", torch.tensor(values.std(axis=0) + 1e-3).float())
        self.convolutions = nn.ModuleList()
        for index, channels in enumerate(settings.channels if inputs.ndim == 4 else ()):
            size, stride, padding = (3, 2, 1) if index else (settings.patch, settings.patch, 0)
            convolution = nn.Conv2d(width, channels, size, stride, padding, bias=False)
            self.convolutions.append(nn.Sequential(convolution, nn.BatchNorm2d(channels)))
            width = channels
        hidden = [nn.Linear(width, settings.dense), nn.ReLU()] if settings.dense else []
        self.dense = nn.Sequential(*hidden, nn.Linear(settings.dense or width, class_count))

    def forward(self, inputs: Array) -> Tensor:
        maps = torch.tensor(inputs, device=self.mean.device).float()
        maps = maps.sub_(self.mean).div_(self.std).movedim(-1, 1)
        for convolution in self.convolutions:
            maps = convolution(maps).relu_()
        return self.dense(maps.mean((2, 3)) if self.convolutions else maps)

    def to_network(self) -> Network:
        """Copy the weights to NumPy, folding each batch normalisation into its convolution."""
        model = copy.deepcopy(self).cpu().eval()
        convolutions = [nn.utils.fuse_conv_bn_eval(*pair) for pair in model.convolutions]
        layers = [*convolutions, *model.dense[::2]]
        weights = (layer.weight.detach().numpy() for layer in layers)
        return Network(
            model.mean.numpy(),
            model.std.numpy(),
            tuple((w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T).copy() for w in weights),
            tuple(layer.bias.detach().numpy() for layer in layers),
            tuple(layer.stride[0] for layer in convolutions),
        )


def train_network(
    inputs: Array, classes: Array, is_validation: Array, settings: TrainingSettings, seed: int
) -> TrainingResult:
    """Train a classifier with early stopping.

    Parameters
    ----------
    inputs : ndarray, shape (n, height, width, 3) or (n, feature_count)
        Images, or backbone features.
    classes : ndarray of int, shape (n,)
        The class index of each input.
    is_validation : ndarray of bool, shape (n,)
        The inputs that are used only for early stopping.
    settings : TrainingSettings
    seed : int
        Seeds the initial weights and the batch order.

    Returns
    -------
    TrainingResult

    Raises
    ------
    TrainingInterrupt
        On KeyboardInterrupt after the first epoch.
    """
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = TorchNetwork(settings, inputs, int(classes.max()) + 1)
    model = model.to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), settings.learning_rate, foreach=True)
    training, validation = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
    training = np.tile(
        training, math.ceil(MIN_STEPS_PER_EPOCH * settings.batch_size / len(training))
    )

    def train_epoch() -> float:
        model.train()
        for batch in _split_batches(rng.permutation(training), settings.batch_size):
            targets = torch.tensor(classes[batch], device=device)
            loss = nn.functional.cross_entropy(model(inputs[batch]), targets)
            optimiser.zero_grad()
            (loss + settings.l2 * model.dense[0].weight.square().sum()).backward()
            optimiser.step()
        with torch.no_grad():
            scores = torch.cat(
                [
                    model.eval()(inputs[batch])
                    for batch in _split_batches(validation, settings.batch_size)
                ]
            )
        return float(np.mean(scores.argmax(1).cpu().numpy() == classes[validation]))

    best = TrainingResult(model.to_network(), 0, -1.0)
    try:
        for epoch in show_progress(range(1, settings.epochs + 1), "Training"):
            if (accuracy := train_epoch()) > best.accuracy:
                best = TrainingResult(model.to_network(), epoch, accuracy)
            elif epoch - best.epochs >= settings.patience:
                break
    except KeyboardInterrupt:
        if best.epochs:
            raise TrainingInterrupt(best) from None
        raise
    return best


def _split_batches(indices: Array, batch_size: int) -> list[Array]:
    return np.array_split(indices, math.ceil(len(indices) / batch_size))
