"""Bounds on input, far above real use. docs/input.md states them."""

MAX_CAPTION_CHARACTERS = 5_000
MAX_REFERENCES = 100
MAX_RECORDS = 2_000_000
# COCO's training annotations are a single line of about 70 million characters.
MAX_LINE_CHARACTERS = 128_000_000
MAX_NESTING = 50
