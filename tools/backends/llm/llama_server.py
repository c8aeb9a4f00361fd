"""llama.cpp's OpenAI-compatible server, as a program: `python -m tools.backends.llm.llama_server --help`.

As with llama.cpp's own program, its key is in LLAMA_API_KEY.
"""

import argparse
import os
import threading

import xllamacpp


def has_accelerator() -> bool:
    kinds = xllamacpp.ggml_backend_dev_type
    cards = (kinds.GGML_BACKEND_DEVICE_TYPE_GPU, kinds.GGML_BACKEND_DEVICE_TYPE_IGPU)
    return any(device["type"] in cards for device in xllamacpp.get_device_info())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", required=True)
    parser.add_argument("--name", required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--context-tokens", type=int, required=True)
    parser.add_argument("--prefixes", help="a folder for saved prompt prefixes")
    parser.add_argument("--projector", help="the audio encoder of a model that listens")
    parser.add_argument("--slots", type=int, default=1, help="how many prompts keep their state in memory")
    parser.add_argument("--threads", type=int, help="without it, llama.cpp counts the machine's cores")
    args = parser.parse_args()
    params = xllamacpp.CommonParams()
    params.model.path = args.file
    # The weights are repacked for the CPU, so mapping the file would keep a second copy in memory.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.model_alias = {args.name}
    params.hostnames = ["127.0.0.1"]
    params.port = args.port
    params.api_keys = [os.environ["LLAMA_API_KEY"]]
    params.n_parallel = args.slots
    params.n_ctx = args.context_tokens * params.n_parallel
    params.cache_ram_mib = 0
    # A recurrent model's checkpoints would be saved with each prefix, and be most of its file. None is ever used.
    params.n_ctx_checkpoints = 0
    params.slot_save_path = args.prefixes + os.sep if args.prefixes else ""
    params.mmproj.path = args.projector or ""
    if not has_accelerator():
        # On a CPU, flash attention takes twice as long for fewer than 64 tokens, which is most of what an item sends.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if args.threads:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = args.threads
    params.ui = False
    _server = xllamacpp.Server(params)  # The server runs for as long as it is referenced.
    threading.Event().wait()


if __name__ == "__main__":
    main()
