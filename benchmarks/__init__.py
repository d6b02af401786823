"""Measurements. Run one with `python -m benchmarks.NAME`, or the side-by-side set with `make bench`."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Every side gets one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
