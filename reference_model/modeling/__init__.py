"""Section 3 of the VACNIC paper, one module for each part. authors.py is their code's variant.

Shapes: B samples, T article tokens, S caption tokens, F faces, C chain positions, M caption
names, L feature vectors, D BART's width. Every mask is True where there is something.
"""
