"""A handful of synthetic samples, and backbones small enough to train on them in a second."""

import json
from contextlib import contextmanager

import numpy as np
import torch
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook

from newscap_bench.datasets.sample import DatasetSample
from newscap_bench.datasets.store import Origin
from newscap_bench.records.record import Mention
from reference_model.modeling.authors import model_class
from reference_model.modeling.backbones import load_bart
from reference_model.modeling.batch import Example, collate
from reference_model.modeling.captioner import CaptionModel
from tests.datasets.sources import write_dataset

PEOPLE = ("Ada Moreno", "Boris Lind", "Chen Wei", "Dara Okafor")
PLACES = ("Lisbon", "Oslo", "Quito")
FACE_WIDTH = 6
WIDTH = 32
VOCABULARY = 400

MODELS = {
    1: {"visual": "off", "names": "off", "retrieval": False, "colam": "off"},
    2: {"names": "off", "retrieval": False, "colam": "off"},
    3: {"retrieval": False, "colam": "off"},
    4: {"colam": "off"},
    5: {},
}
VARIANTS = {
    "text": MODELS[1],
    "image": MODELS[2],
    "full": {},
    "names only": {"visual": "off"},
    "concatenation": {"names": "concatenation"},
    "prefix": {"visual": "prefix", "names": "off"},
    "encoder colam": {"colam": "encoder", "visual_length": 2, "name_length": 5},
}


def make_samples(folder, sizes=(("train", 7), ("val", 3), ("test", 5))):
    """Every third caption names nobody, and every fourth image has no face."""
    rng = np.random.default_rng(0)
    identities = rng.normal(size=(len(PEOPLE), FACE_WIDTH)).astype(np.float32)
    samples = []
    for split, size in sizes:
        for index in range(size):
            n = len(samples)
            person, other, place = PEOPLE[n % 4], PEOPLE[(n + 1) % 4], PLACES[n % 3]
            image = folder / f"{split}{index}.png"
            Image.fromarray(rng.integers(0, 256, (20, 24, 3), dtype=np.uint8)).save(image)
            named = n % 3 != 2
            samples.append(
                DatasetSample(
                    id=f"{split}{index}",
                    split=split,
                    reference=f"{person} speaks in {place}." if named else f"A street in {place}.",
                    article=f"The council met in {place} on day {n}. {person} opened the talks. "
                    f"{other} left early. "
                    + "It rained all day. " * (n % 3)
                    + "Nothing was agreed.",
                    headline=f"Talks in {place}",
                    image=str(image),
                    faces=identities[[n % 4, (n + 1) % 4][: (1, 2, 1, 0)[n % 4]]],
                    reference_mentions=(Mention(person, "PERSON"),) if named else (),
                    article_mentions=(Mention(person, "PERSON"), Mention(other, "PERSON")),
                )
            )
    return samples


def store(name, samples, face_model="synthetic"):
    write_dataset(name, samples, Origin("jsonl", "tests", synthetic=True, face_model=face_model))
    return name


def small_bart(**changes):
    from transformers import BartConfig, BartForConditionalGeneration

    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}
    config = BartConfig(
        vocab_size=VOCABULARY,
        d_model=WIDTH,
        max_position_embeddings=96,
        attention_dropout=0.1,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
        **changes,
    )
    torch.manual_seed(0)
    return BartForConditionalGeneration(config)


def save_bart(folder, texts):
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import PreTrainedTokenizerFast

    special = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(
        texts, VOCABULARY, special_tokens=list(special.values()), show_progress=False
    )
    PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(learner.to_str()),
        **{f"{role}_token": token for role, token in special.items()},
    ).save_pretrained(folder)
    small_bart().save_pretrained(folder)


def save_clip(folder, width=24, embedding_width=8):
    import open_clip
    from safetensors.torch import save_file

    config = {
        "embed_dim": embedding_width,
        "vision_cfg": {
            "image_size": 16,
            "patch_size": 8,
            "width": width,
            "head_width": 12,
            "layers": 1,
        },
        "text_cfg": {"context_length": 16, "width": 8, "heads": 1, "layers": 1},
    }
    torch.manual_seed(0)
    folder.mkdir()
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))


def save_splitter(folder):
    """A real spaCy pipeline that loads at once: rules for sentences, and a list of people."""
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    people = [{"label": "PERSON", "pattern": name} for name in (*PEOPLE, "Moreno")]
    pipeline.add_pipe("entity_ruler").add_patterns(people)
    pipeline.to_disk(folder)


def random_examples(settings, count=5, seed=0):
    """Of different lengths, with 0, 1 or 2 faces, and with the fields that `settings` read."""
    rng = np.random.default_rng(seed)

    def tokens(length):
        return np.array([0, *rng.integers(4, VOCABULARY, length), 2], np.int32)

    def vectors(*shape):
        return rng.normal(size=shape).astype(np.float32)

    examples = []
    for n in range(count):
        example = Example(str(n), tokens(4 + 3 * n), caption=tokens(3 + n % 4))
        if settings.visual != "off":
            example.image = vectors(24)
        if settings.names != "off":
            example.faces, example.chain = vectors((n + 1) % 3, FACE_WIDTH), tokens(1 + n % 5)
        if settings.names == "face-naming":
            names = [tokens(k)[1:].tolist() for k in range(n % 3)]
            example.caption_names = [*names, [VOCABULARY + 1]]
            if settings.computation == "authors":
                example.caption_names = [[0, *name, 2] for name in example.caption_names]
        if settings.colam != "off":
            example.colam_target = vectors(WIDTH)
        examples.append(example)
    return examples


def new_model(settings):
    torch.manual_seed(0)
    return model_class(settings)(load_bart(settings), settings, 24, FACE_WIDTH)


def lively_model(settings):
    """Random weights large enough for every input to matter, and for captions to end early."""
    bart = small_bart(init_std=0.3)
    bart.final_logits_bias[0, 2] = 5.5
    model = CaptionModel(bart, settings, image_width=24, face_width=FACE_WIDTH)
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and not name.startswith("bart."):
            torch.nn.init.normal_(weight, std=0.3)
    return model.eval()


def batch_of(examples, settings):
    return collate(examples, settings.chain_length, pad=1)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@contextmanager
def recorded_gradients():
    """Yield a list that gains, as one vector, the gradients of every optimiser step."""
    steps = []

    def record(optimiser, *_):
        weights = optimiser.param_groups[0]["params"]
        steps.append(
            torch.cat([weight.grad.flatten() for weight in weights if weight.grad is not None])
        )

    with register_optimizer_step_pre_hook(record):
        yield steps
