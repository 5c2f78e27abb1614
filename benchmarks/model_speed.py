"""Training and decoding speed of the full model, against plain BART on the same tokens.

    python benchmarks/model_speed.py [--device cuda] [--batch-size 32] [--only training]

The added modules are untrained and the inputs are random, which changes no cost.
The figures are wall-clock time on all cores, as in use, so run nothing beside it.
Exits 1 if a step takes over 1.5 times BART's, or batching does not halve the time of a caption.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

from newscap_bench.neural.loading import full_precision, tf32
from reference_model.config.settings import Settings
from reference_model.inference.decoding import beam_search
from reference_model.modeling.backbones import load_bart
from reference_model.modeling.batch import Example, collate
from reference_model.modeling.captioner import CaptionModel
from reference_model.training import processes
from reference_model.training.step import Trainer

IMAGE_WIDTH, FACE_WIDTH, PAD = 768, 512, 1
CAPTION_TOKENS = 25  # About the 18 words of an average caption.


def make_examples(count: int, settings: Settings, width: int) -> list[Example]:
    rng = np.random.default_rng(0)

    def tokens(length: int) -> np.ndarray:
        return np.array([0, *rng.integers(4, 50_000, length - 2), 2], np.int32)

    def vectors(*shape: int) -> np.ndarray:
        return rng.normal(size=shape).astype(np.float32)

    return [
        Example(
            id=str(n),
            article=tokens(settings.max_article_tokens),
            image=vectors(IMAGE_WIDTH),
            faces=vectors(settings.max_faces, FACE_WIDTH),
            chain=tokens(settings.chain_length),
            caption=tokens(CAPTION_TOKENS),
            caption_names=[tokens(3).tolist(), tokens(3).tolist()],
            colam_target=vectors(width),
        )
        for n in range(count)
    ]


def seconds(work: Callable[[], object], device: torch.device) -> float:
    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    start = clock()
    work()
    return clock() - start


def training(settings: Settings, device_name: str, repeats: int) -> bool:
    accelerator = processes.start(device_name, settings.precision)
    device = accelerator.device
    model = CaptionModel(load_bart(settings), settings, IMAGE_WIDTH, FACE_WIDTH)
    trainer = Trainer(model, accelerator, total_steps=1000)
    examples = make_examples(settings.batch_size, settings, model.bart.config.d_model)

    bart = load_bart(settings).to(device).train()
    optimiser = torch.optim.AdamW(bart.parameters(), lr=settings.learning_rate, fused=True)
    batch = collate(examples, settings.chain_length, PAD).to(device)

    @tf32(allowed=True)
    def plain_step() -> None:
        with accelerator.autocast():
            loss = bart(batch.article, batch.article_mask, labels=batch.caption).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(bart.parameters(), settings.clip_norm)
        optimiser.step()
        optimiser.zero_grad()

    # In turns, so that both meet the same conditions. The first of each allocates Adam's state.
    pairs = [
        (seconds(plain_step, device), seconds(lambda: trainer.step(0, examples), device))
        for _ in range(repeats + 1)
    ]
    plain, full = (statistics.median(times) for times in zip(*pairs[1:], strict=True))
    print(f"Training step, {settings.batch_size} x {settings.max_article_tokens} tokens")
    print(f"  plain BART  {plain:7.3f} s")
    print(f"  full model  {full:7.3f} s   {full / plain:.2f} times as long (target: at most 1.5)")
    return full <= 1.5 * plain


def decoding(settings: Settings, device_name: str, singles: int) -> bool:
    device = processes.start(device_name).device
    model = CaptionModel(load_bart(settings), settings, IMAGE_WIDTH, FACE_WIDTH).to(device).eval()
    # No caption may end early, so that every one takes the same number of steps.
    model.bart.final_logits_bias[0, model.bart.config.eos_token_id] = -1e4
    examples = make_examples(settings.predict_batch_size, settings, model.bart.config.d_model)

    def ours(part: list[Example]) -> None:
        beam_search(model, collate(part, settings.chain_length, PAD).to(device), settings)

    def plain(part: list[Example]) -> None:
        batch = collate(part, settings.chain_length, PAD).to(device)
        model.bart.generate(
            batch.article,
            attention_mask=batch.article_mask.long(),
            num_beams=settings.beams,
            max_length=settings.max_length,
            length_penalty=settings.length_penalty,
        )

    def per_caption(decode: Callable[[list[Example]], None]) -> tuple[float, float]:
        alone = [seconds(lambda e=e: decode([e]), device) for e in examples[: singles + 1]]
        if device.type == "cuda":  # It loads its kernels and allocates in the first batch.
            decode(examples)
        together = seconds(lambda: decode(examples), device) / len(examples)
        return statistics.median(alone[1:]), together

    print(f"Decoding, {settings.beams} beams, {settings.max_length} tokens; seconds per caption")
    for name, decode in (("plain BART", plain), ("full model", ours)):
        with full_precision(device):
            alone, together = per_caption(decode)
        print(
            f"  {name}  alone {alone:6.3f}   in a batch of {len(examples)} {together:6.3f}   "
            f"{alone / together:.2f} times as fast"
        )
    print("  (target for the full model: at least 2)")
    return alone >= 2 * together


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["training", "decoding"])
    parser.add_argument("--bart", default=Settings().bart, help="a hub name or a folder")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--batch-size", type=int, default=4, help="for training")
    parser.add_argument("--caption-tokens", type=int, default=50, help="for decoding")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    settings = Settings(
        bart=options.bart,
        batch_size=options.batch_size,
        precision=options.precision,
        max_length=options.caption_tokens,
    )
    met = [
        part(settings, options.device, options.repeats)
        for part in (training, decoding)
        if options.only in (None, part.__name__)
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
