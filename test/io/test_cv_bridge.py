"""Compares image conversion with cv_bridge, run in a subprocess since it may need NumPy 1."""

import json
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from avision_ros.io.encodings import decode_compressed, decode_image, encode_image

BRIDGE = """
import json, sys
import numpy as np
from cv_bridge import CvBridge
from sensor_msgs.msg import Image

bridge, request = CvBridge(), json.load(sys.stdin)
made, read = {}, {}
for encoding, samples in request["make"].items():
    sent = bridge.cv2_to_imgmsg(np.array(samples, "u2" if "16" in encoding else "u1"), encoding)
    fields = {key: getattr(sent, key) for key in ("width", "height", "step", "is_bigendian")}
    fields.update(encoding=encoding, data=list(sent.data))
    made[encoding] = fields, bridge.imgmsg_to_cv2(sent, "bgr8").tolist()
for suffix in ("jpg", "png"):
    sent = bridge.cv2_to_compressed_imgmsg(np.array(request["make"]["bgr8"], "u1"), suffix)
    fields = {"format": sent.format, "data": list(sent.data)}
    made[suffix] = fields, bridge.compressed_imgmsg_to_cv2(sent, "bgr8").tolist()
for name, fields in request["read"].items():
    fields["data"] = bytes(fields["data"])
    read[name] = bridge.imgmsg_to_cv2(Image(**fields), "bgr8").tolist()
json.dump({"made": made, "read": read}, sys.stdout)
"""
CHANNELS = {
    **{
        f"{order}{bits}": len(order) for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)
    },
    **{f"bayer_{order}8": 1 for order in ("rggb", "bggr", "gbrg", "grbg")},
    **{"mono8": 1, "mono16": 1, "yuv422": 2},
}
OUTPUT_ENCODINGS = ("bgr8", "rgb8", "mono8")
RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.integers(0, 256, (8, 10, 3), np.uint8)
BIG_ENDIAN = {"encoding": "mono16", "step": 20, "is_bigendian": 1, "data": list(RANDOM.bytes(160))}


def find_cv_bridge_python():
    probe = "from cv_bridge.boost import cv_bridge_boost; from sensor_msgs.msg import Image"
    for python in ("/usr/bin/python3", sys.executable):
        with suppress(OSError):
            if subprocess.run([python, "-c", probe], capture_output=True).returncode == 0:
                return python
    return pytest.skip("no Python here has the real cv_bridge (Debian's python3-cv-bridge)")


@pytest.fixture(scope="module")
def bridge():
    images_to_encode = {
        name: RANDOM.integers(0, 65536 if "16" in name else 256, (8, 10, count)).squeeze().tolist()
        for name, count in CHANNELS.items()
    }
    messages_to_decode = {"big-endian": {"width": 10, "height": 8, **BIG_ENDIAN}}
    for name in OUTPUT_ENCODINGS:
        data, step = encode_image(IMAGE, name)
        messages_to_decode[name] = {
            "width": 10,
            "height": 8,
            "encoding": name,
            "step": step,
            "data": list(data),
        }
    request_json = json.dumps({"make": images_to_encode, "read": messages_to_decode})
    command = [find_cv_bridge_python(), "-c", BRIDGE]
    return json.loads(subprocess.check_output(command, input=request_json, text=True))


def create_message(fields):
    return SimpleNamespace(**{**fields, "data": bytes(fields["data"])})


@pytest.mark.parametrize("encoding", [*CHANNELS, "jpg", "png"])
def test_decoding_matches_cv_bridge(bridge, encoding):
    fields, expected = bridge["made"][encoding]
    decode = decode_compressed if "format" in fields else decode_image
    assert np.abs(decode(create_message(fields)) - np.array(expected)).max() <= 1


@pytest.mark.parametrize("encoding", OUTPUT_ENCODINGS)
def test_cv_bridge_decodes_encoded_images(bridge, encoding):
    grey = IMAGE @ [[0.114], [0.587], [0.299]]
    expected = grey if encoding == "mono8" else IMAGE
    assert np.abs(np.array(bridge["read"][encoding]) - expected).max() < 1


def test_big_endian_decoding_matches_cv_bridge(bridge):
    decoded = decode_image(create_message({"width": 10, "height": 8, **BIG_ENDIAN}))
    assert np.array_equal(decoded, bridge["read"]["big-endian"])
