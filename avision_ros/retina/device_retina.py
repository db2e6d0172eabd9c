"""`Retina` with NumPy arrays in and out, computed by `RetinaLayer` on a torch device."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch

from avision_ros.errors import UserError
from avision_ros.records import Array, Image, Point
from avision_ros.retina.layer import RetinaLayer
from avision_ros.retina.receptive_fields import convert_to_bgr, validate_fixation
from avision_ros.retina.retina import Retina


@dataclass(frozen=True, eq=False, repr=False)
class DeviceRetina(Retina):
    """Runs `sample` and `cortical` on `device`; the other methods stay on the CPU."""

    device: str = "cuda"

    @classmethod
    def from_retina(cls, retina: Retina, device: str) -> "DeviceRetina":
        """Create the same retina on a torch device.

        Parameters
        ----------
        retina : Retina
            The tessellation, field and cortex.
        device : str
            A torch device, such as "cuda" or "cuda:1".

        Raises
        ------
        UserError
            If torch cannot use `device`.
        """
        try:
            torch.zeros(1, device=device).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise UserError(
                f"torch cannot use device='{device}' ({str(error).splitlines()[0]}); "
                "set device='' to run on the CPU."
            ) from None
        values = {field.name: getattr(retina, field.name) for field in fields(Retina)}
        return cls(**values, device=device)

    def sample(self, image: Image, fixation: Point) -> Array:
        """Compute `Retina.sample` on the device."""
        pixels = torch.tensor(convert_to_bgr(image), device=self.device).permute(2, 0, 1)
        vector = self._layer(pixels[None], torch.tensor([validate_fixation(fixation)]))[0]
        return (vector.T if image.shape[2:] == (3,) else vector[0]).contiguous().cpu().numpy()

    def cortical(self, vector: Array) -> Image:
        """Compute `Retina.cortical` on the device."""
        values = torch.tensor(vector.copy(), dtype=torch.float32, device=self.device)
        planes = self._layer.cortical(torch.atleast_2d(values.t())[None])[0]
        image = planes.permute(1, 2, 0) if vector.ndim == 2 else planes[0]
        return image.round().clamp(0, 255).byte().contiguous().cpu().numpy()

    @cached_property
    def _layer(self) -> RetinaLayer:
        return RetinaLayer(self).to(self.device)
