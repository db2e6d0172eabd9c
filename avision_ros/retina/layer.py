"""The retina as a batched, differentiable `torch.nn.Module`, for a GPU or inside a network."""

from importlib.util import find_spec
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from avision_ros.errors import UserError
from avision_ros.retina.gaussians import PHASE_COUNT
from avision_ros.retina.retina import Retina
from avision_ros.retina.simd import WIDTH
from avision_ros.retina.splatting import SplatRenderer
from avision_ros.settings import format_unknown_name

Output = Literal["vector", "cortical", "backprojection"]

_MIN_TRITON_CAPABILITY = (8, 0)  # The oldest CUDA devices that Triton supports.


class RetinaLayer(nn.Module):
    """`Retina` for tensors, with any number of channels and no rounding of the output images.

    Gradients reach both the images and the fixations. Its `state_dict` is empty.

    Parameters
    ----------
    retina : Retina
        The receptive fields and the cortical map.
    output : {"vector", "cortical", "backprojection"}
        What a call returns.
    use_triton : bool
        Run Triton kernels on a CUDA device that Triton supports, if it is installed. Otherwise, in
        float64, and under `torch.compile` or export, the layer runs standard torch operators,
        which store every image patch. The kernels have not been tried on a GPU.

    Raises
    ------
    UserError
        If `output` is unknown.

    Examples
    --------
    >>> layer = RetinaLayer(Retina.standard("4k")).to("cuda")
    >>> cortical = layer.cortical(layer(images, fixations))
    >>> network = nn.Sequential(RetinaLayer(retina, "cortical"), nn.Conv2d(3, 16, 3))
    """

    def __init__(self, retina: Retina, output: Output = "vector", use_triton: bool = False) -> None:
        super().__init__()
        if output not in get_args(Output):
            raise UserError(format_unknown_name("output", output, get_args(Output)))
        self.output = output
        self.use_triton = use_triton and find_spec("triton") is not None
        kernels = retina.fields.gaussians
        x, y = kernels.anchors.T
        order = np.lexsort((x, y // (16 * PHASE_COUNT), kernels.widths))  # For cache locality.
        widths, counts = np.unique(kernels.widths, return_counts=True)
        self._widths, self._counts = widths.tolist(), counts.tolist()
        plan = np.column_stack([kernels.anchors[order], kernels.widths[order], order])
        buffers = {
            "table": torch.tensor(kernels.table),
            "plan": torch.tensor(plan).int().contiguous(),
            "starts": torch.tensor(kernels.starts[order]).long(),
            "sigmas": torch.tensor(kernels.sigmas[order]).float(),
            "ranks": torch.tensor(np.argsort(order)),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)
        self.to_cortex, self.to_backprojection = (
            _Projection(retina.cortex),
            _Projection(retina.backprojector),
        )

    def forward(self, images: Tensor, fixations: Tensor | None = None) -> Tensor:
        """Sample each image at its fixations.

        Parameters
        ----------
        images : Tensor
            Batch x channels x height x width, on the layer's device; float or uint8.
        fixations : Tensor, optional
            Points (x, y) in pixels: batch x 2, or batch x count x 2 for several in each image.
            The default is (width // 2, height // 2).

        Returns
        -------
        Tensor
            Batch x channels x nodes, or batch x count x channels x nodes, in the layer's dtype.
            If `output` names an image, its height x width replace the nodes.

        Raises
        ------
        UserError
            If the shapes are not those above, or `images` is on another device.
        """
        if fixations is None and images.ndim == 4:
            centre = [
                images.new_full((), images.shape[axis] // 2, dtype=torch.float32) for axis in (3, 2)
            ]
            fixations = torch.stack(centre).expand(images.shape[0], 2)
        shape = () if fixations is None else tuple(fixations.shape)
        if (
            fixations is None
            or images.ndim != 4
            or 0 in images.shape[1:]
            or shape[:1] + shape[-1:] != (images.shape[0], 2)
            or len(shape) not in (2, 3)
        ):
            raise UserError(
                "images must be batch x channels x height x width and fixations batch x 2 or "
                f"batch x count x 2, not {tuple(images.shape)} and {shape or None}."
            )
        self._check_device("images", images)
        # Half precision cannot address every pixel.
        points = fixations.to(images.device, torch.float32)
        vectors = self._sample_vectors(images, points if points.ndim == 3 else points[:, None])
        vectors = vectors if points.ndim == 3 else vectors.squeeze(1)
        if self.output == "vector":
            return vectors
        return self.cortical(vectors) if self.output == "cortical" else self.backproject(vectors)

    def cortical(self, vectors: Tensor) -> Tensor:
        """Render cortical images (Ozimek et al. 2017, §3).

        Parameters
        ----------
        vectors : Tensor
            ... x channels x nodes.

        Returns
        -------
        Tensor
            ... x channels x height x width, not rounded.

        Raises
        ------
        UserError
            If `vectors` is not on the layer's device.
        """
        self._check_device("vectors", vectors)
        return self.to_cortex(vectors, self._can_use_triton(vectors))

    def backproject(self, vectors: Tensor) -> Tensor:
        """Render back-projections (Ozimek et al. 2017, §2).

        Parameters
        ----------
        vectors : Tensor
            ... x channels x nodes.

        Returns
        -------
        Tensor
            ... x channels x field x field, centred on the fixation and not rounded.

        Raises
        ------
        UserError
            If `vectors` is not on the layer's device.
        """
        self._check_device("vectors", vectors)
        return self.to_backprojection(vectors, self._can_use_triton(vectors))

    def _check_device(self, name: str, tensor: Tensor) -> None:
        if tensor.device != self.table.device:
            raise UserError(
                f"`{name}` is on {tensor.device} and the layer on {self.table.device}; "
                "move one with .to(device)."
            )

    def _can_use_triton(self, tensor: Tensor) -> bool:
        return (
            self.use_triton
            and not (torch.compiler.is_compiling() or torch.jit.is_tracing())
            and tensor.is_cuda
            and tensor.numel() > 0
            and torch.float64 not in (tensor.dtype, self.table.dtype)
            and torch.cuda.get_device_capability(tensor.device) >= _MIN_TRITON_CAPABILITY
        )

    def _sample_vectors(self, images: Tensor, fixations: Tensor) -> Tensor:
        """Batch x count x channels x nodes, from `fixations` of batch x count x 2."""
        if self._can_use_triton(images):
            from avision_ros.retina.triton_sampling import SampleFields

            return SampleFields.apply(images, fixations, self.plan, self.sigmas).to(self.table)
        images = images.to(self.table.dtype)
        tables = self.plan[:, :2].long(), self.starts, self.sigmas
        groups = zip(self._widths, *(table.split(self._counts) for table in tables), strict=True)
        means = [self._gather_means(images, fixations, *group) for group in groups]
        return torch.cat(means, dim=3).transpose(1, 2).index_select(3, self.ranks)

    def _gather_means(
        self,
        images: Tensor,
        fixations: Tensor,
        width: int,
        anchors: Tensor,
        starts: Tensor,
        sigmas: Tensor,
    ) -> Tensor:
        """Batch x channels x count x fields, for the fields of one `width`.

        The intermediate tables are batch x count x fields x (x, y) x taps.
        """
        _, channels, rows, columns = images.shape
        sizes = torch.stack([anchors.new_full((1,), size) for size in (columns, rows)])
        taps = torch.arange(width, device=anchors.device)
        positions = (anchors + (fixations * PHASE_COUNT).round().long()[:, :, None])[..., None]
        first_pixels, phases = (
            positions.div(PHASE_COUNT, rounding_mode="floor"),
            positions % PHASE_COUNT,
        )
        weights = self.table[starts[:, None, None] + phases * (width + WIDTH) + taps]

        # A factor of exactly 1, whose derivative with respect to the fixation is the Gaussian's.
        offsets = taps - (width / 2 - 1 + phases / PHASE_COUNT)
        motion = (fixations - fixations.detach())[:, :, None, :, None]
        weights = weights * (1 + motion * offsets / sigmas[:, None, None] ** 2).to(weights)

        # Borders are handled as in `receptive_fields._sample_border_field`.
        is_near = (first_pixels >= -width) & (first_pixels <= sizes)
        pixels = first_pixels.clamp(min=1 - width).minimum(sizes - 1) + taps
        weights = weights * ((pixels >= 0) & (pixels < sizes))
        x_weights, y_weights = (weights / weights.sum(-1, keepdim=True) * is_near)[:, None].unbind(
            4
        )

        x, y = pixels.clamp(min=0).minimum(sizes - 1).unbind(3)
        index = (y[..., :, None] * columns + x[..., None, :]).flatten(1)[:, None]
        patches = images.flatten(2).gather(2, index.expand(-1, channels, -1))
        patches = patches.unflatten(2, (fixations.shape[1], len(anchors), width, width))
        return ((patches * x_weights[..., None, :]).sum(-1) * y_weights).sum(-1)


class _Projection(nn.Module):
    """The linear map of `SplatRenderer`, in dense buffers, because ONNX has no sparse product."""

    def __init__(self, renderer: SplatRenderer) -> None:
        super().__init__()
        matrix = renderer.to_sparse_matrix()
        self._shape, self._node_count = renderer.shape, matrix.shape[1]
        for prefix, csr in {"": matrix, "transposed_": matrix.T.tocsr()}.items():
            arrays = {"offsets": csr.indptr, "columns": csr.indices, "weights": csr.data}
            for name, array in arrays.items():
                self.register_buffer(prefix + name, torch.tensor(array), persistent=False)
        self.register_buffer("rows", torch.tensor(matrix.tocoo().row), persistent=False)

    def forward(self, vectors: Tensor, use_triton: bool) -> Tensor:
        if vectors.ndim < 3 or vectors.shape[-1] != self._node_count:
            raise UserError(
                f"vectors must be batch x channels x {self._node_count}, not "
                f"{tuple(vectors.shape)}."
            )
        planes = vectors.flatten(0, -2)
        if use_triton:
            from avision_ros.retina.triton_product import MultiplyCsr

            matrix = self.offsets, self.columns, self.weights
            transposed = self.transposed_offsets, self.transposed_columns, self.transposed_weights
            pixels = MultiplyCsr.apply(planes, matrix, transposed)
        else:
            terms = planes.index_select(1, self.columns) * self.weights
            pixels = terms.new_zeros((planes.shape[0], self._shape[0] * self._shape[1]))
            pixels = pixels.scatter_add(1, self.rows.long().expand_as(terms), terms)
        return pixels.unflatten(0, vectors.shape[:-1]).unflatten(-1, self._shape)
