"""The interface of a metric: samples become additive statistics, and their sums become scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from newscap_bench.metrics.corpus import Corpus

Array = NDArray[np.float64]
Scorer = Callable[[Array], dict[str, Array]]


@dataclass(frozen=True)
class Metric:
    name: str
    statistics: Callable[[Corpus], Array]
    """N samples -> (N, k). Both engines give the same columns."""
    scores: Scorer
    """(..., k) sums of statistics -> {column: (...)}, x 100, NaN where undefined.

    One row of column sums gives corpus scores, the (N, k) array itself gives per-sample scores,
    and (resamples, k) gives a bootstrap distribution.
    """
    depends_on_corpus: bool = False
    """A sample's statistics depend on the other samples, so a subset computes its own."""
