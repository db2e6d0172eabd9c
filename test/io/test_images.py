import io
import re
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow
from PIL import ImageCms
from pillow_heif import register_heif_opener

from avision_ros.errors import UserError
from avision_ros.io.images import (
    check_size,
    decode_image_file,
    list_image_files,
    read_image,
    write_image,
)

IMAGE = np.random.default_rng(0).integers(0, 4, (6, 8, 3), np.uint8) * 85
RGB = Pillow.fromarray(IMAGE[..., ::-1])


def test_image_round_trips_through_a_unicode_path(tmp_path):
    path = tmp_path / "чашки и 杯子" / "é 1.PNG"
    write_image(path, IMAGE)
    assert np.array_equal(read_image(path), IMAGE)


def test_exif_rotation_is_applied(tmp_path):
    exif = Pillow.Exif()
    exif[0x0112] = 6
    RGB.rotate(90, expand=True).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "a.png"), IMAGE)


@pytest.mark.parametrize("variant", [RGB.convert("RGBA"), RGB.quantize(64), RGB.convert("CMYK")])
def test_rgba_palette_and_cmyk_convert_to_bgr(tmp_path, variant):
    variant.save(tmp_path / "a.tif")
    assert np.array_equal(read_image(tmp_path / "a.tif"), IMAGE)


def test_transparency_is_composited_on_white(tmp_path):
    write_image(tmp_path / "a.png", np.dstack([IMAGE, np.zeros((6, 8), np.uint8)]))
    assert (read_image(tmp_path / "a.png") == 255).all()


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("expected", [IMAGE, IMAGE[..., 0]])
def test_sixteen_bits_are_scaled(tmp_path, expected, suffix):
    write_image(tmp_path / f"a{suffix}", expected.astype(np.uint16) * 257)
    assert (read_image(tmp_path / f"a{suffix}") == np.atleast_3d(expected)).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side):
    data = bytearray(cv2.imencode(".png", IMAGE)[1])
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(UserError, match="limit is 67 megapixels"):
        read_image(tmp_path / "a.png")


def test_side_too_long_for_opencv_is_rejected():
    with pytest.raises(UserError, match="32,000 a side"):
        check_size(40_000, 10, "A strip")


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin", "ignore:::PIL.Image")
@pytest.mark.parametrize("variant", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "PPM"])
def test_corrupt_file_decodes_or_raises_user_error(variant):
    exif = Pillow.Exif()
    exif[0x0112] = 6
    RGB.save(file := io.BytesIO(), variant, exif=exif)
    original = file.getvalue()

    @given(
        st.dictionaries(
            st.integers(0, min(len(original), 200) - 1), st.integers(0, 255), max_size=3
        )
    )
    def check_decoding(changes):
        damaged = bytes(changes.get(offset, byte) for offset, byte in enumerate(original))
        try:
            image = decode_image_file(io.BytesIO(damaged), "It")
        except UserError:
            return
        assert (image.dtype, image.shape[2:]) == (np.uint8, (3,))

    check_decoding()


def test_invalid_exif_is_ignored(tmp_path):
    RGB.save(tmp_path / "a.png", exif=b"Exif\0\0not what a camera writes")
    assert np.array_equal(read_image(tmp_path / "a.png"), IMAGE)


@pytest.mark.parametrize("byte_count", [0, 10, 1500])
def test_truncated_image_is_rejected(tmp_path, byte_count):
    original = cv2.imencode(".jpg", cv2.resize(IMAGE, (200, 200)))[1].tobytes()
    (tmp_path / "a.jpg").write_bytes(original[:byte_count])
    with pytest.raises(UserError, match=r"a\.jpg"):
        read_image(tmp_path / "a.jpg")


def test_only_visible_images_are_listed_in_natural_order(tmp_path):
    for name in ("f10.JPG", "f2.png", "F3.jpeg", "._f2.png", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    (tmp_path / "directory.png").mkdir()
    assert [path.name for path in list_image_files(tmp_path)] == ["f2.png", "F3.jpeg", "f10.JPG"]


def test_frames_named_by_their_time_are_listed_in_time_order(tmp_path):
    names = ["9.95.png", "10.033333.png", "10.1.png", "10.25.png", "10.5.png"]
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in list_image_files(tmp_path)] == names


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic_orientation_is_applied(tmp_path, orientation):
    image = np.zeros((64, 96, 3), np.uint8)
    image[:32, :48] = (40, 120, 200)
    stored = Pillow.fromarray(image[..., ::-1]).rotate(90 * (orientation == 6), expand=True)
    stored.getexif()[0x0112] = orientation
    register_heif_opener()
    stored.save(tmp_path / "a.HEIC", exif=stored.getexif().tobytes(), quality=90)
    assert np.abs(read_image(tmp_path / "a.HEIC") - image.astype(int)).mean() < 3


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_ten_bit_colour_is_not_black(tmp_path, suffix):
    write_image(tmp_path / f"a{suffix}", IMAGE.astype(np.uint16) // 85 * 341)
    assert np.array_equal(read_image(tmp_path / f"a{suffix}"), IMAGE)


def test_float_image_in_kelvins_is_stretched(tmp_path):
    write_image(tmp_path / "a.tif", np.float32(IMAGE[..., 0]) / 255 * 10 + 295)
    assert np.abs(read_image(tmp_path / "a.tif")[..., 0] - IMAGE[..., 0].astype(int)).max() <= 1


def test_colour_profile_is_applied_and_an_invalid_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = re.sub(b"[rb]XYZ", lambda tag: b"rXYZ" if tag[0] == b"bXYZ" else b"bXYZ", srgb)
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    for profile, expected in (swapped, IMAGE[..., ::-1]), (srgb, IMAGE), (b"invalid", IMAGE):
        RGB.save(tmp_path / "a.png", icc_profile=profile)
        assert np.abs(read_image(tmp_path / "a.png") - expected.astype(int)).max() <= 1


def test_heavy_libraries_are_imported_only_for_inputs_that_need_them(tmp_path):
    register_heif_opener()
    paths = [tmp_path / "a.jpg", tmp_path / "a.heic"]
    for path in paths:
        RGB.save(path)
    script = """
import sys
from avision_ros.io.sources import open_source
from avision_ros.visualization import progress, run_report

(frame,) = progress.show_progress(open_source(sys.argv[1]), "Reading", 1)
print(sorted(sys.modules.keys() & {"av", "pillow_heif", "rosbags", "scipy", "tqdm", "matplotlib"}))
print(next(iter(open_source(sys.argv[2]))).image.shape)
"""
    output = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert output.splitlines() == ["[]", "(6, 8, 3)"]
