"""Selecting a target on the live view, and naming it."""

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("playwright.sync_api", reason="the page's tests need playwright")

from playwright.sync_api import expect

from avision_ros.outcomes import Status

IMAGE_WIDTH = 320


@pytest.fixture
def open_live_page(pipeline, start_dashboard, open_page):  # noqa: ARG001
    def open_and_wait(**options):
        page = open_page(start_dashboard()[1], **options)
        expect(page.locator("#contours .contour")).to_have_count(2)
        expect(page.locator(".object")).to_have_count(2)
        return page

    return open_and_wait


def locate_pixel(page, x, y):
    box = page.locator("#live").bounding_box()
    scale = box["width"] / IMAGE_WIDTH
    return box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale


def assert_selection(page, pipeline, **expected):
    name, arguments = pipeline.get_call()
    assert name == "select"
    assert arguments.pop("stamp") in pipeline.stamps
    assert arguments == {key: pytest.approx(value, abs=2) for key, value in expected.items()}
    expect(page.locator("#teach-form")).to_have_attribute("data-state", "pinned")


def test_target_is_refined_tracked_and_taught_and_second_request_is_queued(
    pipeline, open_live_page
):
    page = open_live_page()
    page.mouse.click(*locate_pixel(page, 210, 70))
    assert_selection(page, pipeline, points=[210, 70])
    page.mouse.click(*locate_pixel(page, 245, 90))
    assert_selection(page, pipeline, points=[245, 90], region=1)
    page.mouse.click(*locate_pixel(page, 205, 65), button="right")
    assert_selection(page, pipeline, background_points=[205, 65], region=1)
    page.keyboard.insert_text(" Tasse à thé ")
    pipeline.objects[1]["box"] = [150, 20, 40, 40]
    expect(page.locator("#contours .target")).to_have_attribute("points", "150,20 190,20 150,60")
    page.keyboard.press("Enter")
    assert pipeline.get_call() == ("teach", {"label": "Tasse à thé", "region": 1})

    page.mouse.move(*locate_pixel(page, 85, 195))
    page.mouse.down()
    page.mouse.move(*locate_pixel(page, 35, 145), steps=4)
    page.mouse.up()
    page.keyboard.type("cup\n")  # Before the contour has arrived.
    assert pipeline.get_call()[1]["box"] == pytest.approx([35, 145, 50, 50], abs=2)
    assert pipeline.get_call() == ("correct", {"label": "cup", "region": 2})
    expect(page.locator("#live-requests .text")).to_contain_text(["Learning", "waiting its turn"])
    pipeline.finish_request(Status.SUCCEEDED, "Taught.", views=(2, 3))
    expect(page.locator("#live-requests .done img")).to_have_count(2)

    page.get_by_role("button", name="Stop learning cup").click()
    assert pipeline.get_call() == ("cancel", {})
    expect(page.locator(".stopped .text")).to_have_text("Stopped learning “cup”.")
    expect(page.locator("#name")).to_have_value("cup")
    assert pipeline.get_call() == ("select", {"region": 2})
    page.get_by_role("button", name="Not “mug”").click()
    assert pipeline.get_call() == ("reject", {"region": 2})


def test_lost_target_is_rejected_and_typed_label_is_preserved(pipeline, open_live_page):
    page = open_live_page()
    page.mouse.click(*locate_pixel(page, 210, 70))
    assert_selection(page, pipeline, points=[210, 70])
    page.keyboard.type("kiwi")
    pipeline.objects[1]["selected"] = False
    expect(page.locator("#target-state")).to_contain_text("lost")
    expect(page.locator("#contours .target")).to_have_count(0)
    assert pipeline.get_call() == ("deselect", {"region": 1})
    page.keyboard.press("Enter")
    expect(page.locator("#target-state")).to_contain_text("Nothing was learnt for “kiwi”")
    assert not pipeline.has_calls()

    page.mouse.click(*locate_pixel(page, 210, 70))
    assert_selection(page, pipeline, points=[210, 70])
    page.keyboard.press("Enter")
    assert pipeline.get_call() == ("teach", {"label": "kiwi", "region": 1})
    pipeline.finish_request(Status.TARGET_LOST, "It has gone.")
    expect(page.locator(".refused .text")).to_have_text("It has gone.")
    expect(page.locator("#teach-form")).to_have_attribute("data-state", "lost")
    expect(page.locator("#name")).to_have_value("kiwi")
    page.reload()
    expect(page.locator("#name")).to_have_value("kiwi")


def test_keyboard_selects_refines_and_labels_a_target(pipeline, open_live_page):
    page = open_live_page()

    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    page.locator("#live").focus()
    press_keys(*["ArrowRight"] * 5, *["ArrowUp"] * 4, "Enter")
    assert_selection(page, pipeline, points=[223, 81])
    press_keys("Shift+ArrowRight", "Shift+Enter")
    assert_selection(page, pipeline, background_points=[226, 81], region=1)
    press_keys("Escape")
    assert pipeline.get_call() == ("deselect", {"region": 1})
    press_keys("b", *["ArrowLeft"] * 2, *["ArrowUp"] * 2, "Enter")
    assert_selection(page, pipeline, box=[201, 62, 26, 19])
    press_keys("Tab", "e", "g", "g", "Enter")
    assert pipeline.get_call() == ("teach", {"label": "egg", "region": 1})
    page.get_by_role("button", name="Correct mug").press("Enter")
    assert pipeline.get_call() == ("select", {"region": 2})
    expect(page.locator("#name")).to_be_focused()


def test_touch_input_refines_and_the_target_stays_visible(pipeline, open_live_page):
    page = open_live_page(is_phone=True)

    def is_uncovered(selector):
        return page.locator(selector).evaluate(
            """(element) => {
              const { left, top, right, bottom } = element.getBoundingClientRect();
              const corners = [[left + 6, top + 6], [right - 6, bottom - 6]];
              return corners.every(([x, y]) => document.elementFromPoint(x, y) === element);
            }"""
        )

    page.touchscreen.tap(*locate_pixel(page, 60, 170))
    assert_selection(page, pipeline, points=[60, 170])
    page.touchscreen.tap(*locate_pixel(page, 210, 70))  # Far from the target: another object.
    assert_selection(page, pipeline, points=[210, 70])
    assert pipeline.get_call() == ("deselect", {"region": 2})
    expect(page.locator("#name")).not_to_be_focused()
    for button, key in [("#cut", "background_points"), ("#add", "points")]:
        page.tap(button)
        page.touchscreen.tap(*locate_pixel(page, 100, 200))
        assert_selection(page, pipeline, **{key: [100, 200]}, region=1)
    page.tap("#name")
    page.set_viewport_size({"width": 360, "height": 330})  # The keyboard opens.
    page.keyboard.type("ball")
    expect(page.locator("#name")).to_be_in_viewport(ratio=1)
    assert is_uncovered("#live")
    assert is_uncovered("#name")
    page.set_viewport_size({"width": 360, "height": 640})
    page.tap("#teach")
    assert pipeline.get_call() == ("teach", {"label": "ball", "region": 1})
    expect(page.get_by_role("button", name="Stop learning ball")).to_be_in_viewport()
    assert is_uncovered("#live")
