"""The settings of offline runs that do not affect their results."""

from pydantic import Field

from avision_ros.settings import Settings


class ParallelSettings(Settings):
    """Where `avision run` and `avision evaluate` process the bags of a directory."""

    section = "parallel"

    workers: int = Field(
        0,
        ge=0,
        le=256,
        description="Local processes, each with its own copy of the model. 0 is one per CPU core, "
        "up to 8; 1 runs serially. Not used with dask_address.",
    )
    dask_address: str = Field(
        "", description="A Dask scheduler, such as tcp://host:8786, whose workers process the bags."
    )
