"""The routes behind the labelling page. They serve that page alone, and may change."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException
from fastapi.responses import Response
from pydantic import BaseModel, Field

from firstsight.errors import FirstsightError
from firstsight.labelling import ledger
from firstsight.labelling.background import Background
from firstsight.labelling.workbench import Workbench
from firstsight.server.own_page_only import OwnPageOnly
from firstsight.server.web import Json, new_app, static
from firstsight.utils.parallel import pool_of

_SOURCES = {
    "chosen": ledger.PERSON,
    "confirmed": ledger.CONFIRMED,
    "blind": ledger.BLIND,
    "reviewed": ledger.REVIEWED,
}
_CHANGES_BYTES = 32_000_000
_REPORT_POLICY = "frame-ancestors 'none'"  # the report states the rest itself


class Screen(BaseModel):
    view: Literal["next", "blind", "like", "search", "review"]
    count: int = Field(ge=1, le=200)
    photo: int = 0
    phrase: str = ""


class Rows(BaseModel):
    ids: list[int]


class Skips(BaseModel):
    ids: list[int] | None = None  # None for all that are skipped
    is_skipped: bool


class Label(BaseModel):
    id: int
    label: str
    was: str
    how: Literal["chosen", "confirmed", "blind", "reviewed"]


class Labels(BaseModel):
    labels: list[Label]
    with_near_copies: bool = False


class Named(BaseModel):
    name: Annotated[str, Field(max_length=1000)]
    new_name: str = ""


def create_app(bench: Workbench, background: Background) -> FastAPI:
    """Photos go by their numbers, under a prefix that changes when the list of photos does."""
    listing = ascii([bench.pile.folder.resolve(), bench.pile.names])
    prefix = f"/{sha256(listing.encode()).hexdigest()[:16]}"
    app, routes = new_app({f"{prefix}/labels": _CHANGES_BYTES}), _Routes(bench, background, prefix)
    app.add_middleware(OwnPageOnly)
    app.get("/")(static("label.html"))
    app.get("/status")(routes.status)
    app.get("/report")(routes.report)
    router = APIRouter(prefix=prefix)
    router.get("/photo/{row}")(routes.photo)
    for name in (
        "screen",
        "browse",
        "describe",
        "labels",
        "undo",
        "skip",
        "add",
        "rename",
        "train",
    ):
        router.post(f"/{name}")(getattr(routes, name))
    app.include_router(router)
    return app


class _Routes:
    def __init__(self, bench: Workbench, background: Background, prefix: str) -> None:
        self._bench, self._background, self._prefix = bench, background, prefix
        self._lock = threading.Lock()

    def status(self) -> Json:
        with self._turn() as bench:
            pile, table, sizes = bench.pile, bench.ledger.table, bench.ledger.sizes()
            unreadable = list(pile.unreadable.items())
            facts = {
                "prefix": self._prefix,
                "folder": pile.folder.resolve().name,
                "table": str(table.path),
                "photos": len(pile.names),
                "classes": [{"name": name, "count": sizes[name]} for name in bench.ledger.classes],
                "skipped": len(bench.skipped),
                "unreadable": len(unreadable),
                "unreadable_examples": [f"{pile.names[r]}: {why}" for r, why in unreadable[:5]],
                "has_features": bool(pile.features),
                "reads_phrases": bool(pile.siglip),
                "estimate": bench.estimate(),
                "outside_edit": bench.ledger.outside_edit and vars(bench.ledger.outside_edit),
            }
            return Json(facts | self._background.status())

    def screen(self, asked: Screen) -> Json:
        with self._turn() as bench:
            if asked.view == "review":
                return Json(self._review(asked.count))
            is_blind = asked.view == "blind"
            if asked.view == "next":
                rows, is_blind = bench.next_batch(asked.count)
            elif asked.view == "like":
                rows = bench.most_like(self._checked([asked.photo])[0], asked.count)
            elif asked.view == "search":
                rows = bench.matching(asked.phrase, asked.count)
            else:
                rows = bench.blind_batch(asked.count, bench.standing())
            return Json({"photos": bench.describe(rows, not is_blind), "is_blind": is_blind})

    def browse(self, asked: Named) -> Json:
        """The photos of one class, or for no name all of them."""
        with self._turn() as bench:
            rows = range(len(bench.pile.names))
            return Json(
                [r for r in rows if not asked.name or bench.ledger.entry(r).label == asked.name]
            )

    def describe(self, asked: Rows) -> Json:
        with self._turn() as bench:
            rows = self._checked(asked.ids)
            return Json(bench.describe(rows, ~bench.standing().is_reserved[rows]))

    def labels(self, asked: Labels) -> Json:
        self._checked([one.id for one in asked.labels])
        changes = [ledger.Change(c.id, c.label, c.was, _SOURCES[c.how]) for c in asked.labels]
        with self._turn() as bench:
            return self._outcome(bench.ledger.apply(changes, asked.with_near_copies))

    def undo(self, asked: Named) -> Json:
        with self._turn() as bench:
            return self._outcome(bench.ledger.undo(asked.name))

    def skip(self, asked: Skips) -> Json:
        with self._turn() as bench:
            rows = bench.skipped if asked.ids is None else set(self._checked(asked.ids))
            bench.skipped = bench.skipped | rows if asked.is_skipped else bench.skipped - rows
            return Json({})

    def add(self, asked: Named) -> Json:
        with self._turn() as bench:
            bench.ledger.add_class(asked.name)
            return Json({})

    def rename(self, asked: Named) -> Json:
        with self._turn() as bench:
            return self._outcome(bench.ledger.rename(asked.name, asked.new_name))

    def train(self) -> Json:
        with self._turn() as bench:
            if len(bench.ledger.sizes()) < 2:
                raise FirstsightError("Label photos of at least two classes first.")
            bench.ledger.write_inherited()
            self._background.train()
            return Json({})

    def report(self) -> Response:
        if not (run := self._background.run) or run.state != "done":
            raise HTTPException(404, "No run has finished yet.")
        content = (run.output / "report.html").read_bytes()
        return Response(content, 200, {"Content-Security-Policy": _REPORT_POLICY}, "text/html")

    def photo(self, row: int, large: bool = False) -> Response:
        self._checked([row])
        with pool_of(1):
            jpeg = self._bench.pile.picture(row, large)
        return Response(jpeg, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")

    def _review(self, count: int) -> dict[str, Any]:
        conflicts, suspects = self._bench.to_review()
        groups = [self._bench.describe(rows[:8], False) for rows in conflicts[: count // 3 + 1]]
        shown = suspects[: max(0, count - sum(map(len, groups)))]
        photos = self._bench.describe([row for row, _, _ in shown], False)
        for photo, (_, guess, confidence) in zip(photos, shown, strict=True):
            photo |= {"guess": guess, "confidence": confidence}
        return {
            "photos": photos,
            "conflicts": groups,
            "total": len(suspects) + sum(map(len, conflicts)),
        }

    def _outcome(self, outcome: ledger.Outcome) -> Json:
        return Json(vars(outcome) | {"conflicts": self._bench.describe(outcome.conflicts, False)})

    def _checked(self, rows: list[int]) -> list[int]:
        if not all(0 <= row < len(self._bench.pile.names) for row in rows):
            raise HTTPException(404, "There is no such photo.")
        return rows

    @contextmanager
    def _turn(self) -> Iterator[Workbench]:
        """On one thread, as the pool may be full of photos that are waiting for their features."""
        with self._lock, pool_of(1):
            self._bench.ledger.refresh()
            yield self._bench
