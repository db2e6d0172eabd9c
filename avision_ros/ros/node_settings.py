"""The node-specific settings. Offline commands read them too, so this imports no ROS package."""

import math
from typing import ClassVar, Literal

from pydantic import Field

from avision_ros.head.settings import GeometryTopicSettings, HeadSettings, UrdfSettings
from avision_ros.io.calibration import DEFAULT_FIELD_OF_VIEW
from avision_ros.settings import Settings

_FIELD_OF_VIEW_DESCRIPTION = (
    "The horizontal field of view in radians, used if the camera has no calibration."
)
_STORE_DESCRIPTION = (
    "The object store, created if missing. Empty: avision_ros/<namespace>/objects.db in $ROS_HOME."
)


class NodeSettings(Settings):
    """The settings of every node. A subclass's `section` is the name of its node."""

    threads: int = Field(1, ge=1, le=64, frozen=True, description="The number of compute threads.")


class ImageNodeSettings(NodeSettings):
    """The settings of a node that needs a camera calibration."""

    calibration: str = Field(
        "", frozen=True, description="A calibration YAML file that overrides camera_info."
    )
    field_of_view: float = Field(
        DEFAULT_FIELD_OF_VIEW, gt=0, lt=math.pi, description=_FIELD_OF_VIEW_DESCRIPTION
    )


class ImageInputSettings(ImageNodeSettings):
    """The settings of a node that subscribes to images."""

    input: str = Field("image", frozen=True, description="The image topic to subscribe to.")


class OnRequestNodeSettings(ImageInputSettings):
    """The settings of a node that can serve the classification requests of `scene_memory`."""

    on_looks: bool = Field(
        False,
        frozen=True,
        description=(
            "Process only the classification requests that `scene_memory` publishes on `looks`."
        ),
    )


class ActuatingNodeSettings(NodeSettings):
    """The settings of a node that sends joint trajectories."""

    only_simulator: bool = Field(
        False,
        frozen=True,
        description=(
            "Send no command while a node other than `head_sim` publishes `joint_states`. "
            "Enabled by source:=sim, so that a real head on the same topics never moves."
        ),
    )


class CameraNodeSettings(ImageNodeSettings, GeometryTopicSettings):
    section = "camera"

    source: str = Field(
        "0",
        frozen=True,
        description=(
            "A camera index or device, stream URL, image, directory, video or bag; or "
            "env:NAME, for the URL in that environment variable. Credentials in a URL are "
            "redacted."
        ),
    )
    topic: str = Field(
        "", frozen=True, description="The topic to play from a bag that has several."
    )
    frame_id: str = Field(
        "avision_camera_optical_frame",
        description="The frame_id of the images, unless a bag's TF defines it.",
    )
    loop: bool = Field(True, description="Restart a recording when it ends.")
    photo_seconds: float = Field(
        2.0, ge=0, description="Seconds for which each still image is published."
    )


class HeadSimNodeSettings(NodeSettings):
    section = "head_sim"


class AttentionNodeSettings(ImageInputSettings):
    section = "attention"

    last_node: bool = Field(
        True, frozen=True, description="Publish on `results`; otherwise on `attention/results`."
    )
    max_rate: float = Field(
        1000.0, gt=0, description="The maximum rate of processed images, in Hz."
    )
    saliency_rate: float = Field(
        1000.0, gt=0, description="The maximum rate of saliency maps, in Hz."
    )


class SaccadeNodeSettings(ActuatingNodeSettings):
    section = "saccade"


class FeaturesNodeSettings(OnRequestNodeSettings):
    section = "features"

    descriptor: Literal["cnn", "segments", "grey", "ulbp", "hog"] = Field(
        "cnn",
        frozen=True,
        description="cnn for recognition, segments for tabletop; grey, ulbp or hog for gaze.",
    )
    model: str = Field(
        "", frozen=True, description="The model file whose feature settings are used."
    )


class RecogniserNodeSettings(OnRequestNodeSettings):
    section = "recogniser"

    model: str = Field("", frozen=True, description=_STORE_DESCRIPTION)


class RetinaNodeSettings(OnRequestNodeSettings):
    section = "retina"


class RetinaClassifierNodeSettings(NodeSettings):
    section = "retina_classifier"

    model: str = Field("", frozen=True, description="A file from `avision train retina`.")


class RetinaReceiverNodeSettings(NodeSettings):
    section = "retina_receiver"

    tessellation: str = Field(
        "", frozen=True, description="The sender's tessellation file, if it is not a standard one."
    )


class GazeControllerNodeSettings(ImageInputSettings, ActuatingNodeSettings):
    section = "gaze_controller"

    model: str = Field(
        "", frozen=True, description="A file from `avision train gaze`, or a bundled model's name."
    )
    held: bool = Field(
        True, frozen=True, description="Start held: the eye gets no commands until it is released."
    )
    eye_speed: float = Field(
        3.0, gt=0, description="The speed of eye movements, in radians per second."
    )


class TabletopClassifierNodeSettings(ImageInputSettings, HeadSettings):
    section = "tabletop_classifier"

    model: str = Field(
        "",
        frozen=True,
        description="A file from `avision train tabletop`. Empty: the bundled model.",
    )
    depth_topic: str = GeometryTopicSettings.model_fields["depth_topic"]  # type: ignore[assignment]
    stereo_topic: str = Field(
        "",
        frozen=True,
        description=(
            "The second camera's image topic, used if there is no depth. Empty: the image "
            "topic with left/ replaced by right/, or else with right/ inserted. none: "
            "disable stereo."
        ),
    )


class SceneMemoryNodeSettings(ImageInputSettings):
    section = "scene_memory"
    presets: ClassVar = {"paper": {"backend": "recogniser"}}

    model: str = Field("", frozen=True, description=_STORE_DESCRIPTION)
    backend: Literal["detector", "recogniser"] = Field(
        "detector",
        frozen=True,
        description=(
            "The component that labels objects. A launch derives it from the recogniser's `naming`."
        ),
    )
    rate: float = Field(
        1000.0, gt=0, le=1000, description="The maximum rate of processed frames, in Hz."
    )
    sync_timeout: float = Field(
        0.3,
        ge=0,
        le=5,
        description="The maximum seconds for which an image waits for its depth and pose.",
    )


class DashboardNodeSettings(ImageInputSettings):
    section = "dashboard"


class FrameAnchorNodeSettings(NodeSettings, UrdfSettings):
    section = "frame_anchor"

    fixed_frame: str = Field(
        "",
        frozen=True,
        description=(
            "A root frame to publish for rviz, unless it is already in TF or is map or odom. "
            "Empty: none."
        ),
    )


class RecorderNodeSettings(NodeSettings, GeometryTopicSettings):
    section = "recorder"


NODE_SETTINGS: tuple[type[NodeSettings], ...] = (
    CameraNodeSettings,
    HeadSimNodeSettings,
    AttentionNodeSettings,
    SaccadeNodeSettings,
    FeaturesNodeSettings,
    RecogniserNodeSettings,
    RetinaNodeSettings,
    RetinaClassifierNodeSettings,
    RetinaReceiverNodeSettings,
    GazeControllerNodeSettings,
    TabletopClassifierNodeSettings,
    SceneMemoryNodeSettings,
    DashboardNodeSettings,
    FrameAnchorNodeSettings,
    RecorderNodeSettings,
)
