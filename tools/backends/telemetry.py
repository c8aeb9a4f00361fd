"""Keep the libraries that we load or start from reporting to their makers."""

import os

# Each library reads its variable as it loads. Once it has, ONNX Runtime has already stored a device id.
SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",  # This also holds for hf_xet, transformers and diffusers.
    "VLLM_NO_USAGE_STATS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",  # vLLM can start Ray.
    "DO_NOT_TRACK": "1",  # a convention, for whatever else an adapter loads
}


def switch_off() -> None:
    """Call this before such a library is imported. It holds for the processes that this one starts, too."""
    os.environ.update(SWITCHES)
