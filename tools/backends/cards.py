"""Ask NVIDIA's driver which cards this process may use."""

import os
import shutil
import subprocess

VISIBLE = "CUDA_VISIBLE_DEVICES"
LEAST_GENERATION = 8  # the compute capability that brought bfloat16, in which the large models run


def cards_gb() -> dict[str, float]:
    """Return the memory of each GPU that this process may use, by UUID, which does not depend on device order."""
    allowed = os.environ[VISIBLE].replace(" ", "").split(",") if VISIBLE in os.environ else None
    return {
        uuid: int(mib) / 1024
        for index, uuid, mib in _rows("index", "uuid", "memory.total")
        if mib.isdecimal()
        if allowed is None or any(name == index or (len(name) > 4 and uuid.startswith(name)) for name in allowed)
    }


def recent_cards_gb() -> dict[str, float]:
    """Leave out the cards that are too old for the large models, however much memory they have."""
    generations = {uuid: version.partition(".")[0] for uuid, version in _rows("uuid", "compute_cap")}
    old = {uuid for uuid, major in generations.items() if major.isdecimal() and int(major) < LEAST_GENERATION}
    return {uuid: gb for uuid, gb in cards_gb().items() if uuid not in old}


def _rows(*fields: str) -> list[list[str]]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    rows = [line.split(", ") for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines()]
    return [row for row in rows if len(row) == len(fields)]
