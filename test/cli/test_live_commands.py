import signal
import subprocess
import sys

import psutil
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("pybullet")

from sensor_msgs.msg import JointState

from avision_ros.cli.main import main

AVISION = [sys.executable, "-m", "avision_ros"]


@pytest.mark.parametrize("termination", [signal.SIGINT, signal.SIGKILL])
def test_up_moves_the_head_until_it_is_held_and_leaves_no_process(probe, tmp_path, termination):
    arguments = [f"namespace:={probe.namespace}", "urdf:=pan_tilt", "use_sim_time:=true"]
    states = probe.record_topic(JointState, "joint_states")
    with subprocess.Popen([*AVISION, "up", "attention", *arguments], stderr=subprocess.PIPE) as up:
        try:
            probe.wait_until(lambda: states and any(states[-1].velocity))
            assert main(["hold", "--namespace", probe.namespace]) == 0
            probe.wait_until(lambda: not any(any(state.velocity) for state in states[-60:]))
            assert main(["release", "--namespace", probe.namespace]) == 0
            probe.wait_until(lambda: any(states[-1].velocity))
            assert (
                main(
                    [
                        "capture",
                        f"{probe.namespace}/image",
                        "a table",
                        "--out",
                        str(tmp_path),
                        "--end",
                        "0.5",
                    ]
                )
                == 0
            )
            assert list((tmp_path / "a table").iterdir())
            children = psutil.Process(up.pid).children()
        finally:
            up.send_signal(termination)
        assert up.communicate(timeout=60)[1] == b""  # Returns once the children have exited.
    assert children
    assert up.returncode == (0 if termination == signal.SIGINT else -termination)


def test_request_timeout_prints_one_line(capsys):
    assert main(["hold", "--namespace", "nobody", "--timeout", "0.2"]) == 2
    assert "Nothing offers /nobody/hold" in capsys.readouterr().err
