"""The recipe for a Trainer's `compute_metrics` runs as docs/python.md prints it."""

import re
import warnings
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

import newscap_bench

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def word_tokenizer(texts):
    words = ["<pad>", "</s>", "<unk>", *sorted({word for text in texts for word in text.split()})]
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>"
    )


class Copier(transformers.T5ForConditionalGeneration):
    """It writes its input, so that each caption shows which sample it was made for."""

    def generate(self, input_ids, **others):
        return input_ids


def test_a_trainers_predictions_meet_their_own_references(tmp_path, monkeypatch):
    split = newscap_bench.load_dataset("demo", "val")
    captions = {sample.id: " ".join(sample.reference.split()[:-2]) for sample in split}
    tokenizer = word_tokenizer(captions.values())
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    model = Copier(config)
    model.generation_config.max_length = 1  # Batches then differ in width, and get their -100.

    def encode(sample):
        ids = tokenizer(captions[sample.id]).input_ids
        return {"input_ids": ids, "labels": ids}

    blocks = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)
    (recipe,) = [block for block in blocks if "compute_metrics" in block]
    names = {
        "newscap_bench": newscap_bench,
        "warnings": warnings,
        "Seq2SeqTrainer": transformers.Seq2SeqTrainer,
        "Seq2SeqTrainingArguments": transformers.Seq2SeqTrainingArguments,
        "model": model,
        "tokenizer": tokenizer,
        "encode": encode,
        "collator": transformers.DataCollatorForSeq2Seq(tokenizer),
    }
    monkeypatch.chdir(tmp_path)
    exec(recipe, names)
    found = names["trainer"].evaluate()

    expected = newscap_bench.evaluate(captions, split, metrics="cider,rouge_l").scores
    assert expected["rouge_l"] > 70
    assert {name: found[f"eval_{name}"] for name in expected} == expected
