"""The dataset store, its importers, the demo world and the audit."""
