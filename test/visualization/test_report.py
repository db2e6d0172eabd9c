import csv

import numpy as np

from avision_ros.visualization.report import Report


def test_user_text_is_escaped_in_html_csv_and_plots(tmp_path):
    report = Report("<title>", tmp_path)
    report.add_table("labels", [{"label": "=1+1", "score": -0.5}, {"label": "<b>кружка"}], "<i>")
    with report.add_plot("bars", "Bars") as axes:
        axes.bar([r"$\nonsense$"], [1])
    page = report.save().read_text(encoding="utf-8")

    assert "&lt;b&gt;кружка" in page
    assert "<b>" not in page
    assert "<i>" not in page
    with (tmp_path / "tables" / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["label", "score"], ["'=1+1", "-0.5"], ["<b>кружка", ""]]
    assert (tmp_path / "plots" / "bars.pdf").read_bytes().startswith(b"%PDF")


def test_save_deletes_stale_report_files_but_not_user_files(tmp_path):
    def create_report(image_count):
        report = Report("Pictures", tmp_path)
        report.add_gallery(
            "picture", [(np.full((8, 8, 3), image_count, np.uint8), "")] * image_count
        )
        return report

    def read_output_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*")}

    first = create_report(3)
    first.add_table("scores", [{"score": 1}], "")
    first.save()
    (tmp_path / "figures" / "mine.jpg").touch()
    before, second = read_output_files(), create_report(1)
    assert read_output_files() == before
    second.save()
    assert {path.name for path in read_output_files()} == {
        "report.html",
        "picture-0.jpg",
        "mine.jpg",
    }
    assert not (tmp_path / "tables").exists()


def test_report_never_replaces_a_users_file(tmp_path, caplog):
    (user_table := tmp_path / "tables" / "summary.csv").parent.mkdir()
    user_table.write_text("mine")
    for score in 1, 2:
        report = Report("Scores", tmp_path)
        report.add_table("summary", [{"score": score}], "")
        report.save()
    tables = {path.name: path.read_text("utf-8-sig") for path in user_table.parent.iterdir()}
    assert tables == {"summary.csv": "mine", "summary+.csv": "score\n2\n"}
    assert "summary+.csv" in caplog.text


def test_unsaved_report_leaves_no_file(tmp_path):
    Report("Scores", tmp_path).add_table("summary", [{"score": 1}], "")
    assert not list(tmp_path.iterdir())
