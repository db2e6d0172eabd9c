import struct
import zlib

import cv2
import numpy as np
import pytest

from avision_ros.errors import UserError
from avision_ros.retina import Glimpse, Retina, Tessellation
from avision_ros.retina.link import Receiver, pack, read_fixation


@pytest.mark.parametrize("channels", [slice(None), 0])
def test_a_lossless_packet_preserves_the_rounded_vector(retina, noise, channels):
    sent = Glimpse.take(retina.fitted(noise.shape), noise[..., channels], (31.25, 150.5))
    received = Receiver().unpack(pack(sent, 100))
    assert np.array_equal(received.vector, sent.vector.round())
    assert (received.fixation, received.shape) == ((31.25, 150.5), (200, 260))
    assert cv2.absdiff(received.backprojection(), sent.backprojection()).max() <= 2
    assert cv2.absdiff(retina.cortical(received.vector), sent.cortical()).max() <= 1


def test_higher_quality_increases_size_and_reduces_error(scene):
    sent = Glimpse.take(Retina.standard("50k").fitted(scene.shape), scene, (160, 120))
    packets = [pack(sent, quality) for quality in (30, 90)]
    errors = [np.abs(Receiver().unpack(packet).vector - sent.vector).mean() for packet in packets]
    assert len(packets[0]) < len(packets[1]) < sent.vector.size / 8
    assert errors[1] < min(errors[0], 2)


def test_a_custom_retina_must_be_known_to_the_receiver(scene):
    tessellation = Tessellation.generate(200, iterations=300)
    sent = Glimpse.take(Retina.from_tessellation(tessellation), scene, (100, 100))
    with pytest.raises(UserError, match="unknown retina of 200 nodes"):
        Receiver().unpack(pack(sent))
    assert (read_fixation(pack(sent)).x, read_fixation(pack(sent)).y) == (100, 100)
    assert np.array_equal(
        Receiver(tessellation).unpack(pack(sent, 100)).vector, sent.vector.round()
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda _: b"", "not a retina packet"),
        (lambda _: b"\xff\xd8\xff\xe0" * 99, "not a retina packet"),
        (lambda packet: packet[:20], "truncated"),
        (lambda packet: packet[:-1], "truncated"),
        (lambda packet: packet[:300] + bytes([packet[300] ^ 1]) + packet[301:], "corrupt"),
        (lambda packet: packet[:4] + b"\x03" + packet[5:], "format 3"),
    ],
)
def test_an_invalid_packet_reports_the_cause(retina, scene, corrupt, message):
    with pytest.raises(UserError, match=message):
        Receiver().unpack(corrupt(pack(Glimpse.take(retina, scene, (160, 120)))))


def test_an_oversized_frame_raises_user_error(retina):
    packet = pack(Glimpse(retina, np.zeros(len(retina)), (0, 0), (10**5, 10**5)))
    with pytest.raises(UserError, match="megapixels"):
        Receiver().unpack(packet)


def test_a_packet_carries_the_saliency_and_format_1_is_still_read(retina, scene):
    packet = pack(Glimpse.take(retina, scene, (160, 120)), saliency=0.75)
    body = packet[9:43] + packet[47:]
    format_1_packet = struct.pack("<4sBI", b"AVRT", 1, zlib.crc32(body)) + body
    assert (read_fixation(packet).saliency, read_fixation(format_1_packet).saliency) == (0.75, 0)
    assert np.array_equal(*(Receiver().unpack(data).vector for data in (packet, format_1_packet)))
