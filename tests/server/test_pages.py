"""The upload page and the playground, in a browser."""

import math
import re
import signal

import pytest
from playwright.sync_api import expect

from firstsight.data.files.walk import list_images
from tests.helpers import picture, save

IS_DRAWN = "() => document.querySelector('#results img').naturalWidth > 0"
TOPS = "(cards) => cards.map((card) => card.offsetTop)"
HEALTH = {
    "model": "one",
    "kind": "classes",
    "classes": ["a", "b"],
    "decision": [0, 0],
    "suffixes": [],
}
ANSWER = {
    "label": "a",
    "top": [{"label": "a", "confidence": 0.9}, {"label": "b", "confidence": 0.1}],
}


@pytest.fixture
def mock(bare, page, photo):
    """The upload page, on a server that a test can change. A route that is None never answers."""
    routes = {"health": dict(HEALTH), "predict": ANSWER, "picture": photo, "held": [], "asked": []}

    def answer(route):
        routes["asked"].append(route.request.url)
        name = re.search(r"\d/(\w+)", route.request.url)[1]
        if (content := routes[name]) is None:
            routes["held"].append(route)
        elif name != "health" and "model" not in routes["health"]:
            route.fulfill(status=404, json={"detail": "No model is loaded."})
        elif name == "picture" and f"of_model={routes['health']['model']}" not in route.request.url:
            route.fulfill(status=409, json={"detail": "The server now has another model."})
        elif name == "picture":
            route.fulfill(path=content) if content else route.abort()
        elif name == "predict":
            route.fulfill(json={"model": routes["health"]["model"], "predictions": [content]})
        else:
            route.fulfill(json=content)

    page.route(re.compile(r"\d/(health|predict|picture)(\?|$)"), answer)
    page.clock.install()
    page.goto(f"{bare.base_url}/static/predict.html")
    expect(page.locator("#classes")).to_contain_text("a, b")
    yield routes
    page.unroute_all(behavior="ignoreErrors")


def become(mock, page, **health):
    """The server starts again, and the page hears of it."""
    mock["health"] = {name: value for name, value in (HEALTH | health).items() if value is not None}
    with page.expect_response(lambda response: response.json() == mock["health"]):
        page.clock.run_for(2100)


def drop(page, path):
    browser = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 150, "y": 150, "data": data})


def test_the_drop_page(client, page, photo, tmp_path):
    (tmp_path / "empty.jpg").touch()
    page.goto(str(client.base_url))
    expect(page.locator("#classes")).to_contain_text("blue, green, red")
    page.set_input_files("input", [photo, tmp_path / "empty.jpg"])
    expect(page.locator("#results .problem")).to_have_text("empty file")
    expect(page.locator(".guess").first).to_contain_text("green")
    assert photo.name in page.inner_text("#results")
    expect(page.locator("#count")).to_have_text("1 photo, 1 failed")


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


def test_a_dropped_folder_gives_the_files_that_predict_takes(client, page, tmp_path):
    folder = tmp_path / "photos"
    for name in ("a/1.jpg", "a/b/2.JPE", "3.scan", "4", "@eaDir/1.jpg/THUMB.jpg", "5.thm", "~$6"):
        save(folder / name, format="JPEG")
    for name in ("notes.txt", "raw.DNG", "LICENSE"):
        (folder / name).write_text("words")
    with (folder / "huge.tif").open("wb") as sparse:
        sparse.truncate(3_000_000_000)
    page.goto(str(client.base_url))
    drop(page, folder)
    expect(page.locator("#count")).to_have_text("4 photos, 1 failed")
    names = [f"photos/{name}" for name in list_images(folder).images]
    assert page.locator(".name").all_inner_texts() == names
    expect(page.locator("#results .problem")).to_contain_text("has 3,000 MB")
    expect(page.locator("#left-out")).to_contain_text(": photos/raw.DNG.")


def test_cards_keep_their_places_and_a_stalled_server_is_noticed(mock, page, photo):
    mock["predict"] = mock["health"] = None
    page.set_input_files("input", [photo] * 3)
    places = page.eval_on_selector_all("article", TOPS)
    for _ in range(3):
        page.clock.run_for(8000)
    expect(page.locator("#classes")).to_contain_text("not answering")
    expect(page.locator("#count")).to_have_text("0 photos, 3 failed")

    mock.update(health=HEALTH, predict=ANSWER)
    next(route for route in mock["held"] if "health" in route.request.url).fulfill(json=HEALTH)
    expect(page.locator("#classes")).to_contain_text("a, b")
    page.get_by_role("button", name="Try again").first.click()
    expect(page.locator("#count")).to_have_text("3 photos")
    assert page.eval_on_selector_all("article", TOPS) == places


def test_a_heat_map_can_be_tried_again_and_hidden_and_is_its_own_models(mock, page, photo):
    page.set_input_files("input", [photo] * 2)
    first, second = (page.locator("article").nth(place) for place in (0, 1))
    expect(page.locator("#count")).to_have_text("2 photos")
    photos = [card.locator("img").get_attribute("src") for card in (first, second)]
    mock["picture"] = False
    first.get_by_role("button", name="Show").click()
    expect(first).to_contain_text("not answering")
    mock["picture"] = photo
    first.get_by_role("button", name="Show").click()
    expect(first.locator("img")).not_to_have_attribute("src", photos[0])
    first.get_by_role("button", name="Hide").click()
    expect(first.locator("img")).to_have_attribute("src", photos[0])

    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))  # so only the click finds it out
    page.evaluate("fetch('/health').then(() => {})")  # answered after any check already under way
    mock["health"]["model"] = "two"
    second.get_by_role("button", name="Show").click()
    expect(second).to_contain_text("no longer has")
    expect(second.locator("img")).to_have_attribute("src", photos[1])
    second.get_by_role("button", name="Ask the new model").click()
    expect(page.get_by_role("button", name="Show")).to_have_count(2)

    photo.unlink()
    first.get_by_role("button", name="Show").click()
    expect(first).to_contain_text("has been moved")


def test_maps_take_turns_so_that_the_server_is_still_heard(mock, page, photo):
    page.set_input_files("input", [photo] * 14)
    expect(page.locator("#count")).to_have_text("14 photos")
    mock["picture"] = None
    page.eval_on_selector_all(".map button", "(all) => all.forEach((button) => button.click())")
    expect(page.get_by_text("Waiting for the map")).to_have_count(14)
    become(mock, page)
    assert len(mock["held"]) == 1
    mock["picture"] = photo
    mock["held"][0].fulfill(path=photo)
    expect(page.get_by_text("Yellow marks")).to_have_count(14)


def test_answers_outlast_a_server_with_no_model_and_notes_follow_the_model(mock, page, photo):
    card, again = page.locator("article").last, page.get_by_role("button", name="Ask the new")
    page.set_input_files("input", photo)
    expect(card).to_contain_text("90.0%")
    become(mock, page, model="two")
    expect(again).to_be_visible()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))  # so only the click finds it out
    page.evaluate("fetch('/health').then(() => {})")
    del mock["health"]["model"]
    again.click()
    expect(card).to_contain_text("No model is loaded")
    become(mock, page, model=None)
    expect(again).to_be_hidden()
    expect(card).to_contain_text("90.0%")
    page.set_input_files("input", photo)
    expect(page.locator("#count")).to_have_text("1 photo, 1 failed")

    become(mock, page, model="one")
    expect(card).not_to_contain_text("no longer has")
    expect(card.get_by_role("button", name="Show")).to_be_visible()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#count")).to_have_text("2 photos")


def test_each_kind_of_answer_says_why(mock, page, photo):
    def card_for(answer, **health):
        become(mock, page, **health)
        mock["predict"] = answer
        page.set_input_files("input", photo)
        expect((card := page.locator("article").first).locator(".map")).to_be_visible()
        return card

    top = [{"label": "b", "confidence": 0.1}, {"label": "a", "confidence": 0.9}]
    card = card_for({"label": "b", "top": top, "value": 1.1}, decision=[0, math.log(20)])
    expect(card).to_contain_text("favour “b”: its chance counts 20 times as much")
    expect(card).to_contain_text("Expected grade: 1.10")

    card = card_for({"value": 312345.6, "interval": [2e5, 4.5e5], "unit": "$"}, kind="numbers")
    expect(card).to_contain_text("$312,34690% interval: $200,000 to $450,000")

    card = card_for({"label": "defect", "score": 1250.5, "threshold": 0.00125}, kind="defects")
    assert card.get_by_text("defect", exact=True).bounding_box()["height"] < 30

    tags = {"labels": ["b"], "probabilities": {"a": 0.47, "b": 0.44}}
    card = card_for(tags, kind="tags", decision=[0, math.log(3)])
    expect(card.locator(".guess")).to_have_text(["✓ b44.0% needs 25.0%", "a47.0% needs 50.0%"])
    mock["picture"] = None
    with page.expect_request("**/picture?*label=b"):
        card.get_by_role("button", name="Show").click()
    card.get_by_label("Tag to show").select_option("a")  # while the map for b is on its way
    mock["picture"] = photo
    mock["held"][0].fulfill(path=photo)
    expect(card).to_contain_text("evidence for a.")
    assert [url[-1] for url in mock["asked"] if "label=" in url] == ["b", "a"]


def test_the_playground_by_keys_with_a_way_back_to_the_answers(client, page, photo):
    (uploads := page).goto(str(client.base_url))
    uploads.set_input_files("input", photo)
    with uploads.expect_popup() as opened:
        uploads.get_by_role("link", name="Playground").click()
    (page := opened.value).wait_for_selector("canvas[aria-busy=false]")
    page.get_by_role("button", name="Clear").click()
    page.locator("canvas").click(button="right")
    page.locator("canvas").focus()
    for key in ("Enter", "2", "ArrowRight", "ArrowRight", "Enter", "ArrowUp", "Enter", "Delete"):
        page.keyboard.press(key)
    expect(page.locator("#points")).to_contain_text("2 points")
    with page.expect_request(
        lambda request: [0, -0.05, 0] in request.post_data_json["points"]
    ) as sent:
        for key in ("n", "Shift+ArrowDown"):
            page.keyboard.press(key)
    assert sent.value.post_data_json["points"] == [[0, -0.05, 0], [0.1, 0, 1]]
    with page.expect_event("close"):
        page.get_by_role("link", name="Back").evaluate(
            "(link) => setTimeout(() => link.click(), 50)"
        )
    expect(uploads.locator(".guess").first).to_contain_text("green")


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
