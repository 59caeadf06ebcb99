"""All of a run's flags, checked once."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from difflib import get_close_matches
from typing import Any, TypeVar

from firstsight.data.dataset import Layout
from firstsight.errors import FirstsightError
from firstsight.settings.groups import Detection, Features, Goal, Search, Splitting, Tuning
from firstsight.settings.parsing import PARSERS

Group = TypeVar("Group")
_DEFAULTS = {
    flag.name: flag.default
    for group in (Features, Search, Goal, Tuning, Detection, Splitting, Layout)
    for flag in fields(group)
    if flag.default is not MISSING
}


@dataclass(frozen=True)
class Settings:
    given: dict[str, Any] = field(default_factory=dict)  # by name, the parsed values

    @classmethod
    def parse(cls, flags: Mapping[str, Any]) -> "Settings":
        """A flag that is None counts as not given."""
        for name in flags.keys() - PARSERS.keys():
            hint = "".join(f" Did you mean {one}?" for one in get_close_matches(name, PARSERS, 1))
            raise FirstsightError(f"There is no setting named {name!r}.{hint}")
        return cls({n: PARSERS[n](as_flag(n), v) for n, v in flags.items() if v is not None})

    def group(self, kind: type[Group]) -> Group:
        return kind(**{name: self.given[name] for name in names_in([kind]) & self.given.keys()})

    def changed(self) -> set[str]:
        """The names of the flags that are not at their defaults."""
        return {name for name, value in self.given.items() if value != _DEFAULTS[name]}

    def without(self, names: Iterable[str]) -> "Settings":
        return Settings({name: self.given[name] for name in self.given.keys() - set(names)})

    def __or__(self, later: "Settings") -> "Settings":
        return Settings(self.given | later.given)

    def to_json(self) -> dict[str, Any]:
        """Every flag, as `parse` takes it."""
        values = _DEFAULTS | self.given
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


def names_in(groups: Iterable[Any]) -> set[str]:
    return {flag.name for group in groups for flag in fields(group)}


def as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
