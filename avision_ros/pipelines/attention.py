"""The attention pipeline: the fixations of each frame."""

from pathlib import Path
from typing import override

from avision_ros.attention import NlookSettings
from avision_ros.attention.stage import Attention, AttentionSettings
from avision_ros.errors import UserError
from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.protocol import FrameProcessor, Pipeline
from avision_ros.records import Frame, Result

SETTINGS = (NlookSettings, AttentionSettings)


class AttentionProcessor(FrameProcessor):
    """Computes the fixations of each frame."""

    def __init__(self, config: Configuration) -> None:
        self._attention = Attention(config[NlookSettings], config[AttentionSettings])

    @override
    def __call__(self, frame: Frame) -> Result:
        return Result(frame.source, frame.stamp, fixations=self._attention.step(frame))


class AttentionPipeline(Pipeline):
    """Bottom-up attention. It has no model."""

    name = "attention"
    settings_classes = SETTINGS

    @override
    def create_processor(self, config: Configuration, model: Path | None) -> AttentionProcessor:
        if model is not None:
            raise UserError("The attention pipeline has no model; omit --model.")
        return AttentionProcessor(config)


PIPELINE = AttentionPipeline()
