"""Say how to start llama.cpp: the embedded build, or the user's own `llama-server`, which can be much faster."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tools.audio.threads import usable_cores
from tools.backends.service import HOST
from tools.backends.stamps import stamp
from tools.errors import BackendError

PROGRAM_VARIABLE = "AGENT_LLAMA_SERVER"
KEY_VARIABLE = "LLAMA_API_KEY"
PROMPTS = 2  # The planner takes turns between those for rubrics and for plans.
_ANSWER_TIMEOUT_S = 60
_NEEDED = ("--slot-save-path", "--cache-ram", "--ctx-checkpoints", KEY_VARIABLE)
# Each device but the CPU is listed with its memory, which is none for a library such as BLAS.
_CARD = re.compile(r"\([1-9]\d* MiB, \d+ MiB free\)")
# Most of a reply is JSON that the examples have too, so the server guesses that two tokens go on as they last did,
# and the model checks three guesses at once. The embedded build takes too long over that check to gain by it.
_DRAFTING = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "2", "--spec-ngram-simple-size-m", "3")


@dataclass(frozen=True)
class Launch:
    """What either build needs to know. `context_tokens` is for each prompt."""

    file: Path
    name: str
    port: int
    context_tokens: int
    prefixes: Path | None = None
    projector: Path | None = None
    rewinds: bool = False

    @property
    def slots(self) -> int:
        return PROMPTS if self.rewinds else 1

    @property
    def thread_flags(self) -> list[str]:
        """llama.cpp counts the machine's cores, and crawls if it is confined to fewer."""
        cores = usable_cores()
        return ["--threads", str(cores)] if cores < (os.cpu_count() or 1) else []


class Embedded:
    name = "llama.cpp"
    stamp = ""

    @property
    def version(self) -> str:
        return f"llama.cpp in xllamacpp {metadata.version('xllamacpp')}"

    def command(self, launch: Launch) -> list[str]:
        command = [sys.executable, "-m", "tools.backends.llm.llama_server", f"--file={launch.file}"]
        command += [f"--name={launch.name}", f"--port={launch.port}", f"--context-tokens={launch.context_tokens}"]
        command += [f"--projector={launch.projector}"] if launch.projector else []
        command += [f"--prefixes={launch.prefixes}"] if launch.prefixes else []
        return [*command, f"--slots={launch.slots}", *launch.thread_flags]


class OwnProgram:
    """The settings are those of `llama_server`, which gives the reasons for them."""

    def __init__(self, name: str) -> None:
        if not (path := shutil.which(os.path.expanduser(name))):  # noqa: PTH111 (Path would drop a leading "./")
            raise BackendError(f"{PROGRAM_VARIABLE} is {name}, but there is no such program")
        self.name = path
        self._options = self._answer("--help")
        if not all(option in self._options for option in _NEEDED):
            raise BackendError(f"{PROGRAM_VARIABLE} is {name}, which is not llama.cpp's llama-server, or is too old")
        self._has_card = bool(_CARD.search(self._answer("--list-devices")))
        built = re.findall(r"^(?:version:|built with) .*", self._answer("--version"), re.MULTILINE)
        self.version = ", ".join(["llama-server", *built, "with a card" if self._has_card else "on the CPU"])
        self.stamp = stamp(Path(path))  # A build from outside git has no number.

    def command(self, launch: Launch) -> list[str]:
        command = [self.name, "--model", str(launch.file), "--alias", launch.name, "--jinja", "--no-webui"]
        command += ["--host", HOST, "--port", str(launch.port), "--cache-ram", "0", "--ctx-checkpoints", "0"]
        command += ["--parallel", str(launch.slots), "--ctx-size", str(launch.slots * launch.context_tokens)]
        command += ["--load-mode", "none"] if "--load-mode" in self._options else ["--no-mmap"]
        command += ["--mmproj", str(launch.projector)] if launch.projector else []
        command += ["--slot-save-path", str(launch.prefixes)] if launch.prefixes else []
        command += [] if self._has_card else ["--flash-attn", "off"]
        command += launch.thread_flags
        if launch.rewinds and "--spec-ngram-simple-size-n" in self._options:
            command += _DRAFTING
        return command

    def _answer(self, option: str) -> str:
        try:
            ran = subprocess.run(
                [self.name, option],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_ANSWER_TIMEOUT_S,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise BackendError(f"{PROGRAM_VARIABLE} is {self.name}, which does not run: {error}") from error
        if ran.returncode:
            reason = ran.stderr.strip().rpartition("\n")[2] or f"status {ran.returncode}"
            raise BackendError(f"{PROGRAM_VARIABLE} is {self.name}, which fails on {option}: {reason}")
        return ran.stdout + ran.stderr


def chosen() -> Embedded | OwnProgram:
    return OwnProgram(name) if (name := os.environ.get(PROGRAM_VARIABLE)) else Embedded()
