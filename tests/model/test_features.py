import shutil
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch.testing import assert_close

from newscap_bench.datasets import load_dataset
from newscap_bench.datasets.sample import Paragraph, Prepared
from newscap_bench.errors import InputError, MissingRequirementError
from newscap_bench.records.record import Mention
from newscap_bench.system.images import UnreadableImageError, open_image
from reference_model.features import cache, extractor, names, reader, splits
from reference_model.features.retrieval import retrieve
from reference_model.modeling.backbones import Tokeniser, load_bart
from tests.model.world import FACE_WIDTH, MODELS

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def tokeniser(debug):
    return Tokeniser.load(debug)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEWSCAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def extract(settings, samples, purpose="train"):
    tool = extractor.Extractor(settings, Tokeniser.load(settings), CPU, FACE_WIDTH)
    return tool.extract(samples, purpose)


def test_retrieval_keeps_the_nearest_and_the_lead_in_article_order():
    similarity = np.array([0.1, 0.8, 0.0, 0.2, 0.9, 0.3, 0.7])
    assert retrieve(similarity, count=3, lead=3) == [0, 1, 2, 4, 6]
    assert retrieve(similarity, count=2, lead=0) == [1, 4]
    assert retrieve(similarity[:2], count=8, lead=3) == [0, 1]


def test_an_article_beyond_spacys_limit_is_read_from_its_start(debug, samples):
    article = "It opened. " + "w" * 999_000 + ". " + "Then it closed. " * 200
    tool = reader.Reader(debug, CPU)
    (sentences,) = tool.sentences(tool.open([replace(samples[0], article=article)]))
    assert sentences[1] == "It opened." and 50 < sentences.count("Then it closed.") < 70


def test_features_are_open_clips_own(debug, samples, tokeniser):
    import open_clip

    name = f"local-dir:{debug.image_encoder}"
    clip, transform = open_clip.create_model_from_pretrained(name)
    sample, settings = samples[0], debug.replace(lead_sentences=0)
    sentences = [sample.headline] + [s.strip() + "." for s in sample.article.split(".")[:-1]]
    with torch.no_grad():
        image = clip.eval().encode_image(transform(Image.open(sample.image))[None])
        texts = clip.encode_text(open_clip.get_tokenizer(name)(sentences), normalize=True)
        (example,) = extract(settings, [sample])
        assert_close(torch.tensor(example.image) @ clip.visual.proj, image[0])
    assert tokeniser.decode(example.article.tolist()) == sentences[(texts @ image[0]).argmax()]


def test_a_clip_in_transformers_format_gives_its_own_similarities(debug, tmp_path):
    import transformers as hf

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    sizes["num_attention_heads"] = 2
    config = hf.CLIPConfig(
        text_config={**sizes, "vocab_size": 400, "eos_token_id": 2, "bos_token_id": 0},
        vision_config={**sizes, "image_size": 16, "patch_size": 8},
        projection_dim=4,
    )
    clip, words = hf.CLIPModel(config).eval(), hf.AutoTokenizer.from_pretrained(debug.bart)
    for part in (clip, words, hf.CLIPImageProcessor(size=16, crop_size=16)):
        part.save_pretrained(tmp_path)
    encoder = reader.load_image_encoder(debug.replace(image_encoder=str(tmp_path)), CPU)
    pixels, texts = encoder.pixels(Image.new("RGB", (30, 20), "red"))[None], ["Oslo", "It rained"]
    with torch.no_grad():
        tokens = words(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
        expected = clip(**tokens, pixel_values=pixels)
    assert_close(encoder.encode_images(pixels)[1], expected.image_embeds.numpy())
    assert_close(encoder.embed_texts(texts), expected.text_embeds.numpy())


def test_retrieval_refuses_an_encoder_without_a_text_tower(debug, samples, tmp_path):
    import transformers as hf

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    hf.ViTModel(hf.ViTConfig(num_hidden_layers=1, **sizes)).save_pretrained(tmp_path)
    hf.ViTImageProcessor().save_pretrained(tmp_path)
    settings = debug.replace(image_encoder=str(tmp_path))
    assert extract(settings.replace(retrieval=False), samples[:1])[0].image.shape == (8,)
    for part in (samples[:1], samples[1:2]):  # Cached, and not.
        with pytest.raises(InputError, match="retrieval=false"):
            extract(settings, part)


def test_a_folder_without_weights_or_tokeniser_is_refused(debug, tmp_path):
    for name in ("clip", "bart"):
        (tmp_path / name).mkdir()
    shutil.copy(f"{debug.image_encoder}/open_clip_config.json", tmp_path / "clip")
    shutil.copy(f"{debug.bart}/config.json", tmp_path / "bart")
    with pytest.raises(MissingRequirementError, match="image_encoder="):
        reader.load_image_encoder(debug.replace(image_encoder=str(tmp_path / "clip")), CPU)
    for load in (load_bart, Tokeniser.load):
        with pytest.raises(MissingRequirementError, match="bart="):
            load(debug.replace(bart=str(tmp_path / "bart")))


def test_a_name_that_is_part_of_a_longer_one_is_dropped():
    found = ["Warren", "Ann", "Elizabeth Warren", "Anna Lee", "King Jr.", "M. L. King Jr.", "Lee"]
    assert names.without_parts(found) == ["Ann", "Elizabeth Warren", "Anna Lee", "M. L. King Jr."]
    mentions = [Mention("Ann\nLee", "PERSON"), Mention("Oslo", "GPE"), Mention("Ann Lee", "PERSON")]
    assert names.people(mentions) == ["Ann Lee"]


def test_the_name_chain(tokeniser):
    ada, chen = tokeniser.encode([" Ada Moreno", " Chen Wei"])
    ent = tokeniser.ent
    assert names.chain(["Ada Moreno", "Chen Wei"], tokeniser, 80) == [0, *ada, ent, *chen, ent, 2]
    assert names.chain([], tokeniser, 80) == [0, tokeniser.noname, 2]
    assert names.chain(["Ada Moreno"] * 50, tokeniser, 3) == [0, ada[0], 2]


def test_special_tokens_in_an_article_are_text(tokeniser):
    (ids,) = tokeniser.encode(["a </s> <pad> <s> <ENT>"])
    assert not {0, 1, 2, tokeniser.ent} & set(ids)


def test_names_come_from_the_recogniser_when_none_are_stored(debug, samples):
    bare = replace(samples[0], article_mentions=None, reference_mentions=None)
    bare = replace(bare, headline="Moreno in Lisbon")
    (stored,), (found,) = extract(debug, samples[:1]), extract(debug, [bare])
    assert found.chain.tolist() == stored.chain.tolist()
    assert found.caption_names == stored.caption_names and len(found.caption_names) == 2


def test_text_and_names_come_from_the_window_around_the_image(debug, samples):
    far = Paragraph("Chen Wei is far away.", (Mention("Chen Wei", "PERSON"),))
    near = Paragraph("Ada Moreno spoke." + " It rained." * 300, (Mention("Ada Moreno", "PERSON"),))
    sections = (Paragraph("First.", ()), far, near, None)
    tool = reader.Reader(debug.replace(**MODELS[3]), CPU)
    shard = tool.open([replace(samples[0], sections=sections, image_position=3)])
    assert tool.texts(shard) == [f"Talks in Lisbon\nFirst.\n{near.text}"]
    assert tool.article_people(shard) == [["Ada Moreno"]]


def test_the_gate_hides_faces_when_the_reference_names_nobody(debug, samples):
    def counts(**changes):
        return [len(e.faces) for e in extract(debug.replace(**changes), samples[:4], "predict")]

    assert counts() == [1, 2, 1, 0]
    assert counts(faces="caption-gated") == [1, 2, 0, 0]
    assert counts(max_faces=1) == [1, 1, 1, 0]


def test_captions_are_transliterated_on_request(debug, samples, tokeniser):
    sample = replace(samples[0], reference="Zoë")
    for ascii_captions, expected in [(True, "Zoe"), (False, "Zoë")]:
        (example,) = extract(debug.replace(ascii_captions=ascii_captions), [sample])
        assert tokeniser.decode(example.caption.tolist()) == expected


@pytest.mark.parametrize("side", ["decoder", "encoder"])
def test_colam_targets_are_the_frozen_barts_pooled_states(debug, samples, side):
    bart = load_bart(debug)
    for example in extract(debug.replace(colam=side), samples[:3]):
        text, caption = (
            torch.tensor(ids)[None].long() for ids in (example.article, example.caption)
        )
        states = bart(text, labels=caption, output_hidden_states=True)[f"{side}_hidden_states"]
        assert_close(torch.tensor(example.colam_target), states[-1][0].mean(dim=0))


def whole_split(settings, split):
    tool = extractor.Extractor(settings, Tokeniser.load(settings), CPU, FACE_WIDTH)
    return splits.extract_split(tool, split, "train")


def test_interrupted_features_resume_within_a_shard(debug, samples, tiny, own_cache, monkeypatch):
    encode, calls = reader.Reader._encode_images, []

    def interrupted_once(self, encoder, batch, flipped):
        calls.append([sample.id[-1] for sample in batch])
        if len(calls) == 4:
            raise KeyboardInterrupt
        return encode(self, encoder, batch, flipped)

    monkeypatch.setattr(splits, "SHARD_SAMPLES", 4)
    monkeypatch.setattr(reader, "_BATCH_IMAGES", 2)
    monkeypatch.setattr(cache, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(reader.Reader, "_encode_images", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        whole_split(debug, load_dataset(tiny, "train"))
    resumed = whole_split(debug, load_dataset(tiny, "train"))
    assert ["".join(call) for call in calls] == ["01", "23", "45", "6", "6"]
    assert not list(own_cache.rglob("*-begun.arrow"))
    for example, unbroken in zip(resumed, extract(debug, samples[:7]), strict=True):
        assert (example.id, example.caption_names) == (unbroken.id, unbroken.caption_names)
        for field in ("article", "image", "faces", "chain", "caption", "colam_target"):
            assert_close(getattr(example, field), getattr(unbroken, field))


@pytest.mark.parametrize("changes", [{}, {"reinitialise_clip": True, "flip_images": True}])
def test_progress_moves_with_each_batch_and_ends_at_the_total(
    debug, tiny, own_cache, monkeypatch, changes
):
    amounts = []

    @contextmanager
    def recorded(description, total):
        yield amounts.append if description.startswith("Preparing") else lambda _: None

    monkeypatch.setattr(splits, "progress", recorded)
    monkeypatch.setattr(reader, "_BATCH_IMAGES", 2)
    whole_split(debug.replace(**changes), load_dataset(tiny, "train"))
    *during, afterwards = amounts
    assert sum(during) == pytest.approx(7) and afterwards == pytest.approx(0)
    assert min(during) > 0 and max(during) < 7 / 2


def test_a_reinitialised_clip_follows_the_seed_and_leaves_retrieval_alone(debug, tiny):
    def features(**changes):
        settings = debug.replace(lead_sentences=0, **changes)
        examples = whole_split(settings, load_dataset(tiny, "train"))
        return [e.image.tolist() for e in examples], [e.article.tolist() for e in examples]

    intact, first, second = features(), *(features(reinitialise_clip=True, seed=n) for n in (0, 1))
    assert intact[0] != first[0] != second[0] != intact[0]
    assert intact[1] == first[1] == second[1]
    assert features(seed=1) == intact and features(reinitialise_clip=True) == first


def test_only_training_gets_the_mirrored_images_vector(debug, samples, tmp_path):
    # At the encoder's own size, so that no crop comes between the two ways of mirroring.
    image, pair = Image.open(samples[0].image).crop((0, 0, 16, 16)), []
    for name, picture in {"plain": image, "mirrored": ImageOps.mirror(image)}.items():
        picture.save(tmp_path / f"{name}.png")
        pair.append(replace(samples[0], id=name, image=str(tmp_path / f"{name}.png")))
    settings = debug.replace(flip_images=True, **MODELS[2])
    plain, mirrored = extract(settings, pair)
    assert_close(plain.flipped_image, mirrored.image)
    assert not np.allclose(plain.flipped_image, plain.image, atol=1e-3)
    assert extract(settings, pair, "validate")[0].flipped_image is None


def test_only_the_authors_recipe_reads_their_sentences_and_names(debug, samples, tokeniser):
    theirs = Prepared(
        retrieved="It rained all day.",
        caption_names=("Chen Wei",),
        article_names=("Dara Okafor", "Dara"),
        has_face=True,
        has_name=True,
        entities=None,
    )
    sample = replace(samples[0], prepared=theirs, article_mentions=None, reference_mentions=None)
    # What is stored suffices, so the recogniser is never loaded.
    settings = debug.replace(computation="authors", stored_retrieval=True, ner="/no/such/model")
    (example,) = extract(settings, [sample])
    assert tokeniser.decode(example.article.tolist()) == theirs.retrieved
    dara, chen = tokeniser.encode(["Dara Okafor", "Chen Wei"])
    assert example.chain.tolist()[1:-2] == dara and example.caption_names[0] == [0, *chen, 2]
    gated = replace(sample, prepared=theirs._replace(has_face=False))
    both = extract(settings.replace(faces="caption-gated"), [sample, gated])
    assert [len(example.faces) for example in both] == [1, 0]
    ignored = extract(debug, [replace(samples[0], prepared=theirs)])
    assert repr(ignored) == repr(extract(debug, samples[:1]))


def test_a_warm_start_reads_no_sample_and_loads_no_model(debug, tiny, monkeypatch):
    split = load_dataset(tiny, "train")
    cold = whole_split(debug, split)
    monkeypatch.setattr(type(split), "__iter__", None)
    monkeypatch.setattr(extractor.Extractor, "prepare", None)
    warm = whole_split(debug.replace(seed=5, learning_rate=0.5), split)
    assert warm.key == cold.key and repr(list(warm)) == repr(list(cold))


def test_every_damaged_feature_file_is_rebuilt(debug, tiny, own_cache, capsys):
    split = load_dataset(tiny, "train")
    expected = repr(list(whole_split(debug, split)))
    for kind in ("images", "inputs", "face-inputs", "captions", "colam", "labels", "shards"):
        (path,) = own_cache.glob(f"features-*/{kind}/*.arrow")
        whole = path.read_bytes()
        quarter = len(whole) // 4
        path.write_bytes(whole[:quarter] + bytes(2 * quarter) + whole[3 * quarter :])
        assert repr(list(whole_split(debug, split))) == expected
        assert path.read_bytes() == whole and f"{path} was damaged" in capsys.readouterr().err


def test_batches_are_read_ahead_in_order_but_not_all_at_once():
    asked = []
    batches = splits.prefetched(range(1000), (asked.append(n) or [n, n + 1] for n in range(999)))
    assert next(batches) == [0, 1] and 1 < len(asked) < 20
    assert list(batches) == [[n, n + 1] for n in range(1, 999)]


def test_the_windows_of_one_article_share_their_analysis(debug, samples, own_cache, monkeypatch):
    paragraphs = [Paragraph(f"Ada Moreno spoke {n}." + " It rained." * 60) for n in range(8)]
    sections = (*paragraphs[:3], None, *paragraphs[3:5], None, *paragraphs[5:])
    bare = replace(samples[0], sections=sections, article_mentions=None)
    windows = [replace(bare, id=str(position), image_position=position) for position in (3, 6)]

    def analysed(settings):
        texts, sentences = set(), reader.Recogniser.sentences
        with monkeypatch.context() as patch:
            patch.setattr(
                reader.Recogniser, "sentences", lambda r, t: texts.update(t) or sentences(r, t)
            )
            return repr(extract(settings, windows)), "".join(texts).count("spoke 4.")

    by_paragraph, by_window = analysed(debug), analysed(debug.replace(analyse_paragraphs=False))
    assert by_paragraph == (by_window[0], 1) and by_window[1] == 2


def test_backbones_with_nan_weights_are_refused(debug, samples, tmp_path):
    from safetensors.torch import load_file, save_file

    for setting in ("bart", "image_encoder"):
        folder = shutil.copytree(getattr(debug, setting), tmp_path / setting)
        (path,) = folder.glob("*.safetensors")
        save_file({k: v * np.nan for k, v in load_file(path).items()}, path, {"format": "pt"})
        with pytest.raises(InputError, match=r"NaN.*Download or copy it again"):
            extract(debug.replace(**{setting: str(folder)}), samples[:1])


def test_only_special_tokens_may_lack_an_embedding(debug):
    tokeniser = Tokeniser.load(debug)
    config = tokeniser.config
    config.vocab_size = tokeniser.backend.get_vocab_size()
    tokeniser.backend.add_special_tokens(["<mask>"])
    assert max(Tokeniser(tokeniser.backend, config).encode(["a <mask>"])[0]) < config.vocab_size
    tokeniser.backend.add_tokens(["Lisboa"])
    with pytest.raises(InputError, match="belong together"):
        Tokeniser(tokeniser.backend, config)


def test_the_cache_goes_by_content_and_repairs_itself(debug, samples, own_cache, tmp_path):
    settings, path = debug.replace(**MODELS[2]), tmp_path / "photo.png"

    def features(source):
        shutil.copy(source.image, path)
        return extract(settings, [replace(samples[0], image=str(path))])[0].image.tolist()

    first = features(samples[0])
    assert extract(settings, samples[:1])[0].image.tolist() == first
    assert len(list(own_cache.glob("*/images/*.arrow"))) == 1
    assert features(samples[1]) != first
    for stored in own_cache.glob("*/*/*.arrow"):
        stored.write_bytes(b"cut short")
    assert features(samples[0]) == first


def test_images_are_opened_as_a_viewer_shows_them(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned a quarter.
    Image.new("RGB", (8, 4)).save(tmp_path / "turned.jpg", exif=exif)
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((4, 4), 0x8000, np.uint16)).save(tmp_path / "deep.png")
    assert open_image(str(tmp_path / "turned.jpg")).size == (4, 8)
    assert open_image(str(tmp_path / "clear.png")).getpixel((0, 0)) == (255, 255, 255)
    assert open_image(str(tmp_path / "deep.png")).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("kept", [0, 20, 500])
def test_a_cut_image_is_unreadable(samples, tmp_path, kept):
    path = shutil.copy(samples[0].image, tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UnreadableImageError, match=r"cut\.png"):
        open_image(str(path))
