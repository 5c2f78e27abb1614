"""The authors' recipe, against values that their released code computed from random weights."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from transformers import BartConfig, BartForConditionalGeneration, get_linear_schedule_with_warmup

from newscap_bench.errors import InputError
from reference_model.config.settings import RECIPES, Settings
from reference_model.inference.decoding import beam_search
from reference_model.modeling import authors
from reference_model.modeling.batch import Example, collate
from reference_model.modeling.captioner import CaptionModel
from reference_model.modeling.colam import frozen_targets
from reference_model.training import checkpoints, processes
from reference_model.training.loop import train
from reference_model.training.runs import Run
from reference_model.training.step import Trainer, learning_rate, samples_of_step, with_flips
from tests.model.world import MODELS, batch_of, new_model, random_examples

AUTHORS = Settings(**RECIPES["authors"], visual_length=2)
KINDS = {"full": AUTHORS, "visual": AUTHORS.replace(**MODELS[2])}
PAD, NONAME, VOCABULARY = 1, 50266, 50265


def assert_agrees(ours, theirs):
    """Within 1e-5, after dividing by the largest entry where that exceeds 1."""
    scale = max(theirs.abs().max().item(), 1)
    assert_close(ours.reshape(theirs.shape) / scale, theirs / scale, atol=1e-5, rtol=0)


class Theirs:
    def __init__(self, folder):
        self.expected = load_file(folder / "expected.safetensors")
        self.names = json.loads((folder / "names.json").read_bytes())
        self._inputs = load_file(folder / "batch.safetensors")
        with safe_open(folder / "weights.safetensors", "pt") as file:
            self._config = json.loads(file.metadata()["bart_config"])
            self._weights = {ours: file.get_tensor(name) for name, ours in self.names.items()}
        positions = "name_embedding.positions.weight"
        self._weights[positions] = self._weights[positions][2:82]

    def bart(self):
        return BartForConditionalGeneration(BartConfig(**self._config, attn_implementation="sdpa"))

    @torch.no_grad()
    def model(self, settings):
        model = authors.model_class(settings)(self.bart(), settings, 768, 512)
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            theirs = self._weights[name]
            # The paper's BART lacks the last two rows.
            tensor.copy_(theirs[tuple(map(slice, tensor.shape))])
        return model.eval()

    def batch(self, settings):
        """Their batch without its padding, which our own collation and model must restore."""
        examples = []
        for row in range(4):
            given = {name: tensor[row].numpy() for name, tensor in self._inputs.items()}
            tokens = {name: given[name][given[name] != PAD] for name in ("article", "caption")}
            example = Example(str(row), **tokens, image=given["image"])
            if settings.names != "off":
                example.faces = given["faces"][(given["faces"] != 1).any(axis=1)]
                example.chain = given["chain"][given["chain"] != PAD]
                names = [name[name != PAD].tolist() for name in given["caption_names"]]
                example.caption_names = names[: names.index([0, NONAME, 2]) + 1]
            examples.append(example)
        batch = collate(examples, settings.chain_length, PAD)
        if settings.colam == "off":
            return batch
        frozen = self.model(Settings(**MODELS[1])).bart
        texts = (batch.article, batch.article_mask, batch.caption, batch.caption_mask)
        return replace(batch, colam_target=frozen_targets(frozen, *texts))

    def under(self, prefix):
        found = {
            k.removeprefix(prefix): v for k, v in self.expected.items() if k.startswith(prefix)
        }
        assert found
        return found


@pytest.fixture(scope="module")
def theirs(real_data):
    return Theirs(real_data / "authors")


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(theirs, kind):
    return theirs.model(KINDS[kind])


@pytest.fixture(scope="module")
def batch(theirs, kind):
    return theirs.batch(KINDS[kind])


def assert_losses_agree(losses, settings, expected):
    ours = {**losses._asdict(), "total": losses.total(settings)}
    for name, value in expected.items():
        assert_close(ours[name].reshape(1), value, atol=1e-5, rtol=0)


@torch.no_grad()
def test_logits_and_inner_states(theirs, kind, model, batch):
    expected, real = theirs.under(f"{kind}."), batch.caption_mask
    encoded = model.encode(batch)
    states = model.decode(encoded, batch.caption)[real]
    logits = model.logits(states)
    assert logits.shape[1] == VOCABULARY + 2
    for ours, name in [
        (states, "decoder_states"),
        (logits[:, :128], "logits_first128"),
        (logits[:, -2:], "logits_last2"),
        (logits.logsumexp(dim=1), "logits_logsumexp"),
    ]:
        assert_close(ours, expected[name][real], atol=1e-5, rtol=0)
    if kind == "full":
        assert_close(encoded.faces, expected["face_states"], atol=1e-5, rtol=0)
        assert_close(model.name_vectors(batch), expected["name_vectors"], atol=1e-5, rtol=0)
        assert_close(batch.colam_target, expected["colam_target"], atol=1e-5, rtol=0)


def test_losses_and_gradients(theirs, kind, model, batch):
    losses = model(batch)
    assert_losses_agree(losses, model.settings, theirs.under(f"{kind}.loss."))
    losses.total(model.settings).backward()
    for name, gradient in theirs.under(f"{kind}.grad.").items():
        assert_agrees(model.get_parameter(theirs.names[name]).grad[: len(gradient)], gradient)


class ScaledDropout(TorchFunctionMode):
    """Every dropout becomes a multiplication by 1 - p, which shows its place and its rate."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function is functional.dropout:
            return arguments[0] * (1 - keywords["p"] * keywords["training"])
        if function is functional.scaled_dot_product_attention:
            rate = keywords.pop("dropout_p")
            return function(*arguments, **keywords) * (1 - rate)
        return function(*arguments, **keywords)


def test_dropout(theirs, kind, batch):
    model = theirs.model(KINDS[kind]).train()
    with torch.no_grad(), ScaledDropout():
        losses = model(batch)
    assert_losses_agree(losses, model.settings, theirs.under(f"{kind}.scaled_dropout."))


@pytest.mark.parametrize("penalty", [1, 2])
def test_beams(theirs, kind, model, batch, penalty):
    captions = beam_search(model, batch, model.settings.replace(length_penalty=penalty))
    expected = theirs.expected[f"{kind}.beams.penalty{penalty}"].tolist()
    assert [ids + [PAD] * (50 - len(ids)) for ids in captions] == expected


@torch.no_grad()
def test_the_papers_full_model_is_another_computation(theirs):
    settings = AUTHORS.replace(computation="paper")
    model, batch = theirs.model(settings), theirs.batch(settings)
    states = model.decode(model.encode(batch), batch.caption)
    assert type(model) is CaptionModel
    assert (states - theirs.expected["full.decoder_states"])[batch.caption_mask].abs().max() > 0.1


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_steps_equal_those_of_an_optimiser_that_lists_the_embedding_twice(debug):
    settings = debug.replace(**RECIPES["authors"], dropout=0.0, warmup=0.25)
    # With so small an epsilon as the default, Adam turns a gradient's rounding into a whole step.
    settings = settings.replace(learning_rate=1e-2, adam_epsilon=1e-4)
    examples, plain = random_examples(settings), new_model(settings)
    trainer = Trainer(new_model(settings), processes.start("cpu"), total_steps=4)
    twice = [*plain.parameters(), plain.bart.lm_head.weight]
    optimiser = torch.optim.AdamW(twice, lr=1e-2, eps=1e-4, weight_decay=0.01, foreach=False)
    schedule = get_linear_schedule_with_warmup(optimiser, 1, 4)
    for step in range(4):
        trainer.step(step, examples)
        plain(batch_of(examples, settings)).total(settings).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    assert_close(trainer.model.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)
    assert not trainer.model.name_embedding.tokens.weight[PAD].any()


def test_the_schedule_is_that_of_transformers():
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=AUTHORS.learning_rate)
    (factor,) = get_linear_schedule_with_warmup(optimiser, 0.05 * 130, 130).lr_lambdas
    rates = [learning_rate(AUTHORS, step, 130) for step in range(130)]
    assert rates == pytest.approx([3e-5 * factor(step) for step in range(130)])


def test_every_epoch_has_the_same_batches():
    order = [int(row) for step in range(8) for row in samples_of_step(AUTHORS, step, 100)]
    assert order[:100] == order[100:] != sorted(order[:100]) == list(range(100))


def test_half_of_the_images_are_flipped_anew_at_each_step():
    examples = [Example("", np.zeros(1), image=np.zeros(1), flipped_image=np.ones(1))] * 1000

    def flipped(seed, step):
        return [int(example.image[0]) for example in with_flips(examples, seed, step)]

    assert 450 < sum(flipped(0, 0)) < 550
    assert flipped(0, 0) == flipped(0, 0) not in (flipped(0, 1), flipped(1, 0))


def test_72_of_the_image_towers_152_tensors_are_drawn_anew():
    from open_clip.transformer import VisionTransformer

    def tower(seed):
        model = VisionTransformer(16, 8, width=32, layers=12, heads=2, mlp_ratio=4)
        for weight in model.parameters():
            torch.nn.init.ones_(weight)
        authors.reinitialise(model, seed)
        return model.state_dict()

    drawn = {name: tensor for name, tensor in tower(0).items() if (tensor != 1).any()}
    assert (len(drawn), len(tower(0))) == (72, 152)
    assert not any(tensor.any() for name, tensor in drawn.items() if name.endswith("bias"))
    weights = torch.cat([t.flatten() for name, t in drawn.items() if name.endswith("weight")])
    assert weights.std() == pytest.approx(0.02, rel=0.02)
    assert_close(tower(0), tower(0))
    first = next(iter(drawn))
    assert not torch.equal(tower(1)[first], drawn[first])
    with pytest.raises(InputError, match="reinitialise_clip=false"):
        authors.reinitialise(torch.nn.Conv2d(3, 3, 1), 0)


def test_a_name_that_is_repeated_or_inside_another_leaves_the_chain():
    names = ["Ann", "Bo Lind", "Anna Lee", "Chen Wei", "Bo Lind", "Lind", "Wei Anna"]
    assert authors.chain_names(names) == ["Anna Lee", "Chen Wei", "Wei Anna"]


def test_a_saved_run_opens_with_its_wider_vocabulary(debug, tiny, tmp_path):
    settings = debug.replace(**MODELS[1], computation="authors", max_steps=2)
    run = Run.open(train(settings, tiny, tmp_path))
    model = checkpoints.load_model(run, run.checkpoint(), settings)
    tokeniser = checkpoints.load_tokeniser(run, settings)
    assert model.bart.lm_head.weight is model.bart.model.encoder.embed_tokens.weight
    assert len(model.bart.lm_head.weight) == tokeniser.noname + 1
    assert tokeniser.decode([0, tokeniser.ent, tokeniser.noname, 2]) == ""
