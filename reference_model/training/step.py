"""Section 4.1: one optimiser step, and the validation loss.

A step's samples, flips, learning rate and dropout depend on the seed and the step's number alone.
That is why a resumed run equals an unbroken one.
"""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache

import numpy as np
import torch
from accelerate import Accelerator
from numpy.typing import NDArray

from newscap_bench.neural.loading import tf32
from newscap_bench.system.progress import progress
from reference_model.config.settings import Settings
from reference_model.features.splits import prefetched
from reference_model.modeling import authors
from reference_model.modeling.batch import Batch, Example, collate
from reference_model.modeling.captioner import CaptionModel
from reference_model.modeling.losses import Losses
from reference_model.training.processes import gather_samples

_FLIPS = 1  # Sets the flips' random numbers apart from those of the epochs' orders.


def learning_rate(settings: Settings, step: int, total_steps: int) -> float:
    """Linear warm-up, then linear decay to zero. Steps are counted from 0."""
    if settings.computation == "authors":
        return authors.learning_rate(settings, step, total_steps)
    warmup = math.ceil(settings.warmup * total_steps)
    if step < warmup:
        return settings.learning_rate * (step + 1) / warmup
    return settings.learning_rate * (total_steps - step) / (total_steps - warmup)


def samples_of_step(settings: Settings, step: int, count: int) -> NDArray[np.int64]:
    """Each epoch has every sample once, in an order of its own. Its last batch may be short."""
    epoch, batch = divmod(step, math.ceil(count / settings.batch_size))
    if settings.computation == "authors":
        epoch = 0  # Their code repeats the first epoch's order.
    first = batch * settings.batch_size
    return _order(settings.seed, epoch, count)[first : first + settings.batch_size]


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)


def with_flips(examples: Sequence[Example], seed: int, step: int) -> list[Example]:
    """Each image that has a mirrored vector is replaced by it half of the time."""
    flips = np.random.default_rng([seed, step, _FLIPS]).random(len(examples)) < 0.5
    return [
        dataclasses.replace(example, image=example.flipped_image)
        if flip and example.flipped_image is not None
        else example
        for example, flip in zip(examples, flips, strict=True)
    ]


class Trainer:
    def __init__(self, model: CaptionModel, accelerator: Accelerator, total_steps: int) -> None:
        self.settings = settings = model.settings
        self.accelerator = accelerator
        self.total_steps = total_steps
        # A pretrained BART arrives in evaluation mode, whatever the mode of the model around it.
        self.model = model.to(accelerator.device).train()
        self.weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self.optimiser = torch.optim.AdamW(
            self.weights.values(),
            lr=settings.learning_rate,
            betas=(settings.adam_beta1, settings.adam_beta2),
            eps=settings.adam_epsilon,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._model, self._optimiser = accelerator.prepare(model, self.optimiser)

    # TF32 was PyTorch's default where VACNIC was trained, and is several times faster.
    @tf32(allowed=True)
    def step(self, step: int, examples: Sequence[Example]) -> dict[str, float]:
        """Learn from one batch, which every process is given whole. Returns what is logged."""
        settings, accelerator = self.settings, self.accelerator
        processes, rank = accelerator.num_processes, accelerator.process_index
        if not self.model.training:
            self._model.train()
        torch.manual_seed(np.random.SeedSequence([settings.seed, step, rank]).generate_state(1)[0])

        examples = with_flips(examples, settings.seed, step)
        contrasted = max(sum(map(self.model.contrasts, examples)), 1)
        parts = _split(examples, min(settings.accumulation, len(examples)))
        logged = torch.zeros(len(Losses._fields), device=accelerator.device)
        for part in parts:
            own = _split(part, processes)[rank]
            with nullcontext() if part is parts[-1] else accelerator.no_sync(self._model):
                losses = self._own_losses(part)
                # Weighted so that the parts add up to means over the whole batch.
                shares = Losses(
                    losses.caption * (_tokens(own) / _tokens(examples)),
                    losses.face_naming * (sum(map(self.model.contrasts, part)) / contrasted),
                    losses.colam * (len(own) / len(examples)),
                )
                # The processes' gradients will be averaged, where these shares need a sum.
                accelerator.backward(shares.total(settings) * processes)
            # Each process has computed all of the face naming loss.
            logged += torch.stack(shares._replace(face_naming=shares[1] / processes)).detach()

        rate = learning_rate(settings, step, self.total_steps)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        if settings.clip_norm is not None:
            accelerator.clip_grad_norm_(self.weights.values(), settings.clip_norm)
        self._optimiser.step()
        if settings.computation == "authors":
            authors.update_embedding_again(self.model, self.optimiser)
        self._optimiser.zero_grad()

        means = Losses(*accelerator.reduce(logged, "sum").cpu())
        return {
            "loss": means.total(settings).item(),
            **{name: value.item() for name, value in means._asdict().items()},
            "learning_rate": rate,
        }

    @tf32(allowed=True)
    @torch.no_grad()
    def validate(self, examples: Sequence[Example]) -> float:
        """The caption loss per token, which every variant of the model has."""
        accelerator = self.accelerator
        self._model.eval()
        order = np.argsort([len(example.article) for example in examples], kind="stable")
        own = order[accelerator.process_index :: accelerator.num_processes]
        size = math.ceil(self.settings.contrastive_batch_size / accelerator.num_processes)
        loss_and_tokens = torch.zeros(2, device=accelerator.device)
        with progress("Validating samples", len(own)) as advance:
            for part in prefetched(examples, (own[n : n + size] for n in range(0, len(own), size))):
                batch = self._collate(part).to(accelerator.device)
                loss_and_tokens[0] += self.model(batch).caption * _tokens(part)
                loss_and_tokens[1] += _tokens(part)
                advance(len(part))
        loss, tokens = accelerator.reduce(loss_and_tokens, "sum").tolist()
        return float(loss / tokens)

    def _collate(self, examples: Sequence[Example]) -> Batch:
        return collate(examples, self.settings.chain_length, self.model.config.pad_token_id)

    def _own_losses(self, part: Sequence[Example]) -> Losses:
        """This process's rows are padded with the others', as the authors' loss counts padding."""
        accelerator = self.accelerator
        rank = accelerator.process_index
        # A process with no sample must still join in the exchanges. It runs one, and shares none.
        is_idle = rank >= len(part)
        rows = slice(1) if is_idle else slice(rank, None, accelerator.num_processes)
        batch = self._collate(part).rows(rows).to(accelerator.device)
        losses: Losses = self._model(
            batch, lambda own: gather_samples(accelerator, own[:0] if is_idle else own)
        )
        return losses


def _split(examples: Sequence[Example], count: int) -> list[Sequence[Example]]:
    return [examples[first::count] for first in range(count)]


def _tokens(examples: Sequence[Example]) -> int:
    return sum(len(example.caption) for example in examples if example.caption is not None)
