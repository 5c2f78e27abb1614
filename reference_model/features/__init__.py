"""From a dataset's samples to what the model reads. Whatever is frozen runs here, once."""
