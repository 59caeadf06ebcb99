"""The routes behind the labelling page. They serve that page alone, and may change."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, HTTPException
from fastapi.responses import Response
from pydantic import BaseModel, Field

from firstsight.data.journal import entries
from firstsight.data.journal.journal import user_name
from firstsight.data.labels import BLIND
from firstsight.errors import FirstsightError
from firstsight.labelling.background import Background
from firstsight.labelling.review import doubts
from firstsight.labelling.table.ledger import BadChange, Change, Ledger, Outcome
from firstsight.labelling.table.wording import step_in_words
from firstsight.labelling.workbench import Workbench
from firstsight.server.own_page_only import OwnPageOnly
from firstsight.server.web import Json, new_app, static
from firstsight.utils.parallel import pool_of

_SOURCES = {
    "chosen": entries.PERSON,
    "confirmed": entries.CONFIRMED,
    "blind": BLIND,
    "reviewed": entries.REVIEWED,
}
_CHANGES_BYTES = 32_000_000
_REPORT_POLICY = "frame-ancestors 'none'"  # the report states the rest itself

Name = Annotated[str, Field(max_length=1000)]


class Screen(BaseModel):
    view: Literal["next", "blind", "like", "search", "review"]
    count: int = Field(ge=1, le=200)
    photo: int = 0
    phrase: str = ""
    tag: Name = ""


class Rows(BaseModel):
    ids: list[int]
    tag: Name = ""


class Skips(BaseModel):
    ids: list[int] | None = None  # None for all that are skipped
    is_skipped: bool
    tag: Name = ""


class Label(BaseModel):
    name: Any  # the photo's. One from the disk need not be valid Unicode, as a `str` must.
    label: str
    was: str
    how: Literal["chosen", "confirmed", "blind", "reviewed"]


class Labels(BaseModel):
    labels: list[Label]
    tag: Name = ""
    is_new: bool = False
    with_near_copies: bool = False


class Named(BaseModel):
    name: Name
    new_name: Name = ""


class Names(BaseModel):
    names: list[Name]


class Choice(BaseModel):
    target: Literal["classes", "tags"]


def create_app(bench: Workbench, background: Background) -> FastAPI:
    """Photos are shown by their numbers, under a prefix that changes with their list or the model.

    Changes name their photos, under a prefix that stands for the folder and the table. So those
    that waited through a restart are still good.
    """
    folder = bench.pile.folder.resolve()
    prefixes = {
        "showing": _prefix(
            folder, bench.pile.names, bench.earlier and bench.earlier.model.identifier
        ),
        "changing": _prefix(folder, bench.ledger.table.path.resolve()),
    }
    app = new_app({f"{prefixes['changing']}/labels": _CHANGES_BYTES})
    routes = _Routes(bench, background, prefixes)
    app.add_middleware(OwnPageOnly)
    app.get("/")(static("label.html"))
    app.get("/status")(routes.status)
    app.get("/report")(routes.report)
    showing, changing = (APIRouter(prefix=prefix) for prefix in prefixes.values())
    showing.get("/photo/{row}")(routes.photo)
    if bench.earlier:
        showing.get("/map/{row}")(routes.heat_map)
    for name in ("screen", "browse", "describe", "skip", "train"):
        showing.post(f"/{name}")(getattr(routes, name))
    for name in ("labels", "undo", "accept", "add", "rename", "target"):
        changing.post(f"/{name}")(getattr(routes, name))
    app.include_router(showing)
    app.include_router(changing)
    return app


def _prefix(*parts: object) -> str:
    return f"/{sha256(ascii(parts).encode()).hexdigest()[:16]}"


class _Routes:
    def __init__(self, bench: Workbench, background: Background, prefixes: dict[str, str]) -> None:
        self._bench, self._background, self._prefixes = bench, background, prefixes
        self._lock = threading.Lock()

    def status(self, tag: str = "") -> Json:
        background = self._background.status()  # first, so that the rest is no older than "done"
        with self._turn(tag) as bench:
            pile, ledger, sizes = bench.pile, bench.ledger, bench.ledger.sizes()
            table, unreadable = ledger.table, list(pile.unreadable.items())
            last = next(reversed(ledger.journal.standing_edits(user_name())), None)
            facts = {
                "prefixes": self._prefixes,
                "folder": pile.folder.resolve().name,
                "table": str(table.path),
                "target": table.target,
                "can_choose_target": ledger.can_choose_target,
                "tag": bench.tag,
                "photos": len(pile.names),
                "labelled": sum(bool(entry.answer(bench.tag)) for entry in table.entries.values()),
                "classes": [{"name": name, "count": sizes[name]} for name in ledger.classes],
                "skipped": len(bench.skipped),
                "unreadable": len(unreadable),
                "unreadable_examples": [f"{pile.names[r]}: {why}" for r, why in unreadable[:5]],
                "has_features": bool(pile.features),
                "has_model": bool(bench.earlier),
                "reads_phrases": bool(pile.siglip),
                "undo": last and {"token": last.id, "words": step_in_words(last)},
                "outside_edit": ledger.journal.outside_edit(),
            }
            return Json(facts | bench.figures() | background)

    def screen(self, asked: Screen) -> Json:
        with self._turn(asked.tag) as bench:
            if asked.view == "review":
                return Json(self._review(asked.count))
            is_blind = asked.view == "blind"
            may_guess: Any = not is_blind
            if asked.view == "next":
                rows, is_blind = bench.next_batch(asked.count)
                may_guess = not is_blind
            elif asked.view == "like":
                rows = bench.most_like(self._checked([asked.photo])[0], asked.count)
            elif asked.view == "search":
                rows = bench.matching(asked.phrase, asked.count)
                may_guess = ~bench.standing().is_reserved[rows]
            else:
                rows = bench.standing().blind_batch(asked.count)
            return Json({"photos": bench.describe(rows, may_guess), "is_blind": is_blind})

    def browse(self, asked: Named) -> Json:
        """The photos of one class or tag, or for no name all of them."""
        with self._turn() as bench:
            rows, name = range(len(bench.pile.names)), asked.name
            return Json([r for r in rows if not name or name in bench.ledger.entry(r).names])

    def describe(self, asked: Rows) -> Json:
        with self._turn(asked.tag) as bench:
            rows = self._checked(asked.ids)
            return Json(bench.describe(rows, ~bench.standing().is_reserved[rows]))

    def skip(self, asked: Skips) -> Json:
        with self._turn(asked.tag) as bench:
            rows = set(bench.skipped if asked.ids is None else self._checked(asked.ids))
            (bench.skipped.update if asked.is_skipped else bench.skipped.difference_update)(rows)
            return Json({})

    def train(self) -> Json:
        with self._turn():
            self._background.train()
            return Json({})

    def report(self) -> Response:
        if not (path := self._background.report()):
            raise HTTPException(404, "No run has finished yet.")
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        return Response(path.read_bytes(), 200, headers, "text/html")

    def photo(self, row: int, large: bool = False) -> Response:
        return self._jpeg(self._bench.pile.picture, row, large)

    def heat_map(self, row: int, large: bool = False) -> Response:
        return self._jpeg(self._bench.pile.heat_map, row, large)

    def labels(self, asked: Labels) -> Json:
        rows = [self._bench.pile.row_of.get(str(one.name)) for one in asked.labels]
        changes = [
            Change(row, one.label, one.was, _SOURCES[one.how], asked.tag, asked.is_new)
            for row, one in zip(rows, asked.labels, strict=True)
            if row is not None
        ]
        with self._changing(asked.tag) as ledger:
            outcome = ledger.apply(changes, asked.with_near_copies)
            return self._outcome(outcome, gone=rows.count(None))

    def undo(self, asked: Named) -> Json:
        with self._changing() as ledger:
            return self._outcome(ledger.undo(asked.name))

    def accept(self, asked: Named) -> Json:
        with self._changing() as ledger:
            ledger.note(accepts=asked.name)
            return self._outcome(Outcome(None, 0, []))

    def add(self, asked: Names) -> Json:
        with self._changing() as ledger:
            return self._outcome(ledger.add_classes(asked.names))

    def rename(self, asked: Named) -> Json:
        with self._changing() as ledger:
            if reason := self._bench.why_fixed(asked.name):
                raise BadChange(reason)
            return self._outcome(ledger.rename(asked.name, asked.new_name))

    def target(self, asked: Choice) -> Json:
        with self._changing() as ledger:
            ledger.choose_target(asked.target)
            return self._outcome(Outcome(None, 0, []))

    def _jpeg(self, draw: Callable[[int, bool], bytes], row: int, is_large: bool) -> Response:
        self._checked([row])
        with pool_of(1):
            jpeg = draw(row, is_large)
        return Response(jpeg, 200, {"Cache-Control": "private, max-age=600"}, "image/jpeg")

    def _review(self, count: int) -> dict[str, Any]:
        found, describe = doubts(self._bench), self._bench.describe
        disputed = describe(found.disputed[:count], False)
        groups = [describe(rows[:8], False) for rows in found.conflicts[: count // 3 + 1]]
        shown = found.suspects[: max(0, count - len(disputed) - sum(map(len, groups)))]
        photos = describe([suspect.row for suspect in shown], False)
        for photo, suspect in zip(photos, shown, strict=True):
            photo |= {"guess": suspect.guess, "confidence": suspect.confidence}
        return {
            "photos": photos,
            "conflicts": groups,
            "disputed": disputed,
            "total": len(found.suspects) + len(found.disputed) + sum(map(len, found.conflicts)),
            "labelled": found.labelled,
            "checked": found.checked,
            "tested": found.tested,
            "other_tags": found.other_tags,
        }

    def _outcome(self, outcome: Outcome, gone: int = 0) -> Json:
        conflicts = self._bench.describe(outcome.conflicts, False) if outcome.conflicts else []
        return Json(vars(outcome) | {"conflicts": conflicts, "gone": gone})

    def _checked(self, rows: list[int]) -> list[int]:
        if not all(0 <= row < len(self._bench.pile.names) for row in rows):
            raise HTTPException(404, "There is no such photo.")
        return rows

    @contextmanager
    def _turn(self, tag: str = "") -> Iterator[Workbench]:
        """On one thread, as the pool may be full of photos that are waiting for their features."""
        with self._lock, pool_of(1):
            self._bench.ledger.refresh()
            self._bench.ask_about(tag)
            yield self._bench

    @contextmanager
    def _changing(self, tag: str = "") -> Iterator[Ledger]:
        """The page gives up a change that is answered with 422, and sends any other again."""
        try:
            with self._turn(tag) as bench:
                yield bench.ledger
        except BadChange:
            raise
        except FirstsightError as error:
            raise HTTPException(503, str(error)) from error
