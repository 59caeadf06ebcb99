"""From a folder of labelled images to a tuned, honestly tested classifier.

Only the names in `__all__` are public. They load on first use, so that the command starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firstsight import course
    from firstsight.commands.comparing import compare
    from firstsight.commands.embedding import embed
    from firstsight.commands.evaluating import evaluate
    from firstsight.commands.sklearn_transformer import ImageFeatures
    from firstsight.commands.training import train
    from firstsight.errors import FirstsightError
    from firstsight.linear.estimators import SigmoidClassifier, SoftmaxClassifier, SVMClassifier
    from firstsight.model.storage import load
    from firstsight.neighbors.classifier import KNNClassifier
    from firstsight.transforms.nca import NCA

__version__ = "0.4.0"
__all__ = [
    "NCA",
    "FirstsightError",
    "ImageFeatures",
    "KNNClassifier",
    "SVMClassifier",
    "SigmoidClassifier",
    "SoftmaxClassifier",
    "compare",
    "course",
    "embed",
    "evaluate",
    "load",
    "train",
]

_HOMES = {
    "NCA": "transforms.nca",
    "FirstsightError": "errors",
    "ImageFeatures": "commands.sklearn_transformer",
    "KNNClassifier": "neighbors.classifier",
    "SVMClassifier": "linear.estimators",
    "SoftmaxClassifier": "linear.estimators",
    "SigmoidClassifier": "linear.estimators",
    "compare": "commands.comparing",
    "embed": "commands.embedding",
    "evaluate": "commands.evaluating",
    "load": "model.storage",
    "train": "commands.training",
}


def __getattr__(name: str) -> Any:
    if name == "course":
        return import_module("firstsight.course")
    if name not in _HOMES:
        raise AttributeError(f"module 'firstsight' has no attribute {name!r}")
    return getattr(import_module(f"firstsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
