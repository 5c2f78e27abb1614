"""The native engine: pycocoevalcap's statistics from compiled kernels, without Java."""
