"""The demo's images. They show a scene, its weather and some figures, and never who is who."""

import numpy as np
from numpy.typing import NDArray

from newscap_bench.datasets.demo.dice import Dice

Pixels = NDArray[np.uint8]

SIZE = 64
_HORIZON = 44
_BLOCK = 4

_PAINTS = {
    "b": (40, 90, 190),
    "e": (130, 130, 140),
    "g": (50, 150, 60),
    "k": (30, 30, 30),
    "n": (130, 80, 40),
    "o": (240, 140, 30),
    "p": (150, 70, 170),
    "r": (200, 40, 40),
    "w": (245, 245, 245),
    "y": (240, 210, 60),
}

# Rows of coloured blocks from top to bottom. The last row stands on the horizon.
_DRAWINGS = {
    "airport": "w....w.... ww...ww... wwwwwwwwwb .wwwwwwwww ....ww.... ...k...k.. kkwkkwkkwk",
    "bridge": "..r....r.. .rrr..rrr. r.r.rr.r.r eeeeeeeeee ..r....r.. ..r....r.. bbbbbbbbbb",
    "castle": "e.e....e.e eee....eee eke.ee.eke eeeeeeeeee eeeenneeee eeeenneeee eeeenneeee",
    "factory": ".ee.ee.... .k..k..... .k..k..... nnnnnnnnnn nynnynnynn nnnnnnnnnn nnnnnnnkkn",
    "farm": "..nn...... .nnnn...g. rrrrrr.ggg rrwwrr.ggg rrwwrr..n. yyyyyyyyyy gggggggggg",
    "harbor": "....w..... ...ww..... ..www.w... .wwww.ww.. nnnnnnnnn. bnnnnnnnbb bbbbbbbbbb",
    "hospital": "..wwwwww.. ..wwrrww.. ..wrrrrw.. wwwwrrwwww wbwwwwwwbw wwwwbbwwww wwwwbbwwww",
    "lighthouse": "yy..yy..yy ....kk.... ....rr.... ....ww.... ...rrrr... ...wwww... beeeeeeeeb",
    "market": ".......... oooo..pppp owow..pwpw n..n..n..n nrgn..nyon nnnn..nnnn nnnn..nnnn",
    "stadium": "y........y k........k pppppppppp pggggggggp pgggwwgggp pggggggggp pppppppppp",
}
SCENES = tuple(_DRAWINGS)

# The words that a caption uses, with the colours of the sky and of the ground.
_WEATHERS = {
    "at noon": ((130, 195, 245), (150, 190, 110)),
    "at sunset": ((245, 160, 120), (140, 120, 80)),
    "at night": ((25, 30, 75), (45, 60, 55)),
    "in fog": ((185, 190, 190), (150, 160, 150)),
    "in snow": ((175, 195, 225), (230, 235, 245)),
}
WEATHERS = tuple(_WEATHERS)

_SKINS = ((250, 215, 180), (215, 165, 120), (160, 110, 70), (100, 65, 45))


def draw(dice: Dice, scene: str, weather: str, figures: int) -> Pixels:
    """(SIZE, SIZE, 3). Only whole rectangles are filled, so no library's drawing code matters."""
    pixels = np.empty((SIZE, SIZE, 3), np.uint8)
    for part, colour in zip(
        (pixels[:_HORIZON], pixels[_HORIZON:]), _WEATHERS[weather], strict=True
    ):
        part[:] = [channel + dice.between(-10, 10) for channel in colour]

    rows = _DRAWINGS[scene].split()
    top = _HORIZON - len(rows) * _BLOCK + dice.between(0, 4)
    left = dice.between(6, SIZE - 6 - len(rows[0]) * _BLOCK)
    for row, paints in enumerate(rows):
        for column, paint in enumerate(paints):
            if paint != ".":
                y, x = top + row * _BLOCK, left + column * _BLOCK
                pixels[y : y + _BLOCK, x : x + _BLOCK] = _PAINTS[paint]

    for x in dice.several(range(2, SIZE - 8, 10), figures):
        pixels[50:56, x + 1 : x + 7] = dice.pick(_SKINS)
        pixels[56:, x : x + 8] = dice.pick(list(_PAINTS.values()))
    return pixels
