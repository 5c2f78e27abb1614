"""What each process of test_processes.py runs: train, predict, and note the samples it took."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch

from reference_model.config.settings import Settings
from reference_model.features import splits
from reference_model.inference import predict as prediction
from reference_model.modeling.batch import collate
from reference_model.modeling.captioner import CaptionModel
from reference_model.training import processes
from reference_model.training import step as trainer
from reference_model.training.loop import train
from tests.model.world import new_model, random_examples, recorded_gradients


def note_samples(seen):
    """Each sample that the model encodes, known by its article."""
    ids, encode = {}, CaptionModel.encode

    def naming(examples, *arguments):
        ids.update({tuple(example.article): example.id for example in examples})
        return collate(examples, *arguments)

    def noting(model, batch):
        for article, mask in zip(batch.article, batch.article_mask, strict=True):
            seen.append(ids[tuple(article[mask].tolist())])
        return encode(model, batch)

    trainer.collate = prediction.collate = naming
    CaptionModel.encode = noting


def authors_gradient(settings):
    """Five samples in three parts, whose padding differs between the processes."""
    settings = settings.replace(computation="authors", accumulation=3)
    with recorded_gradients() as steps:
        learner = trainer.Trainer(new_model(settings), processes.start("cpu"), 1)
        learner.step(0, random_examples(settings))
    return steps[0]


if __name__ == "__main__":
    settings, dataset, folder = Settings(**json.loads(sys.argv[1])), sys.argv[2], Path(sys.argv[3])
    np.save(folder / f"authors{os.environ['RANK']}.npy", authors_gradient(settings).numpy())
    seen = []
    note_samples(seen)
    splits.SHARD_SAMPLES = 3
    with recorded_gradients() as steps:
        train(settings, dataset, folder / "run", device="cpu")
    np.save(folder / f"gradients{os.environ['RANK']}.npy", torch.stack(steps).numpy())
    prediction.predict(folder / "run", dataset, folder / "test.jsonl", device="cpu")
    (folder / f"seen{os.environ['RANK']}.json").write_text(json.dumps(seen))
