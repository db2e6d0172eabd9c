"""`RetinaLayer` on a CUDA device, beside cuSPARSE products of the same weights."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from avision_ros.experiments.timing import time_interleaved
from avision_ros.records import Image
from avision_ros.retina import PAPER_CORTEX, Retina
from avision_ros.retina.device_retina import DeviceRetina
from avision_ros.retina.layer import RetinaLayer
from avision_ros.visualization.report import Report, Row

SIDE, FIXATION = 960, (480.3, 479.6)  # The image is little larger than the retina's 930 pixels.
BATCH_SIZES = (1, 64)
PAPER_MS = 13.0


def report_gpu(report: Report, image: Image, seed: int) -> None:
    """Add the tables "retina-gpu" and "retina-gpu-host", for the 50k retina.

    Parameters
    ----------
    report : Report
        Receives the tables.
    image : ndarray
        A BGR uint8 frame, for the times that include copies to and from the device.
    seed : int
        Generates the images that stay on the device.
    """
    retina = Retina.standard("50k", **PAPER_CORTEX)
    torch.manual_seed(seed)
    report.add_table(
        "retina-gpu",
        [row for batch_size in BATCH_SIZES for row in measure_batch(retina, batch_size)],
        f"{torch.cuda.get_device_name()}: sampling and the cortical image of {SIDE}×{SIDE} float32 "
        "colour images on the device, in wall time until it is idle. cuSPARSE's matrix is built "
        f"beforehand, for one fixation. The paper took {PAPER_MS:g} ms on a GTX 1080 Ti.",
    )
    retinas = {"CPU ms": retina, "GPU ms": DeviceRetina.from_retina(retina, "cuda")}
    centre = image.shape[1] / 2, image.shape[0] / 2

    def compute_cortical(retina: Retina) -> Image:
        return retina.cortical(retina.sample(image, centre))

    times = time_interleaved({name: partial(compute_cortical, r) for name, r in retinas.items()})
    caption = "From a uint8 frame to the vector and the cortical image in host memory, as the node."
    report.add_table("retina-gpu-host", [times], caption)


def measure_batch(retina: Retina, batch_size: int) -> Iterator[Row]:
    """Yield each method's time, peak memory and difference from the layer, at `batch_size`."""
    layer = RetinaLayer(retina, "cortical", use_triton=True).cuda()
    portable_layer = RetinaLayer(retina, "cortical", use_triton=False).cuda()
    fields = _upload_csr(retina.fields.gaussians.to_sparse_matrix((SIDE, SIDE), FIXATION))
    cortex = _upload_csr(retina.cortex.to_sparse_matrix())
    images = 255 * torch.rand(batch_size, 3, SIDE, SIDE, device="cuda")
    fixations = torch.tensor([FIXATION] * batch_size, device="cuda")
    planes = images.view(-1, SIDE * SIDE)
    pixels = planes.T.contiguous()

    def multiply_sparse(columns: Tensor) -> Tensor:
        return (cortex @ (fields @ columns)).T

    def backpropagate(module: RetinaLayer) -> Tensor:
        inputs = images.detach().requires_grad_(), fixations.detach().requires_grad_()
        output = module(*inputs)
        torch.autograd.grad(output, inputs, output)
        return output.detach()

    methods: dict[str, Callable[[], Tensor]] = {
        "layer": partial(layer, images, fixations),
        "layer, use_triton=False": partial(portable_layer, images, fixations),
        "cuSPARSE, column-major": lambda: multiply_sparse(planes.T).contiguous(),
        "cuSPARSE, with transposes": lambda: multiply_sparse(planes.T.contiguous()).contiguous(),
        "cuSPARSE, transposes untimed": partial(multiply_sparse, pixels),
        "layer, with backward": partial(backpropagate, layer),
        "layer, use_triton=False, with backward": partial(backpropagate, portable_layer),
    }
    expected = methods["layer"]().view(len(planes), -1)
    times = time_interleaved(
        {name: partial(_run_until_idle, call) for name, call in methods.items()}, 3
    )
    for name, call in methods.items():
        torch.cuda.reset_peak_memory_stats()
        allocated_bytes = torch.cuda.memory_allocated()
        output = call()
        peak_bytes = torch.cuda.max_memory_allocated() - allocated_bytes
        yield {
            "batch": batch_size,
            "method": name,
            "ms": times[name],
            "÷ layer": times[name] / times["layer"],
            "peak MB": peak_bytes / 1e6,
            "largest difference": (output.reshape(expected.shape) - expected).abs().max().item(),
        }


def _run_until_idle(call: Callable[[], Tensor]) -> None:
    call()
    torch.cuda.synchronize()


def _upload_csr(matrix: Any) -> Tensor:
    arrays = map(torch.tensor, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape, check_invariants=False).cuda()
