"""What each tool is asked to do to a long recording, by the benchmark and by the test of flat memory."""

from typing import Any

from tools.registry import Tool

Arguments = dict[str, Any]
HALF = {"portion": "second half"}
# A tool that is not listed gets its first example. These examples touch little, or name what a model must find.
JOBS: dict[str, list[Arguments]] = {
    "add": [{"sound": "pink noise", "background": True}],
    "bleep": [{"target": HALF}],
    "change_delivery": [{"style": "whisper"}],
    "change_voice": [{"voice": "woman"}],
    "channels": [{"to": "swapped"}, {"to": "mono"}],
    "clean": [{"fault": "hum"}, {"fault": "hiss"}],
    "extract": [{"target": {"each": "speech"}, "as_clip": False}],
    "fade": [{"direction": "both", "target": {"start_s": 0}}],
    "fit_duration": [{"length_s": 1, "target": {"first_s": 2}}],
    "mix": [{"add": [{"input": "audio2"}], "background": True}],
    "mute": [{"target": HALF}],
    "remove": [{"target": {"each": "speech"}}],
    "repeat": [{"times": 2}],
    "replace_sound": [{"target": {"first_s": 2}, "new": "beep"}],
    "sound_like": [{"style": "gramophone"}],
    "split": [{"times_s": [10]}],
    "sync_sound": [{"add": {"input": "audio2"}, "offset_s": 0.1}],
    "trim": [{"keep": HALF}],
    "volume": [
        {"change": "quieter", "gradual": True},
        {"change": "quieter", "target": {"each": "speech"}},
        {"change": "quieter", "target": {"channel": "left"}},
    ],
}


def jobs(tool: Tool) -> list[Arguments]:
    example = next(iter(tool.examples.values()))
    return JOBS.get(tool.name, [{key: value for key, value in example.items() if key != "on"}])
