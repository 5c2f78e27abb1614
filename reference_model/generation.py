"""Batched beam search, with the results of transformers' `generate` under bart-base's rules.

Those are: a forced <s> first, a forced </s> at the length limit, no repeated n-gram, and a stop
as soon as a sample has as many finished captions as beams. A finished sample leaves the batch.
"""

import math

import torch
from torch import Tensor

from newscap_bench.errors import InputError
from reference_model.modeling.batch import Batch
from reference_model.modeling.cached_decoder import CachedDecoder
from reference_model.modeling.captioner import Captioner
from reference_model.settings import Settings


@torch.inference_mode()
def beam_search(model: Captioner, batch: Batch, settings: Settings) -> list[list[int]]:
    """Each sample's best token ids, from the decoder's start token to </s>."""
    config, beams = model.config, settings.beams
    encoded = model.encode(batch)
    decoder = CachedDecoder(model.bart.model.decoder, encoded.states, encoded.mask)
    device = encoded.states.device
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in batch.article]
    samples = list(range(len(finished)))  # Those still in the batch.

    # A sample starts with one beam. Its two tokens are forced, and so cost nothing.
    opening = [config.decoder_start_token_id, config.bos_token_id]
    tokens = torch.tensor(opening, device=device).expand(len(samples), 1, 2)  # (B, beams, length)
    scores = torch.zeros(len(samples), 1, device=device)  # (B, beams) summed log-probabilities
    decoder.step(tokens[:, :, 0])

    for length in range(2, settings.max_length - 1):
        log_probs = model.logits(decoder.step(tokens[:, :, -1])).float().log_softmax(dim=-1)
        if log_probs[:, :, 0].isnan().any():
            raise InputError("The model's output is NaN: its weights or its inputs are damaged.")
        _forbid_repeats(log_probs, tokens, settings.no_repeat_ngram)
        _, width, vocabulary = log_probs.shape
        if vocabulary < 2 * beams:
            raise InputError(f"{beams} beams are too many for {vocabulary} tokens: lower beams.")

        # Each beam can end in one way only, so among twice as many candidates enough go on.
        totals, choices = log_probs.add_(scores[:, :, None]).flatten(1).topk(2 * beams)
        first_rows = torch.arange(len(samples), device=device)[:, None] * width
        parents, words = first_rows + choices // vocabulary, choices % vocabulary
        candidates = torch.cat([tokens.flatten(0, 1)[parents], words[:, :, None]], dim=2)
        ends = words == config.eos_token_id
        for row, rank in ends[:, :beams].nonzero().tolist():
            score = totals[row, rank].item() / length**settings.length_penalty
            finished[samples[row]].append((score, candidates[row, rank].tolist()))

        scores, ranks = totals.masked_fill(ends, -math.inf).topk(beams)
        parents = parents.gather(1, ranks)
        tokens = candidates.take_along_dim(ranks[:, :, None], dim=1)
        rows = [row for row, sample in enumerate(samples) if len(finished[sample]) < beams]
        if len(rows) < len(samples):
            samples = [samples[row] for row in rows]
            if not samples:
                break
            kept = torch.tensor(rows, device=device)
            tokens, scores, parents = tokens[kept], scores[kept], parents[kept]
            decoder.keep_samples(kept)
        decoder.keep_beams(parents.flatten())

    for row, sample in enumerate(samples):
        score = scores[row, 0].item() / (settings.max_length - 1) ** settings.length_penalty
        finished[sample].append((score, [*tokens[row, 0].tolist(), config.eos_token_id]))
    return [max(captions, key=lambda scored: scored[0])[1] for captions in finished]


def _forbid_repeats(log_probs: Tensor, tokens: Tensor, size: int) -> None:
    """Rule out each token that would complete an n-gram that its beam already has."""
    length = tokens.shape[2]
    if not 0 < size <= length:
        return
    ngrams = tokens.unfold(2, size, 1)  # (B, beams, n-grams, size)
    repeats = (ngrams[..., :-1] == tokens[:, :, None, length - size + 1 :]).all(dim=3)
    log_probs.scatter_add_(2, ngrams[..., -1], torch.where(repeats, -math.inf, 0.0))
