"""The upload page and the playground, in a browser."""

import signal

from playwright.sync_api import expect

import firstsight
from tests.helpers import QUICK, class_folders, picture, save, server

IS_DRAWN = "() => document.querySelector('#results img').naturalWidth > 0"


def test_the_drop_page(client, page, photo, tmp_path):
    (tmp_path / "empty.jpg").touch()
    page.goto(str(client.base_url))
    expect(page.locator("#classes")).to_contain_text("blue, green, red")
    page.set_input_files("input", [photo, tmp_path / "empty.jpg"])
    expect(page.locator(".problem")).to_have_text("empty file")
    expect(page.locator(".guess").first).to_contain_text("green")
    assert photo.name in page.inner_text("#results")


def test_the_playground_page(bare, page):
    def settled():
        page.wait_for_selector("canvas[aria-busy=false]")
        return int(page.inner_text("#status").split("%")[0])

    def colour_at(x, y):
        settled()
        pixel = f"getContext('2d').getImageData({500 + 500 * x}, {500 - 500 * y}, 1, 1).data"
        red, _, blue, _ = page.evaluate(f"[...document.querySelector('canvas').{pixel}]")
        return "orange" if red > blue else "blue"

    page.goto(f"{bare.base_url}/playground")
    page.get_by_role("button", name="Stray point").click()
    assert colour_at(-0.44, 0.48) == "orange"
    page.get_by_label("k", exact=True).fill("5")
    assert colour_at(-0.44, 0.48) == "blue"
    for preset in ("Quadrants", "Ring", "Three modes"):
        page.get_by_role("button", name=preset).click()
        assert settled() < 80
        page.get_by_text("k-NN", exact=True).click()
        page.get_by_label("k", exact=True).fill("1")
        assert settled() == 100

    page.get_by_role("button", name="Clear").click()
    canvas = page.locator("canvas")
    canvas.click(position={"x": 100, "y": 176})
    page.locator("#palette label").nth(1).click()
    canvas.click(position={"x": 250, "y": 176})
    assert colour_at(-0.9, 0.5) == "blue"
    canvas.drag_to(
        canvas, source_position={"x": 250, "y": 176}, target_position={"x": 20, "y": 176}
    )
    assert colour_at(-0.9, 0.5) == "orange"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_stranger_is_marked_and_a_tiff_gets_its_picture_and_heat_map(client, page, tmp_path):
    page.goto(str(client.base_url))
    page.set_input_files("input", save(tmp_path / "odd.tif", picture().point(lambda _: 255)))
    expect(page.locator(".unfamiliar")).to_have_text("Unlike anything it was trained on")
    expect(page.locator(".guess")).to_have_count(3)
    page.wait_for_function(IS_DRAWN)
    before = page.get_attribute("#results img", "src")
    page.get_by_role("button", name="evidence").click()
    expect(page.locator("#results")).to_contain_text("Yellow")
    assert page.get_attribute("#results img", "src") != before


def test_a_dropped_folder_is_searched_and_counted(client, page, photos):
    (photos / "notes.txt").touch()
    page.goto(str(client.base_url))
    browser, data = page.context.new_cdp_session(page), {"items": [], "files": [str(photos)]}
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": 150, "y": 150, "data": data | {"dragOperationsMask": 1}}
        browser.send("Input.dispatchDragEvent", event)
    expect(page.locator("#count")).to_have_text("24 photos")
    expect(page.locator("#results")).to_contain_text("photos/red/red0.png")
    expect(page.locator(".problem")).to_have_count(0)


def test_the_drop_page_outlives_its_server(saved_run, page, photo, tmp_path):
    other = class_folders(tmp_path / "photos", colours=["red", "green"])
    firstsight.train(other, output=tmp_path / "run", test_size=0, **QUICK)
    with server("serve", saved_run) as client:
        page.goto(str(client.base_url))
        expect(page.locator("#classes")).to_contain_text("blue")
    page.set_input_files("input", photo)
    expect(page.locator(".problem")).to_contain_text("not answering")
    with server("serve", tmp_path / "run", "--port", client.base_url.port):
        expect(page.locator("#classes")).to_have_text("This model knows green, red.")
        page.get_by_role("button", name="Try again").click()
        expect(page.locator(".guess").first).to_contain_text("green")


def test_the_playgrounds_controls_and_picture_agree_after_back(bare, page):
    page.goto(f"{bare.base_url}/playground")
    page.get_by_text("SVM", exact=True).click()
    page.goto(f"{bare.base_url}/health")
    page.go_back()
    page.wait_for_selector("canvas[aria-busy=false]")
    assert page.is_checked("[value=svm]") == ("objective" in page.inner_text("#status"))


def test_the_playground_dims_while_it_waits_and_presets_reset_it(bare, page):
    page.goto(f"{bare.base_url}/playground")
    expect(page.locator("#status")).to_contain_text("100%")
    page.get_by_label("k", exact=True).fill("25")
    bare.process.send_signal(signal.SIGSTOP)
    try:
        page.get_by_role("button", name="Stray point").click()
        expect(page.locator("canvas.waiting")).to_be_visible()
        expect(page.locator("#status")).not_to_contain_text("right")
    finally:
        bare.process.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_contain_text("100%")
    expect(page.locator("canvas.waiting")).to_have_count(0)
    expect(page.locator("#points")).to_have_text("55 points, of at most 500.")
    expect(page.locator("legend", has_text="Neighbours")).to_contain_text("k = 1 (at most 25)")
