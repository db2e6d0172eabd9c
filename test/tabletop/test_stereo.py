import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.tabletop.stereo import CameraImage, compute_stereo_depth

pytest.importorskip("pybullet")

from avision_ros.head.simulation import Simulator, SimulatorSettings


@pytest.mark.parametrize("camera_frame", ["l_eye_optical_frame", "r_eye_optical_frame"])
def test_stereo_depth_of_verging_cameras_matches_rendered_depth(camera_frame):
    with Simulator(SimulatorSettings(world="clutter", camera_frame=camera_frame)) as simulator:
        simulator.follow(["l_eye_pan_joint", "r_eye_pan_joint"], [(0, [0.3, 0.18])])
        simulator.step(1)
        head, positions, calibration = simulator.head, simulator.positions, simulator.calibration
        first = CameraImage(simulator.render(), calibration, head.pose(positions))
        pose = head.pose(positions, head.second_camera_frame)
        second = CameraImage(simulator.render_second_camera(), calibration, pose)
        errors = compute_stereo_depth(first, second) / simulator.render_depth() - 1
    assert np.isfinite(errors).mean() > 0.2
    assert np.nanmedian(np.abs(errors)) < 0.02  # half a pixel of disparity
    with pytest.raises(UserError, match="baseline"):
        compute_stereo_depth(first, first)
