"""What is said and shown for each kind of target. Each module has the same four functions.

verdict(scores)                        the headline, and what to read it against
details(scores)                        more lines for the terminal
fixes(record, scores)                  what could be done, each with the share that is at stake
sections(results, answers, thumbnails) what its template needs
"""

from types import ModuleType

from firstsight.report.kinds import classes, defects, tags

KINDS: dict[str, ModuleType] = {"classes": classes, "tags": tags, "defects": defects}
