"""The Scorer, and `evaluate` and `compare`, which each use one for a single call."""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Concatenate, ParamSpec, TypeVar

from newscap_bench.entities import DEFAULT_RECOGNISER, STORED
from newscap_bench.errors import InputError
from newscap_bench.metrics import (
    DEFAULT_METRICS,
    METRICS,
    MULTILINGUAL_METRICS,
    Column,
    load_metric,
)
from newscap_bench.metrics.metric import Array, Metric
from newscap_bench.metrics.own import OwnMetrics, OwnScores
from newscap_bench.metrics.samples import RECOGNISED, Setup
from newscap_bench.records.source import Captions
from newscap_bench.scoring import signature
from newscap_bench.scoring.alignment import aligned
from newscap_bench.scoring.comparison import Comparison, Systems, runs_of, runs_to_compare
from newscap_bench.scoring.evaluation import Run, results_of
from newscap_bench.scoring.options import Options, listed
from newscap_bench.scoring.result import Result
from newscap_bench.scoring.rewards import Rewards
from newscap_bench.scoring.samples import References, Samples, default_name
from newscap_bench.text.protocols import DEFAULT_PROTOCOL, PROTOCOLS, Protocol

First = TypeVar("First")
Returned = TypeVar("Returned")
Rest = ParamSpec("Rest")


@dataclass(frozen=True)
class _Arguments(Options):
    """For editors and type checkers: all that follows the first argument of the three calls."""

    references: Captions | None = None
    _: KW_ONLY
    name: str | None = None
    names: Sequence[str] | None = None
    ci: bool = False
    end_token: bool = False
    prepare_rewards: bool = True
    also_metrics: Iterable[str] = ()
    text_metrics_only: bool = False


def _naming_options(
    _arguments: Callable[Rest, object],
) -> "Callable[[Callable[Concatenate[First, ...], Returned]], Callable[Concatenate[First, Rest], Returned]]":  # noqa: E501
    """Spell `**options` out as the keywords of `Options`, for `help()` and for editors."""

    def decorate(function: Any) -> Any:
        written = inspect.signature(function)
        *own, _ = written.parameters.values()
        keywords = inspect.signature(Options).parameters.values()
        function.__signature__ = written.replace(parameters=[*own, *keywords])
        described = (
            textwrap.fill(f"{one.name}: {one.metadata['help']}", 96, subsequent_indent="    ")
            for one in fields(Options)
        )
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", *described])
        return function

    return decorate


class Scorer:
    """Prepares references once, to score many sets of predictions or to reward single captions.

    A scorer can be pickled, and used from threads.
    """

    @_naming_options(_Arguments)
    def __init__(
        self,
        references: Captions | None = None,
        *,
        name: str | None = None,
        ci: bool = False,
        end_token: bool = False,
        prepare_rewards: bool = True,
        also_metrics: Iterable[str] = (),
        text_metrics_only: bool = False,
        **options: Any,
    ) -> None:
        """Take the references and the keywords of `evaluate`, and these besides.

        end_token: Count the end of a caption as a word in CIDEr rewards.
        prepare_rewards: If False, put off the work that only `rewards` needs until it is called.
        also_metrics: Built-in metrics to compute besides `metrics`, or besides the default ones.
        text_metrics_only: Leave the entity scores out of the default metrics.
        """
        self._options = Options(**options)
        self._name, self._ci, self._end_token = name, ci, end_token
        named = self._options.named_metrics
        self._ours, self._also = [m for m in named if m in METRICS], list(also_metrics)
        self._text_only = text_metrics_only
        self._own = OwnMetrics((m for m in named if m not in METRICS), self._options.own_columns)
        # A dataset may turn out to have its own protocol, which needs no other fields read.
        self._needs = self._needs_under(PROTOCOLS[self._options.protocol or DEFAULT_PROTOCOL])
        self._stored = self._options.ner == STORED and bool(self._needs & RECOGNISED)
        self._check_recogniser_options()
        self._references = References(references, self._options, self._stored, self._needs)
        self._setups: dict[str, Setup] = {}
        self._rewards: Rewards | None = None
        if prepare_rewards:
            self._references.read()
            is_stored = self._stored or self._options.reference_entities
            if self._references.are_known and not is_stored:
                self._rewards = self._prepare_rewards()

    def evaluate(
        self, predictions: Captions, *, name: str | None = None, ci: bool | None = None
    ) -> Result:
        """What `newscap_bench.evaluate` gives for this scorer's references and options."""
        runs = runs_of(predictions)
        name = name or self._name or default_name(predictions, "system")
        return self.score(self.gather(runs), [name] * len(runs), self._ci if ci is None else ci)[0]

    def compare(self, systems: Systems, *, names: Sequence[str] | None = None) -> Comparison:
        """What `newscap_bench.compare` gives for this scorer's references and options."""
        runs, names = runs_to_compare(systems, names, self._options.prediction_field)
        return Comparison(tuple(self.score(self.gather(runs), names, ci=True)))

    def rewards(
        self, captions: Iterable[Any], ids: Iterable[Any], *, finished: Iterable[Any] | None = None
    ) -> dict[str, Array]:
        """By column, a reward for each caption against the references that have its id.

        Ids may repeat, and no reward depends on the other captions. Under `end_token`, `finished`
        is false for each caption that was cut at the length limit.
        """
        if self._stored:
            raise InputError("New captions have no stored mentions. Leave ner='stored' out.")
        if self._options.reference_entities:
            raise InputError("Rewards recognise both sides. Leave reference_entities out.")
        self._rewards = self._rewards or self._prepare_rewards()
        return self._rewards.compute(captions, ids, finished)

    # The commands gather and score in two steps, to refuse in between what they can.

    def gather(self, runs: Sequence[Captions]) -> list[Samples]:
        """Read each set of predictions, and join it with its references."""
        return self._references.gather(runs)

    def score(self, runs: Sequence[Samples], names: Sequence[str], ci: bool) -> list[Result]:
        """A result for each distinct name. With `ci`, each is tested against the first."""
        runs = aligned(runs, names) if len(runs) > 1 else runs
        protocol = self._protocol_of(runs[0])
        if protocol.name not in self._setups:
            self._setups[protocol.name] = self._make_setup(protocol, cache=True)
        setup, kinds = self._setups[protocol.name], self._metrics_under(protocol)
        if self._options.own_scores:
            kinds.append(OwnScores)
        checked = [
            Run(name, samples, setup, kinds, self._options)
            for name, samples in zip(names, runs, strict=True)
        ]
        return results_of(checked, self._options, ci)

    def conditions(self, samples: Samples) -> str:
        """How the signature of these samples will begin."""
        return signature.conditions(self._protocol_of(samples), self._options.verbatim)

    def references_hash(self, samples: Samples) -> str:
        """The `refs` part that the signature of these samples will have."""
        protocol = self._protocol_of(samples)
        return signature.references_hash(samples.records, self._options.verbatim, protocol)

    def own_columns(self) -> dict[str, Column]:
        """The columns of the user's own metrics and scores."""
        return dict(self._own.columns)

    def _protocol_of(self, samples: Samples) -> Protocol:
        name = self._options.protocol
        if name is None and samples.origin:
            from newscap_bench.datasets import open_dataset  # Parquet is slow to import.

            name = open_dataset(samples.origin.name).protocol
        return PROTOCOLS[name or DEFAULT_PROTOCOL]

    def _metrics_under(self, protocol: Protocol) -> list[type[Metric]]:
        chosen = [*self._ours, *self._also]
        if self._options.metrics is None:
            chosen += self._default_metrics(protocol)
        kinds = {name: load_metric(name) for name in METRICS if name in chosen}
        if protocol.multilingual and "bleu" in kinds:
            from newscap_bench.metrics.bleu import SacreBleu  # Numba is slow to import.

            kinds["bleu"] = SacreBleu
        return [*kinds.values(), *self._own.kinds]

    def _default_metrics(self, protocol: Protocol) -> list[str]:
        options = self._options
        names = list(MULTILINGUAL_METRICS if protocol.multilingual else DEFAULT_METRICS)
        if options.ner != DEFAULT_RECOGNISER or options.ner_python or options.reference_entities:
            names.append("entities")  # To say where mentions come from is to ask for their scores.
        return [name for name in names if name != "entities"] if self._text_only else names

    def _needs_under(self, protocol: Protocol) -> set[str]:
        needs = {need for kind in self._metrics_under(protocol) for need in kind.needs}
        grouped_by = {grouping.field for grouping in self._options.groupings}
        if grouped_by & {"subset", "names"}:
            needs |= {"references", "mentions"}
        if "article_length" in grouped_by:
            needs.add("articles")
        if "tokens" in needs:  # The user's own metric may not say that it needs both.
            needs.add("references")
        return needs

    def _check_recogniser_options(self) -> None:
        options = self._options
        if options.ner_python and (self._stored or not self._needs & RECOGNISED):
            raise InputError(
                "--ner-python runs a recogniser, and none is needed with these --metrics and --ner."
            )
        if options.reference_entities and "mentions" not in self._needs:
            raise InputError(
                "--reference-entities is for entity scores. Add entities to --metrics."
            )
        if options.clean and self._stored:
            raise InputError(
                "--clean changes predictions, and their stored mentions would then be of other "
                "text. Leave out --ner stored."
            )

    def _prepare_rewards(self) -> Rewards:
        references = self._references.alone(self._needs)
        protocol = self._protocol_of(references)
        # Sampled captions never come again, so the entity cache would only grow.
        setup = replace(self._make_setup(protocol, cache=False), end_token=self._end_token)
        return Rewards(references, setup, self._metrics_under(protocol), self._options)

    def _make_setup(self, protocol: Protocol, cache: bool) -> Setup:
        options, needs, recogniser = self._options, self._needs_under(protocol), None
        if needs & RECOGNISED and not self._stored:
            from newscap_bench.entities.recogniser import Recogniser  # Text metrics start sooner.

            # Beside CLIP, the GPU was asked for CLIP's sake. spaCy would need CuPy to share it.
            on_gpu = options.device == "cuda" and "images" not in needs
            recogniser = Recogniser(
                options.ner,
                "cuda" if on_gpu else "cpu",
                engine=options.engine,
                python=options.ner_python,
                cache=cache,
            )
        return Setup(
            protocol=protocol,
            verbatim=options.verbatim,
            language=options.language,
            engine=options.engine,
            entity_types=listed(options.entity_types),
            recogniser=recogniser,
            stored_references=options.reference_entities == STORED,
            clip_model=os.fspath(options.clip_model) if options.clip_model else None,
            device=options.device,
            own_scores=options.own_columns,
            own_functions=self._own.functions,
            own_metrics=tuple(self._own.names),
        )


@_naming_options(_Arguments)
def evaluate(
    predictions: Captions,
    references: Captions | None = None,
    *,
    name: str | None = None,
    ci: bool = False,
    **options: Any,
) -> Result:
    """Score predictions. Each keyword is the `newscap-bench eval` option of the same name.

    `predictions` and `references` are each a path, a list of captions or of records, a dictionary
    keyed by id, or a pandas object. A list of files as `predictions` is the runs of one system.
    References may also be a split from `load_dataset`, stand in the predictions' records, or come
    from an imported `dataset`. Bad input raises `NewscapError`, and whatever else you should know
    is in the result's `notes`.

    name: The system's name in tables.
    ci: Add 95% intervals.
    """
    scorer = Scorer(references, prepare_rewards=False, **options)
    return scorer.evaluate(predictions, name=name, ci=ci)


@_naming_options(_Arguments)
def compare(
    systems: Systems,
    references: Captions | None = None,
    *,
    names: Sequence[str] | None = None,
    **options: Any,
) -> Comparison:
    """Score a list of systems' predictions, or a dictionary of them by name, as `evaluate` does.

    Every system after the first is tested against the first. A list of files is one system's runs.

    names: One for each of a list of systems. Those with the same name are runs of one system.
    """
    return Scorer(references, prepare_rewards=False, **options).compare(systems, names=names)
