"""A plan for each yardstick family, made from the task's parameters. They tell the tools' faults from the planner's."""

from typing import Any

Rounds = list[list[tuple[str, dict[str, Any]]]]
RANKS = {"first": 1, "second": 2, "third": 3}


def written_plan(family: str, task: dict[str, Any]) -> Rounds:
    middle = (task.get("low", 0) + task.get("high", 0)) / 2
    span = {"start_s": task.get("start"), "end_s": task.get("end")}
    level = {"change": "louder" if middle > 0 else "quieter", "db": abs(middle)}
    word, event = {"words": task.get("word")}, {"sound": task.get("event")}

    def speaker() -> dict[str, Any]:
        """Named as the wording names it."""
        return {"speaker": RANKS[task["nth"]] if "nth}" in str(task) else task["who"]}

    def speed(factor: float) -> tuple[str, dict[str, Any]]:
        return "speed", {"change": "faster" if factor > 1 else "slower", "factor": factor}

    def pitch(semitones: float) -> tuple[str, dict[str, Any]]:
        return "pitch", {"change": "higher" if semitones > 0 else "lower", "semitones": abs(round(semitones))}

    match family:
        case "speed":
            return [[speed(middle)]]
        case "pitch":
            return [[pitch(middle)]]
        case "span_level":
            return [[("volume", level | {"target": span})]]
        case "louder_at_full_scale":
            return [[("volume", {"change": "louder"})]]
        case "trim":
            return [[("trim", {"keep": span})]]
        case "fade":
            return [[("fade", {"direction": task["side"]})]]
        case "reverse" | "reverb":
            return [[(family, {})]]
        case "telephone":
            return [[("sound_like", {"style": "telephone"})]]
        case "drop_silence":
            return [[("remove_silence", {})]]
        case "join":
            return [[("concatenate", {"parts": [{"input": f"audio{n}"} for n in task["order"]]})]]
        case "overlay":
            layer = {"add": [{"input": f"audio{3 - task['base']}"}], "place": {"at_s": task["at"]}}
            return [[("mix", layer | {"on": f"audio{task['base']}"})]]
        case "match_length":
            return [[("fit_duration", {"like": {"input": "audio2"}})]]
        case "undo_all":
            return [[speed(1.5), ("reverb", {})], [("undo", {"steps": ["s1", "s2"]})]]
        case "undo_part":
            both = [speed(task["speed"] if task["speed"] != 1 else 1.3), pitch(task["semitones"] or 2)]
            return [both, [("undo", {"steps": ["s1" if task["semitones"] else "s2"]})]]
        case "build_on_last":
            return [[("trim", {"keep": span})], [("volume", level)]]
        case "insert_after_word":
            return [[("insert", {"add": [{"input": "audio2"}], "place": {"after": word}, "on": "audio1"})]]
        case "remove_word" | "bleep_word":
            return [[(family.removesuffix("_word"), {"target": word})]]
        case "replace_word":
            return [[("replace_words", {"target": word, "new_words": task["new"]})]]
        case "add_speech":
            return [[("say", {"new_words": task["text"], "voice": "woman"})]]
        case "change_voice":
            return [[("change_voice", {"voice": {"F": "woman", "M": "man"}[task["to"]]})]]
        case "extract_phrase":
            return [[("extract", {"target": {"words": task["phrase"]}})]]
        case "keep_speaker":
            return [[("extract", {"target": speaker()})]]
        case "speaker_level":
            return [[("volume", level | {"target": speaker()})]]
        case "swap_speakers":
            return [[("swap", {"one": {"speaker": 1}, "other": {"speaker": 2}})]]
        case "by_language":
            return [[("extract", {"target": {"language": task["stays"]}})]]
        case "remove_event" | "extract_event":
            return [[(family.removesuffix("_event"), {"target": event})]]
        case "event_level":
            return [[("volume", level | {"target": event})]]
        case "remove_nth":
            return [[("remove", {"target": event | {"nth": [RANKS[task["nth"]]]}})]]
        case "by_relation":
            return [[("remove", {"target": {"each": "speech", task["side"]: event}})]]
        case "remove_event_and_word":
            return [[("remove", {"target": event}), ("remove", {"target": word})]]
        case "add_event":
            place = {"at": "end"} if task["at"] == "end" else {"at_s": task["at"]}
            return [[("add", {"sound": task["name"], "place": place})]]
        case "replace_event":
            return [[("replace_sound", {"target": event, "new": task["name"]})]]
        case "add_music":
            return [[("add", {"sound": "music", "background": True})]]
        case "remove_music" | "remove_bed" | "remove_event_over_speech" | "remove_speech":
            return [[("remove", {"target": {"sound": task.get("bed") or task.get("event") or family.split("_")[1]}})]]
        case "speech_over_music":
            change, sound = ("quieter", "music") if task.get("lowered") else ("louder", "speech")
            return [[("volume", {"change": change, "target": {"sound": sound}})]]
        case "song_stem":
            return [[("extract" if task["stays"] == "vocals" else "remove", {"target": {"sound": "vocals"}})]]
        case "two_at_once":
            return [[("extract" if task["stays"] == "F" else "remove", {"target": {"speaker": "woman"}})]]
        case "event_over":
            return [[("remove" if task["stays"] == "under" else "extract", {"target": event})]]
        case "music_over_bed":
            return [[("remove", {"target": {"sound": task["bed"]}})]]
        case "crowded":
            fates = zip(task["parts"], task["fates"], strict=True)
            return [[_step_for(part, fate) for part, fate in fates if fate != "stays"]]
    raise SystemExit(f"there is no written plan for {family}")


def _step_for(part: str, fate: str | list[float]) -> tuple[str, dict[str, Any]]:
    """`fate` is "goes", or the range of a change in dB. A narrow range stands for an amount that was stated."""
    target = {"speaker": {"F": "woman", "M": "man"}[part]} if part in ("F", "M") else {"sound": part}
    if isinstance(fate, str):
        return "remove", {"target": target}
    amount = {"db": abs(sum(fate)) / 2} if fate[1] - fate[0] <= 4 else {}
    return "volume", {"target": target, "change": "louder" if fate[0] > 0 else "quieter", **amount}
