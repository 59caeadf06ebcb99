"""The routes. None of them reads a path that a client names."""

import socket
from collections.abc import Callable
from pathlib import Path
from threading import BoundedSemaphore
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from pydantic import BaseModel

from firstsight import __version__
from firstsight.errors import FirstsightError
from firstsight.features.cache import Cache
from firstsight.model.model import Model
from firstsight.model.predictions import PredictOptions, predict_images
from firstsight.server import playground
from firstsight.server.request_limits import RequestLimits
from firstsight.utils.parallel import serial_blas, thread_count

FILES_IN_REQUEST = 32
_MEDIA = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class Guess(BaseModel):
    label: str | int | bool
    confidence: float


class Prediction(BaseModel):
    path: str
    label: str | int | bool | None
    confidence: float
    top: list[Guess]
    declined: str | None = None


class Predictions(BaseModel):
    predictions: list[Prediction]


class Refusal(BaseModel):
    detail: str


def create_app(model: Model | None) -> FastAPI:
    if model:
        model.extractor.prepare()
    turns = BoundedSemaphore(2 * thread_count())  # bounds the pictures that are decoded at once
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(title="firstsight", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(RequestLimits)
    app.add_exception_handler(
        FirstsightError, lambda _, error: JSONResponse({"detail": str(error)}, 422)
    )
    app.add_exception_handler(RequestValidationError, _invalid_request)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "version": __version__, "classes": model and model.classes}

    refusals: Any = {status: {"model": Refusal} for status in (400, 404, 408, 413, 422, 429)}

    @app.post(
        "/predict",
        response_model=Predictions,
        response_model_exclude_unset=True,
        responses=refusals,
    )
    def predict(
        file: list[UploadFile],
        top: Annotated[int, Query(ge=1)] = 3,
        unknown: bool = False,
        min_confidence: Annotated[float, Query(ge=0, le=1)] = 0.0,
    ) -> Any:
        """Labels each `file`. If one cannot be read, the answer is 422 and names the cause."""
        if model is None:
            raise HTTPException(
                404, "No model is loaded. Start the server as: firstsight serve MODEL"
            )
        if len(file) > FILES_IN_REQUEST:
            raise HTTPException(
                413, f"A request may hold {FILES_IN_REQUEST} files, not {len(file)}."
            )
        options = PredictOptions(top, unknown, min_confidence)
        options.check(model)
        answers = predict_images(
            model, (upload.file.read() for upload in file), options, Cache(enabled=False)
        )
        with turns:
            rows = [
                {"path": upload.filename or "", **answer}
                for upload, answer in zip(file, answers, strict=True)
            ]
        if faults := [f"{row['path']}: {row['error']}" for row in rows if "error" in row]:
            return JSONResponse({"detail": "; ".join(faults), "predictions": rows}, 422)
        return {"predictions": rows}

    app.post("/playground/regions", responses=refusals)(playground.regions)

    pages = {"/playground": _static("playground.html")}
    pages["/"] = _static("predict.html") if model else lambda: RedirectResponse("/playground")
    pages |= {
        f"/static/{name}": _static(name)
        for name in ("pages.css", "predict.js", "playground.js", "presets.js")
    }
    for route, page in pages.items():
        app.get(route, include_in_schema=False)(page)
    return app


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise FirstsightError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


def run(app: FastAPI, listener: socket.socket) -> None:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
    with serial_blas():  # or each answer's one small product leaves a core spinning
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _static(name: str) -> Callable[[], Response]:
    path = Path(__file__).with_name("static") / name
    content = path.read_bytes()
    return lambda: Response(content, media_type=_MEDIA[path.suffix])


def _invalid_request(_: Request, error: Any) -> Response:
    """Names the fault without echoing the input, which need not be valid JSON."""
    faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5]]
    return JSONResponse({"detail": "; ".join(faults)}, 422)
