"""Comparable scores for news image captioning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "1.0.0"

if TYPE_CHECKING:
    from newscap_bench.captioners.jobs import predict
    from newscap_bench.datasets import load_dataset
    from newscap_bench.errors import NewscapError
    from newscap_bench.metrics.metric import Metric
    from newscap_bench.scoring.comparison import Comparison
    from newscap_bench.scoring.result import Result
    from newscap_bench.scoring.scorer import Scorer, compare, evaluate

__all__ = [
    "Comparison",
    "Metric",
    "NewscapError",
    "Result",
    "Scorer",
    "compare",
    "evaluate",
    "load_dataset",
    "predict",
]

_MODULES = {
    "Comparison": "scoring.comparison",
    "Metric": "metrics.metric",
    "NewscapError": "errors",
    "Result": "scoring.result",
    "Scorer": "scoring.scorer",
    "compare": "scoring.scorer",
    "evaluate": "scoring.scorer",
    "load_dataset": "datasets",
    "predict": "captioners.jobs",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `newscap-bench --help` does not wait for NumPy.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
