"""The CNOS-style baseline: segment everything, describe every mask, match to the taught views.

It follows Nguyen et al. (2023), with the small networks that our detector uses, in eager PyTorch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import timm
import torch
from torch.nn.functional import interpolate, normalize
from torchvision.ops import batched_nms, masks_to_boxes, nms
from transformers import Sam2Model

from avision_ros.detection.networks.checkpoints import DINOV2, SAM2, standardize_pixels
from avision_ros.records import Array, Box, Detection, Image

GRID_SIZE = 32  # point prompts along each side
PROMPT_BATCH_SIZE = 16

_SEGMENTER_SIZE, _CROP_SIZE = 1024, 224
_MIN_PREDICTED_IOU, _MIN_STABILITY = 0.7, 0.85
_PROPOSAL_NMS_IOU, _CLASS_NMS_IOU = 0.7, 0.25
_NEIGHBOUR_COUNT = 5
_VIEW_MARGIN = 0.1  # The box prompt's inset in a taught view, as a fraction of its size.


@dataclass(frozen=True)
class Proposals:
    """A frame's class-agnostic boxes and their unit descriptors, one row each."""

    boxes: list[Box]
    descriptors: Array


class CnosBaseline:
    """SAM 2.1 tiny and DINOv2-small, on a GPU if PyTorch has one."""

    def __init__(self) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.segmenter = Sam2Model.from_pretrained(SAM2.repository, revision=SAM2.revision)
        self.backbone = timm.create_model(
            DINOV2.repository.removeprefix("timm/"),
            pretrained=True,
            pretrained_cfg_overlay={"hf_hub_id": f"{DINOV2.repository}@{DINOV2.revision}"},
            dynamic_img_size=True,
        )
        for network in (self.segmenter, self.backbone):
            network.to(self.device).eval().requires_grad_(False)

    def propose_regions(self, image: Image) -> Proposals:
        """Segment and embed every region of `image`, independently of the taught objects."""
        embedding = self.encode_image(image)
        batches = create_prompt_grid().split(PROMPT_BATCH_SIZE)
        decoded = [self.decode_points(embedding, points, image.shape[:2]) for points in batches]
        masks, quality = (torch.cat(parts) for parts in zip(*decoded, strict=True))
        masks = masks[nms(masks_to_boxes(masks), quality, _PROPOSAL_NMS_IOU)].cpu().numpy()
        boxes = [_get_box(mask) for mask in masks]
        return Proposals(boxes, self.embed_masks(image, masks))

    def embed_view(self, image: Image) -> Array:
        """Return the descriptor of the object that fills a taught view."""
        corners = np.repeat([_VIEW_MARGIN, 1 - _VIEW_MARGIN], 2) * _SEGMENTER_SIZE
        box = torch.tensor(corners, dtype=torch.float32, device=self.device)[None, None]
        output = self.segmenter(
            image_embeddings=self.encode_image(image), input_boxes=box, multimask_output=False
        )
        mask = interpolate(output.pred_masks[0], image.shape[:2], mode="bilinear")[0] > 0
        return self.embed_masks(image, (mask if mask.any() else ~mask).cpu().numpy())[0]

    def encode_image(self, image: Image) -> list[torch.Tensor]:
        resized = cv2.resize(image, (_SEGMENTER_SIZE, _SEGMENTER_SIZE))
        return self.segmenter.get_image_embeddings(self.create_batch(resized[None]))

    def decode_points(
        self, embedding: list[torch.Tensor], points: torch.Tensor, shape: Sequence[int]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the masks of `shape` at `points` that pass the filters, and their quality."""
        points = points.to(self.device)[None, :, None]
        output = self.segmenter(image_embeddings=embedding, input_points=points)
        logits, quality = output.pred_masks.flatten(0, 2), output.iou_scores.flatten()
        stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2))
        kept = (quality > _MIN_PREDICTED_IOU) & (stability > _MIN_STABILITY)
        masks = interpolate(logits[kept, None], tuple(shape), mode="bilinear")[:, 0] > 0
        is_visible = masks.flatten(1).any(1)
        return masks[is_visible], quality[kept][is_visible]

    def embed_masks(self, image: Image, masks: Array) -> Array:
        """Return the unit class token of each masked crop."""
        crops = np.zeros((len(masks), _CROP_SIZE, _CROP_SIZE, 3), np.uint8)
        for crop, mask in zip(crops, masks, strict=True):
            x, y, width, height = _get_box(mask)
            window = np.s_[y : y + height, x : x + width]
            scale = _CROP_SIZE / max(width, height)
            width, height = max(round(width * scale), 1), max(round(height * scale), 1)
            top, left = (_CROP_SIZE - height) // 2, (_CROP_SIZE - width) // 2
            masked = image[window] * mask[window][..., None]
            crop[top : top + height, left : left + width] = cv2.resize(masked, (width, height))
        tokens = [self.backbone(batch) for batch in self.create_batch(crops).split(8)]
        return normalize(torch.cat(tokens)).cpu().numpy()

    def create_batch(self, images: Array) -> torch.Tensor:
        """Convert BGR `images` (count, height, width, 3) to either network's input."""
        return torch.from_numpy(standardize_pixels(images)).permute(0, 3, 1, 2).to(self.device)


def create_prompt_grid() -> torch.Tensor:
    coordinates = (torch.arange(GRID_SIZE) + 0.5) * _SEGMENTER_SIZE / GRID_SIZE
    return torch.cartesian_prod(coordinates, coordinates)


def match_proposals(proposals: Proposals, views: Mapping[str, Array]) -> list[Detection]:
    """Give each proposal the label whose nearest `views` have the highest mean cosine to it."""
    similarities = [np.sort(proposals.descriptors @ rows.T) for rows in views.values()]
    scores = np.array([rows[:, -_NEIGHBOUR_COUNT:].mean(axis=1) for rows in similarities])
    classes, scores, labels = scores.argmax(axis=0), scores.max(axis=0), list(views)
    corners = torch.tensor(proposals.boxes, dtype=torch.float32).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    kept = batched_nms(corners, torch.tensor(scores), torch.tensor(classes), _CLASS_NMS_IOU)
    return [Detection(labels[classes[i]], float(scores[i]), proposals.boxes[i]) for i in kept]


def _get_box(mask: Array) -> Box:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return x, y, width, height
