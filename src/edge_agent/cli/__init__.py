"""Thin commands. Each module imports little at its top, so that `--help` and `run` stay quick."""
