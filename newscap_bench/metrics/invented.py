"""The share of predicted mentions that neither the article nor a reference has."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from newscap_bench.errors import InputError
from newscap_bench.metrics.entities import Entities
from newscap_bench.metrics.mention_errors import kinds_in_sample
from newscap_bench.metrics.metric import Array, Metric, missing_notes, percentage
from newscap_bench.metrics.samples import SampleSet
from newscap_bench.system.storage import digest


class Invented(Metric):
    titles = {"invented_entities": ("Invented", "Invented entities")}
    better = "lower"
    needs = ("mentions", "articles")

    def __init__(self, samples: SampleSet) -> None:
        super().__init__(samples)
        # In training, a batch without articles must not stop the run.
        if not samples.setup.independent:
            self.learn(samples)
        self.entities = Entities(samples)

    def signature(self) -> dict[str, str]:
        records = self.samples.records
        return {"articles": digest(sorted(record.article or "" for record in records))[:8]}

    def statistics(self) -> Array:
        """Invented mentions, all mentions, and whether the sample lacks its article."""
        rows = []
        for index, record in enumerate(self.samples.records):
            if record.article:
                invented = kinds_in_sample(self.entities, index).spurious.count("invented")
                rows.append([invented, len(self.samples.mentions[index].predicted), 0])
            else:
                rows.append([0, 0, 1])
        return np.array(rows, np.float64)

    def scores(self, sums: Array) -> dict[str, Array]:
        return {"invented_entities": percentage(sums[..., 0], sums[..., 1])}

    def summary(self, sums: Array) -> dict[str, dict[str, Any]]:
        missing = {"missing": {"invented_entities": int(sums[2])}} if sums[2] else {}
        return super().summary(sums) | missing

    def notes(self, summaries: Mapping[str, Mapping[str, Any]]) -> list[str]:
        return missing_notes(self.titles, next(iter(summaries.values())))

    @classmethod
    def learn(cls, references: SampleSet) -> None:
        if not any(record.article for record in references.records):
            raise InputError(
                "The metric 'invented' looks for each name in its article, and no sample has one. "
                "Add 'article' to the records, or score with --dataset."
            )


METRIC = Invented
