"""Load NumPy so that it rounds alike on every x86-64 machine with AVX2, which lets a run be replayed on another.

Left alone, it takes other routines for powers and sines under AVX-512, and BLAS splits a sum by the number of cores.
"""

import importlib
import os
import warnings
from contextlib import suppress
from pathlib import Path

# The list has NumPy's names from both before and after 2.4. NumPy ignores those it does not know, with a warning.
AVX_512 = "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX AVX512_CLX AVX512_CNL"


def pin() -> None:
    """Import NumPy with fixed arithmetic settings, which has no effect if it is already loaded.

    Variables that the user has set are kept, and model workers inherit none of the others.
    """
    wanted = {"OPENBLAS_NUM_THREADS": "1", "NPY_DISABLE_CPU_FEATURES": AVX_512}
    with suppress(OSError), Path("/proc/cpuinfo").open() as cpu:
        if {"avx2", "fma"} <= set(next((line for line in cpu if line.startswith("flags")), "").split()):
            wanted["OPENBLAS_CORETYPE"] = "Haswell"
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*NPY_DISABLE_CPU_FEATURES")
            importlib.import_module("numpy")
    finally:
        for name in added:
            del os.environ[name]
