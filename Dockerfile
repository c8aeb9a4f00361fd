# One image for a CPU and for NVIDIA cards: PyTorch's wheels bring the CUDA libraries, and the host brings the driver.
FROM python:3.12-slim-bookworm

# Some models are installed at first use, from git, under Python 3.11 or 3.12. vLLM compiles kernels as it starts.
# Debian drops old package versions, so pins would soon break the build.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends build-essential ffmpeg git python3.11 python3.11-dev python3.11-venv \
    && rm -rf /var/lib/apt/lists/*

ENV PYTHON=python3.11 \
    PIP_NO_CACHE_DIR=1 \
    HF_HOME=/cache/huggingface \
    AGENT_CACHE_DIR=/cache/agent \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

# `gpu` gives a smaller image without vLLM, and an empty value one for a CPU alone.
ARG EXTRAS=vllm
COPY . /app
RUN /app/scripts/setup ${EXTRAS:+"$EXTRAS"}

ENV PYTHONPYCACHEPREFIX=/cache/bytecode
VOLUME /cache
WORKDIR /data
ENTRYPOINT ["/app/scripts/run"]
CMD ["--input", "/app/examples/test.jsonl"]
