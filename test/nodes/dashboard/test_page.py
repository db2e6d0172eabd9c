"""What the page shows, and its controls other than pointing."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("playwright.sync_api", reason="the page's tests need playwright")

from playwright.sync_api import expect
from std_msgs.msg import String

from avision_ros.outcomes import Status
from avision_ros.ros.messages.conversion import create_jpeg_message

MARKUP = "<img src=x onerror=alert(1)>&amp;"
IMAGE_TOPICS = ["image", "saliency", "top_down", "retina/cortical"]


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def test_scene_is_shown_as_text_and_only_subscribed_while_visible(
    probe, pipeline, start_dashboard, open_page
):
    def list_subscribed():
        count_subscribers = probe.node.count_subscribers
        return [t for t in IMAGE_TOPICS if count_subscribers(f"{probe.namespace}/{t}")]

    pipeline.labels = [MARKUP]
    pipeline.add_object(2, MARKUP, [40, 150, 40, 40])
    pipeline.add_object(3, "cup", [100, 150, 40, 40], certain=False)
    pipeline.add_object(4, "pen", [160, 150, 40, 40], verified=False)
    pipeline.add_object(5, "key", [0, 0, 9, 9], present=False, last_seen=0)
    _, address = start_dashboard()
    assert not list_subscribed()
    page = open_page(address)
    expect(page.locator("#names span")).to_have_text([MARKUP, "cup?", "pen"])
    expect(page.locator(".object h3")).to_have_text(["unknown 1", MARKUP, "cup?", "pen", "key"])
    expect(page.locator(".badge")).to_have_text(["", "", "uncertain", "not verified", "gone"])
    expect(page.locator("#plan text")).to_have_text([MARKUP[:20], "cup?", "pen"])
    for selector in (".toggle", "#events .text", "[aria-current=true] h3"):
        expect(page.locator(selector)).to_have_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page.locator("#contours .named")).to_have_attribute("points", "40,150 80,150 40,190")
    expect(page.locator(".gone p")).to_have_text(["30° right, 30° down", "seen 1 min ago"])
    expect(page.locator(".notice:visible")).to_have_count(0)
    pixel = "c => [...c.getContext('2d').getImageData(220, 80, 1, 1).data]"
    assert page.locator("#live canvas").evaluate(pixel) == pytest.approx([220, 30, 30, 255], abs=9)
    expect(page.locator("#nodes th")).to_have_text(["dashboard", "retina", "saccade"])
    expect(page.locator("#nodes")).to_contain_text("no input for 9 s")

    expect(page.get_by_text("Head held")).to_be_visible()
    for button, expected in [
        ("Hold head", ("hold", True)),
        ("Release", ("hold", False)),
        ("Look at unknown 1", ("look", {"region": 1})),
        ("Follow unknown 1", ("follow", {"region": 1})),
        ("Free the gaze", ("follow", {})),
    ]:
        press_button(page, button)
        assert pipeline.get_call() == expected
    pipeline.has_head, pipeline.is_paused = False, True
    press_button(page, "Resume")
    assert pipeline.get_call() == ("pause", False)
    expect(page.get_by_text("Head held")).to_be_hidden()
    expect(page.get_by_text("Hold head")).to_be_hidden()

    page.set_viewport_size({"width": 320, "height": 600})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.locator("summary").first.press("Enter")
    probe.wait_until(lambda: list_subscribed() == ["image", "top_down", "retina/cortical"])
    page.goto("about:blank")
    probe.wait_until(lambda: not list_subscribed())


def test_library_is_edited_by_keyboard(pipeline, start_dashboard, open_page):
    pipeline.labels = ["cup", "mug"]
    page = open_page(start_dashboard()[1])
    press_button(page, "Views of mug")
    press_button(page, "Remove view 2 of mug")
    assert pipeline.get_call() == ("remove_view", {"id": 2})
    expect(page.locator("#labels .views img")).to_have_count(2)
    expect(page.locator("#library-panel")).to_be_focused()
    expect(page.locator("#last-change")).to_have_text("remove view 2")
    page.get_by_role("button", name="Undo").dblclick()
    assert pipeline.get_call() == ("undo", {"change_id": pipeline.history[0]["id"]})

    press_button(page, "Rename mug")
    page.keyboard.type("cup\n")
    assert pipeline.get_call() == ("rename", {"label": "mug", "new_label": "cup"})
    expect(page.locator(".refused .text")).to_have_text("'cup' is taken.")
    page.keyboard.type(" 2\n")
    assert pipeline.get_call() == ("rename", {"label": "mug", "new_label": "cup 2"})
    press_button(page, "Forget cup 2")
    assert pipeline.get_call() == ("forget", {"label": "cup 2"})

    press_button(page, "Delete for good…")
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    press_button(page, "Forget cup")
    assert pipeline.get_call() == ("forget", {"label": "cup"})
    press_button(page, "Delete for good…")
    press_button(page, "Delete for good")
    assert pipeline.get_call() == ("purge", {})


def test_find_request_state_is_shared_between_browsers_and_cancellable(
    pipeline, start_dashboard, open_page
):
    process, address = start_dashboard()
    first, second = open_page(address), open_page(address)
    expect(second.locator("#connection")).to_have_text("Connected")
    press_button(first, "Find mug")
    assert pipeline.get_call() == ("find", {"label": "mug"})
    for page in (first, second):
        expect(page.locator(".find")).to_have_text("Stop")
    first.keyboard.press("Enter")
    assert pipeline.get_call() == ("cancel", {})
    for page in (first, second):
        expect(page.locator(".stopped .text")).to_have_text("Stopped looking for “mug”.")
        expect(page.locator(".refused")).to_have_count(0)

    press_button(second, "Find mug")
    pipeline.get_call()
    pipeline.finish_request(Status.NOT_FOUND, f"{MARKUP} was not found.")
    expect(first.locator(".refused .text")).to_have_text(f"{MARKUP} was not found.")
    press_button(second, "Find mug")
    pipeline.get_call()
    process.terminate()
    assert process.wait(30) == 0  # It does not wait for the search.


def test_https_keeps_the_token_secret_and_a_reconnection_keeps_typed_text(
    probe, start_dashboard, open_page, capfd
):
    process, address = start_dashboard(host="127.0.0.2")
    token = Path(os.environ["ROS_HOME"], "avision_ros", "dashboard.token").read_text().strip()
    page = open_page(address.replace("https", "http"), ignore_https_errors=True)
    assert page.url == address
    page.get_by_label("Token", exact=True).fill("wrong")
    page.keyboard.press("Enter")
    page.get_by_text("not the right one").wait_for()
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#connection")).to_have_text("Connected")
    page.locator("#name").press_sequentially("tea")
    process.terminate()
    assert process.wait(30) == 0
    page.get_by_text("Reconnecting").wait_for()
    page.keyboard.type("\npot")

    start_dashboard(host="127.0.0.2", port=urlsplit(address).port)
    wide = np.zeros((100, 2000, 3), np.uint8)

    def publish_frame():
        probe.publish("image/compressed", create_jpeg_message(probe.create_header(), wide))
        probe.publish("results", String(data="not JSON"))

    probe.wait_until(page.locator("#live .notice[hidden]").count, publish_frame)
    expect(page.locator("#name")).to_have_value("teapot")
    expect(page.locator("#name")).to_be_focused()
    log = "".join(capfd.readouterr())
    assert address in log
    assert "Traceback" not in log
    assert token not in log + address + page.url
