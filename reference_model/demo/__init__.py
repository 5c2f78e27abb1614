"""The small BART and CLIP that stand in for the downloaded ones on the demo dataset."""
