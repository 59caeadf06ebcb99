import io
import os
import socket
from base64 import b64decode
from contextlib import ExitStack

import numpy as np
import pytest
from fastapi.testclient import TestClient

import firstsight
from firstsight.server import request_limits
from firstsight.server.app import create_app
from tests.helpers import QUICK, class_folders, picture
from tests.server.helpers import on_a_thread


def test_predictions_equal_the_librarys(client, saved_run, photo):
    files = [("file", (name, photo.read_bytes())) for name in ("a.jpg", "../b.jpg")]
    rows = client.post("/predict", files=files).json()["predictions"]
    assert [(row["path"], row["label"]) for row in rows] == [
        ("a.jpg", "green"),
        ("../b.jpg", "green"),
    ]
    assert rows[0]["confidence"] == pytest.approx(
        firstsight.load(saved_run).predict_proba(photo).max()
    )


def test_a_map_is_refused_for_another_models_answer(client, photo):
    files, own = {"file": photo.read_bytes()}, client.get("/health").json()["model"]
    for model, status in ((own, 200), ("other", 409)):
        response = client.post(f"/picture?heatmap=true&of_model={model}", files=files)
        assert response.status_code == status


def test_health_and_description(client):
    assert client.get("/health").json()["classes"] == ["blue", "green", "red"]
    assert (
        "multipart/form-data"
        in client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]["content"]
    )


def test_bad_uploads_get_a_4xx_with_the_cause(client, photo):
    good = photo.read_bytes()
    for request, status, cause in [
        ({"files": [("file", good), ("file", ("cut.jpg", good[:900]))]}, 422, "cut.jpg: truncated"),
        ({"files": {"file": ("a.jpg", b"")}}, 422, "empty file"),
        ({"files": {"image": good}}, 422, "file: Field required"),
        ({"data": {"file": str(photo)}}, 422, "Expected UploadFile"),
        ({"files": [("file", good)] * 33}, 413, "32 files"),
        ({"files": {"file": good}, "params": {"top": 0}}, 422, "top"),
        (
            {"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}},
            400,
            "",
        ),
    ]:
        response = client.post("/predict", **request)
        assert response.status_code == status
        assert cause in response.json()["detail"]


def started_upload(client, length):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=30)
    connection.sendall(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n"
        b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % length
    )
    return connection


def test_size_is_limited_whether_declared_or_not(client):
    with started_upload(client, request_limits.UPLOAD_BYTES + 1) as connection:
        assert connection.recv(99).startswith(b"HTTP/1.1 413")
    chunks = (b" " * 1000 for _ in range(request_limits.OTHER_BYTES // 1000 + 1))
    assert client.post("/playground/regions", content=chunks).status_code == 413


def test_overload_is_refused_at_once_and_passes(client, photo):
    with ExitStack() as stalled:
        for _ in range(request_limits.REQUESTS_IN_HAND):
            assert (
                stalled.enter_context(started_upload(client, 1000))
                .recv(99)
                .startswith(b"HTTP/1.1 100")
            )
        busy = client.post("/predict", files={"file": b"x"})
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
        assert client.get("/health").status_code == 200
    assert any(
        client.post("/predict", files={"file": photo.read_bytes()}).is_success for _ in range(50)
    )


def test_no_route_reads_a_named_path(client):
    for path in ("/static/../app.py", "/static/%2e%2e/app.py", "/docs"):
        assert client.get(path).status_code == 404


def test_a_busy_port_is_a_clear_error(client, command):
    status, _, errors = command("serve", "--port", client.base_url.port)
    assert status == 2
    assert "already in use" in errors


def test_without_a_model_there_is_only_the_playground(bare):
    assert bare.get("/").headers["location"] == "/playground"
    assert "No model" in bare.post("/predict", files={"file": b"x"}).json()["detail"]


@pytest.mark.parametrize("classifier", ["knn", "svm", "softmax"])
def test_regions_follow_the_points(bare, classifier):
    def regions(*points):
        answer = bare.post(
            "/playground/regions", json={"points": points, "classifier": classifier}
        ).json()
        return np.frombuffer(b64decode(answer["labels"]), np.uint8).reshape(answer["side"], -1)

    halves = regions([0, 0.5, 3], [0, -0.5, 1])
    assert (halves[:75] == 3).all()
    assert (halves[85:] == 1).all()
    assert (regions([0, 0, 2]) == 2).all()
    assert regions([0, 0, 0], [0, 0, 1]).max() <= 1


def test_nonsense_for_the_playground_is_refused(bare):
    for body in (b'{"points": [[NaN, 0, 0]]}', b'{"points": []}', b"\xff"):
        response = bare.post(
            "/playground/regions", content=body, headers={"content-type": "application/json"}
        )
        assert response.is_client_error


def test_only_an_allowed_origin_may_read_the_answers(client, bare):
    def allowed(client, origin):
        headers = client.get("/health", headers={"origin": origin}).headers
        return headers.get("access-control-allow-origin") == origin

    assert allowed(client, "https://app.example")
    assert not allowed(client, "https://other.example")
    assert not allowed(bare, "https://app.example")


def test_a_class_name_that_is_not_utf_8(tmp_path, photo):
    photos, name = class_folders(tmp_path / "photos"), os.fsdecode(b"gr\xfcn")
    (photos / "green").rename(photos / name)
    firstsight.train(photos, output=tmp_path / "run", test_size=0, **QUICK)
    with TestClient(create_app(firstsight.load(tmp_path / "run")), "http://localhost") as client:
        assert name in client.get("/health").json()["classes"]
        answer = client.post("/predict", files={"file": photo.read_bytes()}).json()
    assert answer["predictions"][0]["label"] == name


def test_on_loopback_it_answers_only_to_this_machines_names(client):
    assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 403
    health = client.get("/health", headers={"Host": "localhost:8000"}).json()
    picture().save(content := io.BytesIO(), "png")
    assert (
        client.post("/predict", files={"file": content.getvalue()}).json()["model"]
        == health["model"]
    )


def test_a_half_sent_header_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr("firstsight.server.web.HEADER_SECONDS", 0.1)
    with (
        on_a_thread(create_app(None)) as port,
        socket.create_connection(("127.0.0.1", port), 30) as connection,
    ):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: loc")
        assert connection.recv(99) == b""
