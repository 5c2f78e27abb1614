"""Pretrained models by their hub names. Each test skips where its model cannot be fetched."""

import numpy as np
import pytest
import torch
from huggingface_hub import errors
from PIL import Image
from torch.testing import assert_close

from newscap_bench.errors import MissingRequirementError
from newscap_bench.neural.clip import Clip
from newscap_bench.neural.loading import loading
from reference_model.config.presets import BART_LARGE
from reference_model.config.settings import Settings
from reference_model.inference.decoding import beam_search
from reference_model.modeling.backbones import Tokeniser, load_bart
from reference_model.modeling.batch import Example
from reference_model.modeling.captioner import CaptionModel
from tests.model.test_captioner import logits_of
from tests.model.world import MODELS, batch_of

NOT_FETCHED = (errors.HfHubHTTPError, errors.LocalEntryNotFoundError)


def or_skip(load, *arguments, **options):
    """Only the hub's refusal or silence is a reason to skip, and never an error of our own."""
    try:
        return load(*arguments, **options)
    except MissingRequirementError as error:
        cause = error
        while cause is not None and not isinstance(cause, NOT_FETCHED):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        pytest.skip(str(error).splitlines()[0][:150])


def test_only_a_failure_to_fetch_skips():
    def load(error):
        with loading("some/model", "--option."):
            try:
                raise error
            except OSError as cause:  # As transformers and open_clip pass it on.
                raise RuntimeError("The download failed.") from cause

    with pytest.raises(pytest.skip.Exception):
        or_skip(load, errors.LocalEntryNotFoundError("The hub does not answer."))
    with pytest.raises(MissingRequirementError):
        try:
            or_skip(load, FileNotFoundError("it has no tokeniser files."))
        except pytest.skip.Exception:
            pytest.fail("It skipped.")


@pytest.mark.parametrize("name", [Settings().bart, BART_LARGE])
def test_with_every_switch_off_the_model_is_the_pretrained_bart(name):
    settings = Settings(bart=name, **MODELS[1], max_length=14)
    tokeniser, bart = or_skip(Tokeniser.load, settings), or_skip(load_bart, settings)
    texts = ["The mayor of Dayton spoke at the town hall on Tuesday, and then left.", "It rained."]
    rows = [np.array(tokeniser.enclose(ids, 512)) for ids in tokeniser.encode(texts)]
    batch = batch_of([Example("", row, caption=row) for row in rows], settings)
    model = CaptionModel(bart, settings).eval()

    with torch.no_grad():
        expected = bart(batch.article, batch.article_mask, labels=batch.caption).logits
    assert_close(logits_of(model, batch), expected, atol=1e-4, rtol=1e-4)
    # What is not passed here comes from the checkpoint's own generation settings.
    generated = bart.generate(
        batch.article,
        attention_mask=batch.article_mask.long(),
        num_beams=5,
        max_length=14,
        length_penalty=2.0,
        **({"forced_bos_token_id": 0} if name == BART_LARGE else {}),
    ).tolist()
    captions = beam_search(model, batch, settings)
    assert captions == [row[: row.index(2, 1) + 1] for row in generated]
    assert tokeniser.decode(captions[1]).startswith("It rained")


def test_bart_large_cnn_is_accepted_without_a_row_for_its_mask():
    tokeniser = or_skip(Tokeniser.load, Settings(bart="facebook/bart-large-cnn"))
    assert tokeniser.backend.token_to_id("<mask>") == tokeniser.config.vocab_size
    assert max(tokeniser.encode(["a <mask> b"])[0]) < tokeniser.config.vocab_size


def test_openais_clip_gives_768_features_and_tells_colours_apart():
    clip = or_skip(Clip, Settings().image_encoder, "cpu")
    features, embeddings = clip.encode_images(red_and_blue(clip))
    texts = clip.embed_texts(["a plain red square", "a plain blue square"])
    assert features.shape == (2, 768) and embeddings.shape == (2, 512)
    assert (embeddings @ texts.T).argmax(axis=1).tolist() == [0, 1]


def test_a_plain_vit_supplies_image_features():
    vit = or_skip(Clip, "google/vit-base-patch16-224", "cpu", needs_text=False)
    features, _ = vit.encode_images(red_and_blue(vit))
    assert features.shape == (2, 768) and not vit.reads_text
    assert not np.allclose(features[0], features[1], atol=0.1)


def red_and_blue(encoder):
    return torch.stack([encoder.pixels(Image.new("RGB", (64, 48), c)) for c in ("red", "blue")])
