"""One reader per source, and `importing.import_dataset`, which stores what a reader yields."""
