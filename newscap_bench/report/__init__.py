"""One table type with many renderings, and the reports built from it."""
