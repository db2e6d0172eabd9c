import json

import cv2
import numpy as np
import pytest

from avision_ros.cli.main import main
from avision_ros.io.images import write_image
from avision_ros.io.sources import open_source
from avision_ros.records import SECOND
from avision_ros.visualization.video import VideoWriter


def draw_disc(x):
    return cv2.circle(np.full((120, 160, 3), 90, np.uint8), (x, 50), 10, (0, 0, 255), -1)


def run_attention(source, out, *options):
    return main(["run", "attention", str(source), "--out", str(out), *options])


def read_records(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


@pytest.fixture
def video(tmp_path):
    with VideoWriter(tmp_path / "disc.mp4") as writer:
        for index in range(10):
            writer.write(draw_disc(40 + 2 * index), index * SECOND // 10)
    return writer.path


def test_video_results_are_deterministic(video, tmp_path):
    for out in ("a", "b"):
        assert run_attention(video, tmp_path / out, "--start", "0.2", "--every", "2") == 0
    results = read_records(tmp_path / "a")
    assert results == read_records(tmp_path / "b")
    assert [line["stamp"] * 10 // SECOND for line in results] == [2, 4, 6, 8]
    assert results[0]["fixations"][0]["x"] == pytest.approx(44, abs=5)
    assert len(list(open_source(str(tmp_path / "a" / "annotated.mp4")))) == 4


def test_each_image_is_annotated_and_an_unreadable_one_is_reported(tmp_path):
    image_directory, out = tmp_path / "photos", tmp_path / "out"
    for name in ("a.jpg", "a.png", "b & c.png"):
        write_image(image_directory / name, draw_disc(100))
    (image_directory / "broken.jpg").touch()
    assert run_attention(image_directory, out) == 0
    assert len(read_records(out)) == len(list((out / "annotated").iterdir())) == 3
    html = (out / "report.html").read_text(encoding="utf-8")
    assert "b &amp; c.png" in html
    assert "broken.jpg is not a readable image" in html


def test_earlier_output_is_replaced_only_by_a_successful_run_with_overwrite(video, tmp_path):
    out = tmp_path / "out"
    write_image(tmp_path / "a.png", draw_disc(100))
    assert run_attention(tmp_path / "missing.png", out) == 2
    assert run_attention(video, out) == 0
    assert run_attention(tmp_path / "a.png", out) == 2
    assert run_attention(tmp_path / "missing.png", out, "--overwrite") == 2
    assert run_attention(out / "annotated.mp4", out, "--overwrite") == 2
    assert len(read_records(out)) == 10
    assert run_attention(tmp_path / "a.png", out, "--overwrite") == 0
    assert len(read_records(out)) == 1
    assert not (out / "annotated.mp4").exists()


@pytest.mark.parametrize(
    "options", [["--every", "0"], ["--start", "2", "--end", "1"], ["--end=nan"]]
)
def test_invalid_frame_selection_prints_one_line(video, tmp_path, capsys, options):
    assert run_attention(video, tmp_path / "out", *options) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_output_in_the_input_directory_is_not_read_as_input(tmp_path):
    write_image(tmp_path / "day" / "a.png", draw_disc(100))
    assert run_attention(tmp_path, tmp_path) == 0
    first = read_records(tmp_path)
    assert run_attention(tmp_path, tmp_path, "--overwrite") == 0
    assert read_records(tmp_path) == first


def test_unreadable_heic_image_is_reported(tmp_path, capsys):
    image_directory, expected_message = (
        tmp_path / "photos",
        "b.HEIC is not a readable image; save it as JPEG",
    )
    write_image(image_directory / "a.png", draw_disc(100))
    (image_directory / "b.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert run_attention(image_directory / "b.HEIC", tmp_path / "out") == 2
    assert expected_message in capsys.readouterr().err
    assert run_attention(image_directory, tmp_path / "out") == 0
    assert expected_message in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def test_overwrite_deletes_only_what_the_earlier_run_wrote(video, tmp_path):
    image_directory, out = tmp_path / "photos", tmp_path / "out"
    for name in ("day/a.png", "day/a.jpg", "night/b.png"):
        write_image(image_directory / name, draw_disc(100))
    assert run_attention(image_directory, out, "--bag") == 0
    user_names = [
        *("annotated/notes.txt", "annotated/a.jpg", "annotated/day/c.jpg"),
        *("annotated_bag/notes.txt", "results.previous/notes.txt"),
    ]
    for name in user_names:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
    assert run_attention(video, out, "--overwrite", "--bag") == 0
    assert run_attention(video, tmp_path / "clean", "--bag") == 0
    files = read_tree(out)
    assert {files.pop(name) for name in user_names} == {b"mine"}
    assert files.keys() == read_tree(tmp_path / "clean").keys()


@pytest.mark.parametrize(
    "name", ["report.html", "settings.yaml", "results.jsonl", "annotated.mp4", "annotated/a.jpg"]
)
def test_overwrite_refuses_a_user_file_with_an_output_name(tmp_path, capsys, name):
    write_image(tmp_path / "a.png", draw_disc(100))
    user_file = tmp_path / "out" / name
    user_file.parent.mkdir(parents=True)
    user_file.write_text("mine")
    for _ in range(2):
        assert run_attention(tmp_path / "a.png", tmp_path / "out", "--overwrite") == 2
        assert "not written by avision" in capsys.readouterr().err
        assert user_file.read_text() == "mine"
