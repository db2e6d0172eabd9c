import json

import pytest

from avision_ros.io.images import write_image
from avision_ros.io.sources import open_source
from avision_ros.visualization.video import VideoWriter

SECOND_STAMP = 1_700_000_000_223_456_789
HEADER = "frame,label,x,y,w,h\n"


@pytest.fixture
def run_evaluation(avision, tmp_path, monkeypatch):
    """Return a function that gives the metrics or the exit code, without the slow plots."""
    for plot in ("report_confusion", "plot_precision_recall"):
        monkeypatch.setattr(f"avision_ros.experiments.scoring_report.{plot}", lambda *_: None)

    def evaluate(data, table=None, *options, pipeline="tabletop"):
        if table is not None:
            (tmp_path / "labels.csv").write_bytes(table.encode())
            options = (*options, "--labels", tmp_path / "labels.csv")
        out = tmp_path / "out"
        code = avision("evaluate", pipeline, data, "--out", out, "--overwrite", *options)
        return code or json.loads((out / "metrics.json").read_text())

    return evaluate


@pytest.mark.parametrize("variant", [{}, {"laps": 2, "frames": 3}, {"scales": (1, 2)}])
def test_attention_is_scored_against_recorded_ground_truth(
    write_bag, run_evaluation, tmp_path, variant
):
    metrics = run_evaluation(write_bag(tmp_path / "walk", **variant), pipeline="attention")
    assert (metrics["accuracy"], metrics["frames"], metrics["scored"]) == (1, 6, "fixations")


def test_directory_of_bags_is_scored_per_bag(write_bag, avision, red_detector, tmp_path):
    bags, out = tmp_path / "bags", tmp_path / "out"
    write_bag(bags / "a & b", 2), write_bag(bags / "real", truth=False)
    crashed = write_bag(bags / "crashed", 3)
    (crashed / "metadata.yaml").unlink()
    (crashed / "crashed_0.mcap").write_bytes((crashed / "crashed_0.mcap").read_bytes()[:-200])
    assert avision("evaluate", "tabletop", bags, "--out", out) == 0
    metrics = json.loads((out / "metrics.json").read_text())
    assert {name: entry["frames"] for name, entry in metrics["inputs"].items()} == {
        "a & b": 2,
        "crashed": 3,
    }
    assert (metrics["confusion"], len(red_detector.sources)) == ({"disc": {"disc": 5}}, 3)
    html = (out / "report.html").read_text(encoding="utf-8")
    for text in ("a &amp; b", "truncated", "real has no ground_truth/boxes", "confusion.png"):
        assert text in html
    assert "precision_recall.png" in html
    assert metrics["ap50"] == metrics["classes"]["disc"]["ap50"] == 1


@pytest.mark.usefixtures("red_detector")
@pytest.mark.parametrize(
    "table",
    [
        f"{HEADER}2,disc,34,40,21,21\n3,,,,,\n4,(empty),,,,\n",
        "\ufeffMy walk;;\r\n\r\nLabel; FRAME ;X;Y;Width;Height\r\n"
        "Disc;2;34,2;40;21;21\r\n;;;;;\r\nEmpty;4",
        f"stamp\tlabel\tx\ty\tw\th\n{SECOND_STAMP - 19_000_000}\tdisc\t34\t40\t21\t21\n"
        f"{SECOND_STAMP + 121_000_000}\tfar\t1\t1\t9\t9\n'{SECOND_STAMP + 200_000_000}\t(empty)\n",
        "file,frame,label,x,y,w,h,checked\nwalk,2,disc,34,40,21,21,Yes\n.\\walk,4,(empty),,,,,\n"
        "walk,2,disc,34,40,21,21,\nwalk,5,disc,1,1,9,9,yes\nwalk,5,disc,20,1,9,9,no\n",
    ],
)
def test_only_labelled_frames_are_scored_in_any_csv_dialect(
    write_bag, run_evaluation, tmp_path, table
):
    metrics = run_evaluation(write_bag(tmp_path / "walk", truth=False), table)
    figures = [metrics[key] for key in ("frames", "precision", "recall", "false_boxes")]
    assert figures == [2, 0.5, 1, 1]


@pytest.mark.usefixtures("red_detector")
def test_a_stamp_labels_only_its_nearest_frame(write_bag, run_evaluation, tmp_path):
    table = f"stamp,label,x,y,w,h\n{SECOND_STAMP + 49_000_000},disc,34,40,21,21"
    tight = "--set", "stamp_tolerance=1", "--set", "least_overlap=1"
    metrics = run_evaluation(write_bag(tmp_path / "walk"), table, *tight)
    assert (metrics["frames"], metrics["accuracy"]) == (1, 1)


@pytest.mark.usefixtures("red_detector")
@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ("stamp;label;x;y;w;h\n1,7E+18;disc;1;1;9;9", "line 2: the stamp 1,7E+18 was rounded"),
        ("stamp,label,x,y,w,h\n1700000000.2,disc,1,1,9,9", "whole nanoseconds"),
        ("label,x,y,w,h\ndisc,1,1,9,9", "'frame' or a 'stamp'"),
        ("frame,label,x,y,w\n1,disc,1,1,9", "no column 'h'"),
        (f'{HEADER}"1,200",disc,1,1,9,9', "thousands or decimals"),
        (f'{HEADER}"100,000",disc,1,1,9,9', "thousands or decimals"),
        (f"{HEADER}0,disc,1,1,9,9", "counted 1, 2, 3"),
        (f"{HEADER}1,disc,0.5,0.5,0.1,0.1", "in pixels"),
        (f"{HEADER}1,disc,,,,", "give a label with x"),
        (f"{HEADER}1,,1,1,9,9", "the label is empty"),
        (f"{HEADER}1,disc,1,1,9,9\n1,(empty)", "line 3: this frame is (empty)"),
        (f"{HEADER}99,disc,1,1,9,9", "None of the frames"),
        (f"file,{HEADER}wakl,1,disc,1,1,9,9", "there is no 'wakl'"),
    ],
)
def test_invalid_label_table_prints_one_line(
    write_bag, run_evaluation, tmp_path, capsys, table, expected_message
):
    assert run_evaluation(write_bag(tmp_path / "walk", 2), table) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line


@pytest.mark.usefixtures("red_detector")
@pytest.mark.parametrize("kind", ["bag", "bags", "video", "images"])
def test_template_rows_are_scored_only_once_checked(
    write_bag, avision, run_evaluation, tmp_path, capsys, kind
):
    data = write_bag(tmp_path / "bags" / "2024-05-01")
    frames = list(open_source(str(data)))
    if kind == "bags":
        data = write_bag(tmp_path / "bags" / "=b", 1).parent
    elif kind == "video":
        with VideoWriter(data := tmp_path / "walk.mp4") as video:
            for frame in frames:
                video.write(frame.image, frame.stamp)
    elif kind == "images":
        for number, frame in enumerate(frames):
            write_image((data := tmp_path / "images") / "é" / f"-{number}.png", frame.image)
    command = "evaluate", "tabletop", data, "--out", tmp_path / "new", "--every", 2, "--template"
    assert avision(*command) == 0
    assert avision(*command, "--overwrite") == 2
    table = (tmp_path / "new" / "labels.csv").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("new/frames/**/000005.jpg"))) == (kind != "images")
    assert run_evaluation(data, table) == 2
    assert "no checked labels" in capsys.readouterr().err
    metrics = run_evaluation(data, table.replace(",no", ",yes"), "--set", "least_overlap=1")
    assert (metrics["accuracy"], metrics["frames"]) == (1, 3 + (kind == "bags"))


@pytest.mark.usefixtures("red_detector")
def test_a_template_replaces_only_its_own_frames_and_only_on_request(
    write_bag, avision, tmp_path, capsys
):
    (entry := tmp_path / "frames" / "000001.jpg").parent.mkdir()
    entry.write_bytes(b"mine")
    command = (
        "evaluate",
        "tabletop",
        write_bag(tmp_path / "walk", 1),
        "--out",
        tmp_path,
        "--template",
    )
    assert (avision(*command), entry.read_bytes()) == (2, b"mine")
    assert "--overwrite" in capsys.readouterr().err
    assert (avision(*command, "--overwrite"), entry.read_bytes()) == (2, b"mine")
    assert "000001.jpg is not marked" in capsys.readouterr().err
    entry.unlink()
    for _ in range(2):
        assert avision(*command, "--overwrite") == 0
        assert entry.is_file()
        (tmp_path / "labels.csv").unlink()


@pytest.mark.usefixtures("red_detector")
@pytest.mark.parametrize("file", ["may/monday", "monday", ""])
def test_single_nested_bag_is_matched_to_its_labels(write_bag, run_evaluation, tmp_path, file):
    write_bag(tmp_path / "bags" / "may" / "monday", 1)
    assert (
        run_evaluation(tmp_path / "bags", f"file,{HEADER}{file},1,disc,30,40,21,21")["accuracy"]
        == 1
    )


@pytest.mark.usefixtures("red_detector")
def test_thin_boxes_and_unchecked_rows_do_not_invalidate_a_table(
    write_bag, run_evaluation, tmp_path
):
    rows = "1,disc,30,40,21,21,yes\n1,(unknown),9,0,53,1,yes\n2,Disc,1,1,9,9,no\n2,pin,1,1,1,1,no"
    metrics = run_evaluation(
        write_bag(tmp_path / "walk", 2), f"frame,label,x,y,w,h,checked\n{rows}"
    )
    assert (metrics["frames"], metrics["objects"]) == (1, 2)


@pytest.mark.usefixtures("red_detector")
def test_frames_keep_their_numbers_under_a_selection(write_bag, run_evaluation, tmp_path):
    table = f"{HEADER}1,disc,30,40,21,21\n4,disc,42,40,21,21"
    metrics = run_evaluation(
        write_bag(tmp_path / "walk"), table, "--start", 0.25, "--set", "least_overlap=1"
    )
    assert (metrics["accuracy"], metrics["frames"]) == (1, 1)
    assert "match no frame" in metrics["warnings"][0]


def test_images_without_labels_suggest_the_labels_option(
    run_evaluation, red_disc, tmp_path, capsys
):
    write_image(tmp_path / "images" / "a.png", red_disc)
    assert run_evaluation(tmp_path / "images", pipeline="attention") == 2
    assert "--labels" in capsys.readouterr().err


@pytest.mark.usefixtures("red_detector")
def test_ignored_csv_beside_the_labels_is_used_unless_overridden(
    write_bag, run_evaluation, tmp_path, capsys
):
    bag, table = (
        write_bag(tmp_path / "walk", 3),
        f"{HEADER}1,disc,30,40,21,21\n2,(empty)\n3,(empty)",
    )
    (tmp_path / "ignored.csv").write_text("frame,label,x,y,w,h,visibility\n2,disc,34,40,1,9,0.1")
    assert run_evaluation(bag, table)["precision"] == 1 / 2
    assert str(tmp_path / "ignored.csv") in capsys.readouterr().out
    assert run_evaluation(bag, table, "--no-ignored")["precision"] == 1 / 3
    (other := tmp_path / "other.csv").write_text(f"{HEADER}2,disc,34,40,9,9\n3,disc,38,40,9,9")
    assert run_evaluation(bag, table, "--ignored", other)["precision"] == 1
    other.write_text(HEADER)
    assert run_evaluation(bag, table, "--ignored", other)["precision"] == 1 / 3
    assert run_evaluation(bag, table, "--ignored", tmp_path / "missing.csv") == 2
    assert "missing.csv" in capsys.readouterr().err


@pytest.mark.usefixtures("red_detector")
def test_image_with_no_row_has_no_objects_when_there_are_ignore_boxes(
    write_bag, run_evaluation, tmp_path
):
    image = next(iter(open_source(str(write_bag(tmp_path / "walk", 1))))).image
    for name in ("labelled", "pending", "hidden", "unlisted"):
        write_image(tmp_path / "scenes" / f"{name}.png", image)
    table = "file,label,x,y,w,h\nlabelled.png,disc,30,40,21,21\npending.png,,,,,"
    assert run_evaluation(tmp_path / "scenes", table)["frames"] == 1
    (tmp_path / "ignored.csv").write_text("file,label,x,y,w,h\nhidden.png,disc,30,40,5,5")
    metrics = run_evaluation(tmp_path / "scenes", table)
    assert (metrics["frames"], metrics["false_names_per_frame"]) == (3, 1 / 3)
