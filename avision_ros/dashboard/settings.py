"""The dashboard's settings. They exclude the token, since settings are published and saved."""

from typing import Self

from pydantic import Field, model_validator

from avision_ros.settings import Settings

DEFAULT_PORT = 8350
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class DashboardSettings(Settings):
    """Settings of the `dashboard` node."""

    section = "dashboard"

    host: str = Field(
        "127.0.0.1",
        min_length=1,
        frozen=True,
        description="The address to listen on. Any but 127.0.0.1, ::1 or localhost needs a token,"
        " and is served over HTTPS.",
    )
    port: int = Field(
        0,
        ge=0,
        le=65535,
        frozen=True,
        description=f"TCP port. 0 selects {DEFAULT_PORT}, or a free port if that is in use.",
    )
    host_names: tuple[str, ...] = Field(
        (),
        frozen=True,
        description="Additional host names that browsers may use. Setting any requires a token.",
    )
    token_file: str = Field(
        "",
        frozen=True,
        description=(
            "Token file, created if missing. Setting it requires the token on loopback too. "
            "Empty: avision_ros/dashboard.token in $ROS_HOME."
        ),
    )
    certificate_file: str = Field(
        "",
        frozen=True,
        description="A PEM certificate chain. Giving one serves HTTPS on loopback too. Empty: a"
        " self-signed one, kept as avision_ros/dashboard.pem in $ROS_HOME.",
    )
    key_file: str = Field(
        "",
        frozen=True,
        description="The certificate's private key, unless `certificate_file` contains it.",
    )
    browser_camera: bool = Field(
        False,
        frozen=True,
        description="Publish the frames of a browser's camera. On with source:=browser.",
    )
    camera_size: int = Field(
        640, ge=160, le=1920, description="Maximum side of browser camera frames, in pixels."
    )
    camera_rate: float = Field(
        15.0, ge=0.1, le=60, description="Maximum rate of browser camera frames, in Hz."
    )
    live_rate: float = Field(
        12.0, ge=0.1, le=60, description="Maximum rate of the live view, in Hz."
    )
    side_rate: float = Field(
        4.0,
        ge=0.1,
        le=60,
        description="Maximum rate of the saliency, top-down and cortical views, in Hz.",
    )

    @model_validator(mode="after")
    def _check_key_file(self) -> Self:
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file is set but certificate_file is empty; set both.")
        return self

    @property
    def uses_tls(self) -> bool:
        return self.host not in LOOPBACK or bool(self.certificate_file)

    @property
    def needs_token(self) -> bool:
        return self.host not in LOOPBACK or bool(self.host_names or self.token_file)
