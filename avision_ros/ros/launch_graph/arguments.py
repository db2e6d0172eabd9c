"""The launch arguments, shared by every launch file and `avision up`.

Every launch loads this module first, so it must not import NumPy or rclpy.
"""

from pydantic import Field
from pydantic.fields import FieldInfo

from avision_ros.settings import Settings


class LaunchArguments(Settings):
    """The `name:=value` arguments of a pipeline."""

    source: str = Field(
        "sim",
        description=(
            "The image source: sim; topic, for a running camera driver; browser, for the "
            "camera of the device that opens the dashboard; a camera index or device, stream "
            "URL, image, directory, video or bag; or env:NAME, for the URL in that "
            "environment variable."
        ),
    )
    image_topic: str = Field(
        "image", description="The image topic. It also selects the topic of a bag that has several."
    )
    depth_topic: str = Field(
        "",
        description=(
            "For explore: the aligned depth topic, live or in a bag. Empty: detected from "
            "the topic names of common drivers. none: disable depth."
        ),
    )
    fixed_frame: str = Field(
        "", description="For explore: the frame of the object map. Empty: map, else odom."
    )
    calibration: str = Field("", description="A camera calibration YAML file.")
    world: str = Field("", description="The simulator's world: a shipped name or a YAML file.")
    urdf: str = Field("", description="The head: icub_head, pan_tilt or a URDF file.")
    model: str = Field("", description="The model file or object store of the pipeline.")
    preset_name: str = Field(
        "default", alias="preset", description="The settings preset: default or paper."
    )
    params_file: str = Field("", description="A ROS parameter file that overrides the preset.")
    namespace: str = Field("", description="The namespace of every node.")
    use_sim_time: bool = Field(False, description="Use /clock, which the simulator publishes.")
    tf: bool = Field(True, description="Publish TF; false for a robot that publishes its own.")
    rviz: bool = Field(False, description="Start rviz with the pipeline's configuration.")
    record: bool | str = Field(
        False,
        union_mode="left_to_right",
        description="Record a timestamped bag: true for the working directory, or a directory.",
    )


def get_launch_arguments() -> dict[str, FieldInfo]:
    """Return the field of each launch argument, keyed by its command-line name."""
    return {info.alias or key: info for key, info in LaunchArguments.model_fields.items()}
