"""The exported site, in Chromium."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

import firstsight
from firstsight.export import web
from tests.features.tiny import tiny_dinov2
from tests.helpers import COLOURS, QUICK, lacking, picture, save

LABELS = {
    "classes": lambda n: f"<b>{n}",
    "grades": lambda n: n,
    "tags": lambda n: ["cool", str(n)] if n < 2 else ["warm"],
    "numbers": lambda n: 10.5 * n,
    "defects": lambda n: "bad" if n else "good",
}
ASK = """async (name) => {
  const model = await (await import("./firstsight.js")).load();
  return model.predict(await (await fetch(name)).blob());
}"""


@pytest.fixture(scope="module")
def runtime():
    return web._runtime_files() if shutil.which("npm") else lacking("needs npm on the PATH")


@pytest.fixture
def site(runtime, monkeypatch, command, tmp_path):
    monkeypatch.setattr(web, "derived", lambda *_: runtime)

    @contextmanager
    def served(run):
        assert command("export", run, "--web", "-o", tmp_path / "site")[0] == 0
        handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()

    return served


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, rel=0.05, abs=0.03) if isinstance(value, float) else value


@pytest.mark.parametrize("kind", LABELS)
def test_the_page_answers_as_predict_does(kind, site, page, tmp_path):
    images = [picture(colour, seed) for seed in range(10) for colour in COLOURS]
    flags = {"features": "pixels", "size": 4, "target": kind}
    if kind in ("defects", "classes"):
        flags = {"features": f"{tiny_dinov2(tmp_path / 'tiny', depth=3)}:int4", "size": 28}
    flags |= {"defects": {"normal": "good"}, "tags": QUICK}.get(kind, {})
    labels = [LABELS[kind](n % 3) for n in range(30)]
    model = firstsight.train((images, labels), output=tmp_path / "run", test_size=0, **flags).model
    with site(tmp_path / "run") as address:
        (exif := picture().getexif())[274] = 6
        photo = save(tmp_path / "site/a.png", picture("green", 77), exif=exif)
        page.goto(address)
        expect(page.locator("#status")).to_contain_text("is ready")
        (expected,) = model.predict_details(photo)
        found = page.evaluate(ASK, "a.png") | {"path": str(photo)}
        if "top" in found:  # the unlikely classes may change places
            found["top"], expected["top"] = found["top"][:1], expected["top"][:1]
        assert found == approximately(expected)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.set_input_files("#files", [photo, tmp_path / "site/model.json"])
        expect(page.locator("#answers figure")).to_have_count(2)
        assert str(expected.get("label", "")) in page.inner_text("#answers b")
        assert "cannot read model.json" in page.inner_text("#answers")
        assert all(url.startswith("blob:") for url in requests)


def test_the_camera_is_answered_and_a_damaged_model_is_named(site, page, saved_run, tmp_path):
    page.add_init_script("""navigator.mediaDevices.getUserMedia = async () => {
      const canvas = document.createElement("canvas"), context = canvas.getContext("2d");
      context.fillStyle = "rgb(200, 50, 40)";
      setInterval(() => context.fillRect(0, 0, 300, 150), 30);
      const real = createImageBitmap;  // Chromium's first frame is sometimes unreadable
      createImageBitmap = async () => {
        createImageBitmap = real;
        throw new DOMException("", "InvalidStateError");
      };
      return canvas.captureStream();
    }""")
    with site(saved_run) as address:
        page.goto(address)
        page.click("#camera")
        expect(page.locator("#live b")).to_have_text("red")
        page.click("#camera")
        expect(page.locator("#live")).to_be_hidden()
        (file := tmp_path / "site/model.onnx").write_bytes(file.read_bytes()[:-1] + b"x")
        page.route("**/model.onnx", lambda route: route.fulfill(path=file))
        page.reload()
        expect(page.locator("#status")).to_contain_text("damaged")
