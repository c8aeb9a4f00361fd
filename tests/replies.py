"""What a planner would reply."""

KINDS = {
    **{"removed": "remove", "muted": "mute", "isolated": "keep_only", "bleeped": "bleep", "reversed": "reverse"},
    **{"higher": "pitch_up", "lower": "pitch_down", "added": "add_sound", "changed": "other", "undone": "undo"},
    **{"normalised": "normalise", "stretched": "stretch", "faded in": "fade_in", "faded out": "fade_out"},
}
AMOUNTS = {"db": ("by", "dB"), "factor": ("to", "x"), "percent": ("by", "%"), "semitones": ("by", "semitones")}
AMOUNTS |= {"lufs": ("to", "LUFS"), "peak_db": ("peak", "dB")}


def reads(*outcomes):
    return {"meaning": "Make it so, as asked.", "outcomes": list(outcomes)}


def expects(*lines):
    """For short, each outcome is given as {what it must be: part, **details}, with its amounts as plain numbers."""
    return reads(*map(_outcome, lines))


def _outcome(line):
    (kind, part), *details = line.items()
    outcome = {KINDS.get(kind, kind): part}
    for key, value in details:
        if key in AMOUNTS and not isinstance(value, list):
            outcome[AMOUNTS[key][0]] = ["", value, AMOUNTS[key][1]]
        else:
            outcome["at" if key == "place" else key] = value
    return outcome


def with_steps(reading, patch):
    """The reading with the planner's own steps, which the first outcome carries for all."""
    first, *others = reading["outcomes"]
    return reading | {"outcomes": [first | patch, *(each | {"steps": []} for each in others)]}


def steps(*each):
    return {"steps": list(each)}


def line_for(step):
    """The rubric line that the step would meet."""
    target = step.get("target", "all")
    amounts = {key: step[key] for key in ("db", "factor", "semitones") if key in step}
    match step["tool"]:
        case "volume" | "speed" | "pitch":
            return {step["change"]: target, **amounts}
        case "reverse":
            return {"reversed": target}
        case "cut" | "remove":
            return {"removed": target}
        case "mute":
            return {"muted": target}
        case "undo":
            return {"undone": step["steps"]}
        case "add":
            return {"added": step["sound"], "place": step.get("place")}
    return {"changed": target, "how": "as it says"}


def first_keys(request):
    """Of each reply that the request's schema allows."""
    schema = request.get("response_format", {}).get("json_schema", {}).get("schema", {})
    return [tuple(each.get("properties", ())) for each in schema.get("anyOf", [schema])]
