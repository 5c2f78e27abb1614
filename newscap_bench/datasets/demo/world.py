"""Articles, photos and captions, built so that each module of the model has a part to play.

An article names three people and reports on three scenes. A caption tells the scene and the
weather (only the image shows which), who is pictured (only the face shows who), and the scene's
place and news (two sentences that mostly lie beyond the small model's context).
"""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from newscap_bench.datasets.demo import pictures, wording
from newscap_bench.datasets.demo.dice import Dice
from newscap_bench.datasets.demo.wording import Text, filled
from newscap_bench.datasets.sample import DatasetSample

# Raise this with any change to a word, a pixel or a face: stored copies are then made anew.
REVISION = 2
FACE_MODEL = "demo-synthetic"
FACE_WIDTH = 32
ARTICLES = {"train": 1600, "val": 120, "test": 300}

_SCENES_IN_ARTICLE = 3
_IMAGES_OF_ARTICLE = (1, 2, 2, 3, 3)
# In twentieths, near the real datasets' shares but with faces that no caption names.
_SUBSETS = ["face_name"] * 11 + ["noface_noname"] * 5 + ["noface_name", "face_noname"] * 2
_CAPTIONS = {
    "face_name": wording.PICTURED,
    "noface_name": wording.AWAITED,
    "face_noname": wording.NAMELESS,
    "noface_noname": wording.NAMELESS,
}

Facts = Mapping[str, str]


def generate(image_folder: Path) -> Iterator[DatasetSample]:
    """Every sample of every split. Its image is written to `image_folder` as <id>.png."""
    image_folder.mkdir(parents=True, exist_ok=True)
    for split, count in ARTICLES.items():
        for number in range(count):
            yield from _article_samples(f"demo-{split}-{number:04}", split, image_folder.absolute())


def _article_samples(article_id: str, split: str, image_folder: Path) -> Iterator[DatasetSample]:
    dice = Dice(article_id)
    people, topic = dice.several(wording.PEOPLE, 3), dice.pick(wording.TOPICS)
    stories = _stories(dice)
    headline, *body = _sentences(dice, people, topic, stories)

    for index, story in enumerate(dice.several(stories, dice.pick(_IMAGES_OF_ARTICLE))):
        subset = dice.pick(_SUBSETS)
        person, weather = dice.pick(people), dice.pick(pictures.WEATHERS)
        facts = {**story, "person": person, "weather": weather, "topic": topic}
        caption = filled(f"{dice.pick(_CAPTIONS[subset])} {wording.BACKGROUND}", facts)
        faces = [_photographed(dice, face) for face in _faces_shown(dice, subset, person)]
        image = image_folder / f"{article_id}_{index}.png"
        Image.fromarray(pictures.draw(dice, story["scene"], weather, len(faces))).save(image)
        yield DatasetSample(
            id=image.stem,
            split=split,
            reference=caption.words,
            article=" ".join(sentence.words for sentence in body),
            headline=headline.words,
            article_id=article_id,
            image=str(image),
            # Whole numbers over a power of two are exact on any processor.
            faces=np.array(faces, np.float32).reshape(-1, FACE_WIDTH) / np.float32(256),
            reference_mentions=caption.mentions,
            article_mentions=tuple(mention for sentence in body for mention in sentence.mentions),
        )


def _stories(dice: Dice) -> list[Facts]:
    """Drawn anew for each article, so that no fact about a scene can be learnt by heart."""
    options = {
        "scene": pictures.SCENES,
        "place": wording.PLACES,
        "organisation": wording.ORGANISATIONS,
        "deed": wording.DEEDS,
        "day": wording.DAYS,
    }
    drawn = {slot: dice.several(values, _SCENES_IN_ARTICLE) for slot, values in options.items()}
    return [{slot: drawn[slot][index] for slot in drawn} for index in range(_SCENES_IN_ARTICLE)]


def _sentences(dice: Dice, people: list[str], topic: str, stories: list[Facts]) -> list[Text]:
    """The headline, two opening sentences, and the rest in random order."""
    facts = {"person": people[0], "second": people[1], "third": people[2], "topic": topic}
    opening = [
        filled(dice.pick(templates), facts)
        for templates in (wording.HEADLINES, wording.LEADS, wording.SECOND_LEADS)
    ]
    rest = [
        filled(dice.pick(templates), story)
        for story in stories
        for templates in (wording.WHERE, wording.WHAT)
    ]
    rest += [filled(t, {"person": dice.pick(people)}) for t in dice.several(wording.ASIDES, 2)]
    return opening + dice.shuffled(rest)


def _faces_shown(dice: Dice, subset: str, person: str) -> list[list[int]]:
    """The named person's face and strangers' faces. Their order tells nothing."""
    if subset.startswith("noface"):
        return []
    faces = [_face_of(person) if subset == "face_name" else _new_face(dice)]
    if dice.chance(20):
        faces.append(_new_face(dice))
    return dice.shuffled(faces)


@cache
def _face_of(person: str) -> list[int]:
    return _new_face(Dice(person))


def _new_face(dice: Dice) -> list[int]:
    return [dice.between(-72, 72) for _ in range(FACE_WIDTH)]


def _photographed(dice: Dice, face: list[int]) -> list[int]:
    return [value + dice.between(-24, 24) for value in face]
