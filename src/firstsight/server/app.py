"""The routes. None of them reads a path that a client names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import BoundedSemaphore
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, UploadFile
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import RedirectResponse, Response
from pydantic import BaseModel

from firstsight import __version__
from firstsight.data.decoding.decode import decode, size_of
from firstsight.data.decoding.reading import TO_LOOK_AT
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.images.thumbnail import Thumbnail
from firstsight.model.answer_log import AnswerLog
from firstsight.model.heatmaps import heat_picture
from firstsight.model.model import Model
from firstsight.model.predictions import PredictOptions
from firstsight.server import playground
from firstsight.server.for_the_page import file_rules, model_facts
from firstsight.server.own_page_only import OwnPageOnly
from firstsight.server.request_limits import UPLOAD_BYTES
from firstsight.server.web import Json, new_app, static
from firstsight.utils.parallel import pool_of, thread_count

FILES_IN_REQUEST = 32
_PICTURE_SIDE = 640


class Guess(BaseModel):
    label: str | int | bool
    confidence: float


class Prediction(BaseModel):
    path: str
    label: str | int | bool | None = None
    confidence: float | None = None  # these two are of classes
    top: list[Guess] = []
    labels: list[str] | None = None  # these two of tags
    probabilities: dict[str, float] = {}
    score: float | None = None  # and these of a detector
    threshold: float | None = None
    value: float | None = None  # of numbers and grades
    interval: list[float] | None = None  # these two of numbers
    unit: str | None = None
    declined: str | None = None
    unfamiliar: bool = False


class Predictions(BaseModel):
    model: str
    predictions: list[Prediction]


class Refusal(BaseModel):
    detail: str


def create_app(
    model: Model | None,
    allowed_origins: Sequence[str] = (),
    is_loopback: bool = True,
    log: AnswerLog | None = None,
) -> FastAPI:
    if model:
        model.extractor.prepare()
    turns = _Turns()
    app = new_app(dict.fromkeys(["/predict", "/picture", "/is-image"], UPLOAD_BYTES))
    if origins := list(map(_origin, allowed_origins)):
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )

    if is_loopback:
        app.add_middleware(OwnPageOnly, allows_other_sites=True)

    def loaded() -> Model:
        if model is None:
            advice = "Start the server as: firstsight serve MODEL"
            raise HTTPException(404, f"No model is loaded. {advice}")
        return model

    @app.get("/health", response_model=dict[str, Any])
    async def health() -> Json:
        about = {"status": "ok", "version": __version__, "classes": None}
        return Json(about | (model_facts(model) if model else {}) | file_rules())

    refusals: Any = {status: {"model": Refusal} for status in (400, 404, 408, 413, 422, 429)}

    @app.post("/predict", response_model=Predictions, responses=refusals)
    def predict(
        file: list[UploadFile],
        top: Annotated[int, Query(ge=1)] = 3,
        unknown: bool = False,
        min_confidence: Annotated[float, Query(ge=0, le=1)] = 0.0,
    ) -> Json:
        """Labels each `file`. If one cannot be read, the answer is 422 and names the cause."""
        loaded().check(options := PredictOptions(top, unknown, min_confidence))
        if (count := len(file)) > FILES_IN_REQUEST:
            raise HTTPException(413, f"A request may hold {FILES_IN_REQUEST} files, not {count}.")
        contents = (upload.file.read() for upload in file)
        with turns.taken(count):
            responses = list(loaded().respond(contents, options, Cache(enabled=False)))
            answers = [loaded().to_row(response, options) for response in responses]
        rows = [{"path": f.filename or "", **a} for f, a in zip(file, answers, strict=True)]
        for row, response in zip(rows, responses, strict=True):
            if log:
                log.add(row, getattr(response, "hash", None))
        answer = {"model": loaded().identifier, "predictions": rows}
        if faults := [f"{row['path']}: {row['error']}" for row in rows if "error" in row]:
            return Json({"detail": "; ".join(faults)} | answer, 422)
        return Json(answer)

    @app.post("/picture", include_in_schema=False)
    def picture(
        file: UploadFile, heatmap: bool = False, label: str | None = None, of_model: str = ""
    ) -> Response:
        """For the upload page: the photo as a JPEG, or its heat map."""
        if of_model and of_model != loaded().identifier:
            raise HTTPException(409, "The server now has another model.")
        with turns.taken(2 if heatmap else 1):
            content = file.file.read()
            if heatmap:
                image = heat_picture(loaded(), content, None, loaded().output_for(label))
            else:
                image = decode(content, _PICTURE_SIDE, TO_LOOK_AT)
        return Response(Thumbnail(_PICTURE_SIDE)(image).tobytes(), media_type="image/jpeg")

    @app.post("/is-image", include_in_schema=False)
    def is_image(file: UploadFile) -> Json:
        """For the upload page, which meets files with an odd suffix or none."""
        with turns.taken(1):
            return Json(size_of(file.file.read()) is not None)

    app.post("/playground/regions", responses=refusals)(playground.regions)
    app.get("/playground", include_in_schema=False)(static("playground.html"))
    front = static("predict.html") if model else lambda: RedirectResponse("/playground")
    app.get("/", include_in_schema=False)(front)
    return app


class _Turns:
    """Bounds the pictures that are decoded at once, and shares the cores between requests."""

    def __init__(self) -> None:
        self._free = BoundedSemaphore(2 * thread_count())
        self._running: list[int] = []

    @contextmanager
    def taken(self, pictures: int) -> Iterator[None]:
        # Splitting one picture between threads pays only if they have nothing else to do.
        with self._free, pool_of(1 if pictures == 1 and self._running else None):
            self._running.append(pictures)
            try:
                yield
            finally:
                self._running.remove(pictures)


def _origin(url: str) -> str:
    """As a browser sends it: with no path, and no port if that is the usual one."""
    if url == "*":
        return url
    if not (match := re.match(r"([a-z][a-z0-9+.-]*)://[^/?#\s]+", url.lower())):
        raise FirstsightError(f"--allow-origin must be like https://example.org, not {url!r}.")
    return match[0].removesuffix({"http": ":80", "https": ":443"}.get(match[1], ""))
