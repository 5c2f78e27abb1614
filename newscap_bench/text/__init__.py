"""Tidying, tokenisation and entity recognition."""
