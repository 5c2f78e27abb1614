"""The parts of `reproduce`: what each table holds, its runs, its rows, and how they are shown."""
