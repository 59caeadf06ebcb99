"""What a run was asked to do."""

from dataclasses import dataclass
from typing import Any

from firstsight.data.reading import Sources
from firstsight.runs.stored import StoredRun
from firstsight.settings import Settings


@dataclass(frozen=True)
class Request:
    sources: Sources
    settings: Settings
    earlier: StoredRun | None  # the run that --from names
    device: str
    flags: dict[str, Any]  # as they were given this time
