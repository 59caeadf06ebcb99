"""Downloads, from a small hub of the tests' own that serves a tiny SigLIP."""

import io
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import sentencepiece
from huggingface_hub import constants, hf_hub_download
from safetensors.numpy import load_file

from firstsight.features.choose import backbone
from firstsight.features.halves import copy_half
from firstsight.features.hub import first_hub_file, hub_file, published_weights
from firstsight.features.transformer.siglip_text import Captions
from firstsight.features.weights import (
    PUBLISHED,
    WEIGHTS,
    Half,
    Published,
    Vocabulary,
    WeightsUnavailable,
    file_hash,
)
from firstsight.utils.progress import watching
from tests.features.tiny import WIDTH, tiny_siglip
from tests.helpers import picture

REPOSITORY, REVISION, TOKENS = "tests/tiny", "7" * 40, 14_000


class Files(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, path = self.server, self.server.folder / self.path.rpartition("/")[2]
        hub.paths.add(self.path)
        if hub.troubles and (trouble := hub.troubles.pop(0)):
            return self.send_error(trouble) if trouble != "drop" else self.connection.close()
        if not path.exists():
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            return self.end_headers()
        content, status = path.read_bytes(), hub.status
        if (wanted := re.findall(r"\d+", self.headers["Range"] or "")) and hub.takes_ranges:
            content, status = content[int(wanted[0]) : int(wanted[1]) + 1], 206
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", file_hash(path))
        self.end_headers()
        return content

    def do_GET(self):
        content = (self.do_HEAD() or b"")[: self.server.breaks_after]
        self.server.sent += len(content)
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder, vocabulary = tiny_siglip(tmp_path_factory.mktemp("hub") / "tiny", TOKENS), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["a red box", "a blue shoe"]),
        model_writer=vocabulary,
        model_type="char",
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(vocabulary.getvalue())
    for half in ("vision", "text"):
        copy_half(folder / WEIGHTS, half, folder.parent / half)
    return folder


@pytest.fixture
def published(source, monkeypatch):
    def described(path):
        return file_hash(path), path.stat().st_size

    halves = {half: Half(*described(source.parent / half)) for half in ("vision", "text")}
    vocabulary = Vocabulary("spiece.model", file_hash(source / "spiece.model"), TOKENS)
    whole = described(source / WEIGHTS)
    row = Published("siglip", REPOSITORY, REVISION, *whole, WIDTH, halves, vocabulary)
    monkeypatch.setitem(PUBLISHED, "tiny", row)
    return row


def use_port(port, monkeypatch):
    address = f"http://127.0.0.1:{port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture(autouse=True)
def hub(source, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Files)
    vars(server).update(folder=source, status=200, takes_ranges=True, breaks_after=None, sent=0)
    server.troubles, server.paths = [], set()
    monkeypatch.setattr("firstsight.features.hub._FIRST_WAIT", 0.01)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    use_port(server.server_port, monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("firstsight.features.transformer.backbone.derived", lambda _, make: make())
    yield server
    server.shutdown()
    server.server_close()


def test_only_the_vision_half_comes_until_a_caption_is_asked_for(hub, source, published):
    tiny, whole = backbone("tiny", 48), backbone(str(source), 48)
    promised, captions = tiny.download_bytes(), Captions(tiny)
    np.testing.assert_array_equal(tiny(picture()), whole(picture()))
    assert hub.sent == pytest.approx(promised, rel=0.02)
    assert promised < published.size / 4
    assert tiny.download_bytes() == 0
    np.testing.assert_array_equal(captions(["a red box"]), Captions(whole)(["a red box"]))


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_half_holds_the_publishers_tensors(hub, source, published, takes_ranges):
    hub.takes_ranges = takes_ranges
    expected = {name: a for name, a in load_file(source / WEIGHTS).items() if "vision" in name}
    np.testing.assert_equal(load_file(published_weights(published)), expected)


def test_a_whole_file_in_the_hubs_cache_is_used(hub, published):
    path = hf_hub_download(REPOSITORY, WEIGHTS, revision=REVISION)
    hub.sent = 0
    assert backbone("tiny").download_bytes() == 0
    assert {str(published_weights(published, half)) for half in ("vision", "text")} == {path}
    assert hub.sent == 0


def test_a_folder_exported_from_the_half_needs_no_hub_for_images(hub, published, tmp_path):
    tiny = backbone("tiny", 48)
    expected, caption = tiny(picture()), Captions(tiny)(["a red box"])
    copy = tiny.with_weights_in(tmp_path / "weights")
    assert (tmp_path / "weights" / WEIGHTS).stat().st_size == published.halves["vision"].size
    np.testing.assert_array_equal(Captions(backbone(copy.path))(["a red box"]), caption)
    hub.status, constants.HF_HUB_CACHE = 403, str(tmp_path / "empty")
    np.testing.assert_array_equal(copy(picture()), expected)
    with pytest.raises(WeightsUnavailable):
        Captions(copy).prepare()


def test_a_folder_without_its_vocabulary_takes_the_published_one(source, published, tmp_path):
    bare = tiny_siglip(tmp_path / "bare", TOKENS)
    vectors = [Captions(backbone(str(folder)))(["a red box"]) for folder in (bare, source)]
    np.testing.assert_array_equal(*vectors)


def test_ctrl_c_stops_a_download_which_then_goes_on_from_there(hub, published):
    def interrupt(task, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with watching(interrupt), pytest.raises(KeyboardInterrupt):
        published_weights(published, "text")
    hub.sent, steps = 0, []
    with watching(lambda *step: steps.append(step)):
        assert file_hash(published_weights(published, "text")) == published.halves["text"].sha256
    assert hub.sent == pytest.approx(published.halves["text"].size - 2e6, rel=0.02)
    assert steps == [("Downloading tiny (MB)", done, 2) for done in range(3)]


def test_a_connection_that_keeps_breaking_still_brings_the_file(hub, source):
    hub.breaks_after = 1_500_000
    assert hub_file(REPOSITORY, REVISION, WEIGHTS).read_bytes() == (source / WEIGHTS).read_bytes()


@pytest.mark.parametrize("trouble", [429, 503, "drop"])
def test_a_bad_moment_is_waited_out_and_nothing_else_is_asked_for(hub, published, trouble):
    hub.troubles = [trouble, None] * 4
    assert file_hash(published_weights(published)) == published.halves["vision"].sha256
    assert not hub.troubles
    assert hub.paths == {f"/{REPOSITORY}/resolve/{REVISION}/{WEIGHTS}"}


def test_threads_share_one_download(hub, published):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(hub_file, [REPOSITORY] * 3, [None] * 3, [WEIGHTS] * 3))) == 1
    assert hub.sent == published.size


@pytest.mark.parametrize("name", [WEIGHTS, "config.json"])
def test_a_truncated_file_is_fetched_again(source, name):
    with open(hf_hub_download(REPOSITORY, name), "r+b") as file:  # noqa: PTH123
        file.truncate(100)
    assert hub_file(REPOSITORY, None, name).read_bytes() == (source / name).read_bytes()


def test_a_file_that_the_repository_lacks_is_passed_over_also_offline():
    path = first_hub_file(REPOSITORY, None, ["missing.safetensors", WEIGHTS])
    assert (path.parent.name, path.name) == (REVISION, WEIGHTS)
    constants.HF_HUB_OFFLINE = True
    assert first_hub_file(REPOSITORY, None, ["missing.safetensors", WEIGHTS]) == path


def test_a_truncated_half_counts_as_missing(published):
    path = published_weights(published)
    path.write_bytes(path.read_bytes()[:-1])
    assert backbone("tiny").download_bytes() == published.halves["vision"].size
    assert file_hash(published_weights(published)) == published.halves["vision"].sha256


def test_wrong_bytes_are_refused_and_not_kept(published, tmp_path):
    with pytest.raises(WeightsUnavailable, match="not the expected vision"):
        published_weights(published._replace(halves={"vision": Half("0" * 64, 1)}))
    assert not list((tmp_path / "hub").rglob("*vision*"))


@pytest.mark.parametrize("cause", ["403 Forbidden", "HF_HUB_OFFLINE", "refused", "cannot write"])
def test_a_failure_is_quick_and_gives_its_cause(hub, published, tmp_path, monkeypatch, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if cause == "refused":
            use_port(deaf.getsockname()[1], monkeypatch)
        elif cause == "cannot write":
            (tmp_path / "hub").touch()
        hub.status, constants.HF_HUB_OFFLINE = 403, cause == "HF_HUB_OFFLINE"
        start = time.monotonic()
        with pytest.raises(WeightsUnavailable, match=f"{cause}.*--features hog"):
            backbone("tiny").prepare()
    assert time.monotonic() - start < 10
