"""A blind human study: its samples, the raters' pages, and the report. See docs/study.md."""

# Here, so that `--help` can show them without importing the rest.
MAX_SYSTEMS, MAX_SAMPLES, MAX_RATERS = 5, 1000, 100

LABELS = ("rater", "id", "system")
"""The columns that say whose rating of which caption a row is."""
PREFERRED = "preferred"
"""The measure that every study has beside its criteria."""
