"""JoGANIC's components: does a caption say who, when and where, as its reference does?"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from newscap_bench.metrics.metric import Array, Metric, percentage
from newscap_bench.records.record import Mentions

_LABELS = {
    "who": {"PERSON", "NORP", "ORG"},
    "when": {"DATE", "TIME"},
    "where": {"FAC", "GPE", "LOC"},
    "misc": {
        *("PRODUCT", "WORK_OF_ART", "LAW", "LANGUAGE", "EVENT"),
        *("PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"),
    },
}
_COMPONENTS = (*_LABELS, "context")  # A caption has context if it has a verb.


class Components(Metric):
    titles = {
        f"{name}_{measure}": (f"{name.title()} {measure[0].upper()}", f"{name.title()} {measure}")
        for name in (*_COMPONENTS, "component")
        for measure in ("precision", "recall")
    }
    needs = ("references", "mentions", "tags")

    def statistics(self) -> Array:
        """For each component, whether the prediction has it; then any reference; then both."""
        samples, recogniser = self.samples, self.samples.setup.recogniser
        if recogniser:
            verbs = [any(tag == "VERB" for _, tag in tokens) for tokens in samples.tags]
            # Unlike the entity scores, these are of untransliterated text under every protocol.
            flags = np.array(list(map(_flags, recogniser.mentions(samples.tidied.flat), verbs)))
            spans = pairwise(samples.tidied.starts)
            sides = [(flags[start], flags[start + 1 : end].any(axis=0)) for start, end in spans]
        else:
            sides = [
                (_flags(ours, False), _flags(theirs, False)) for ours, theirs in samples.mentions
            ]
        return np.array([np.r_[ours, theirs, ours & theirs] for ours, theirs in sides], np.float64)

    def scores(self, sums: Array) -> dict[str, Array]:
        predicted, reference, both = np.split(sums, 3, axis=-1)
        shares = np.stack([percentage(both, predicted), percentage(both, reference)], axis=-1)
        with_means = np.concatenate([shares, shares.mean(axis=-2, keepdims=True)], axis=-2)
        columns = with_means.reshape(*sums.shape[:-1], len(self.titles))
        return dict(zip(self.titles, np.moveaxis(columns, -1, 0), strict=True))

    def notes(self, summaries: Mapping[str, Mapping[str, Any]]) -> list[str]:
        note = (
            "Stored mentions do not say which captions have a verb, so the context component and "
            "the components' means are undefined. Leave out --ner stored to get them."
        )
        return [] if self.samples.setup.recogniser else [note]


METRIC = Components


def _flags(mentions: Mentions, has_verb: bool) -> Any:
    found = {mention.label for mention in mentions}
    return np.array([*(bool(found & labels) for labels in _LABELS.values()), has_verb])
