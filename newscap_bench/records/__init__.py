"""Reading predictions and references, and pairing them.

A file goes through these in turn: `files` (bytes to lines and JSON), `tables` and `rows`, `shapes`
(a document to its samples), `layout` and `values` (a row to a `Record`), and `source`. Then `keys`,
`order` and `pairing` find each prediction's references, and `join` makes one record of the two.
"""
