"""What is wrong with the data or the fit. Any code may `warn`, and whoever collects shows it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

CRITICAL = "critical"  # the reported accuracy may be wrong
WARNING = "warning"  # something lowers the accuracy, or was guessed
NOTE = "note"  # a fault was put right, or a choice was made
SEVERITIES = CRITICAL, WARNING, NOTE


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    images: list[str]
    message: str
    advice: str

    def __str__(self) -> str:
        return f"{self.message} {self.advice}".strip()


_collected: ContextVar[list[Finding] | None] = ContextVar("findings", default=None)


def warn(
    code: str, message: str, advice: str = "", severity: str = WARNING, images: Iterable[str] = ()
) -> None:
    pass_on([Finding(code, severity, list(images), message, advice)])


def pass_on(findings: Iterable[Finding]) -> None:
    if (collected := _collected.get()) is not None:
        collected.extend(finding for finding in findings if finding not in collected)


@contextmanager
def collect_findings() -> Iterator[list[Finding]]:
    """The list is sorted on leaving, the most severe first."""
    token = _collected.set(collected := list[Finding]())
    try:
        yield collected
    finally:
        _collected.reset(token)
        collected.sort(key=lambda finding: SEVERITIES.index(finding.severity))
