"""What a planner would reply."""


def expects(*lines):
    """For short, each line is given as {kind: part, **details}."""
    split = [(*next(iter(line.items())), dict(list(line.items())[1:])) for line in lines]
    return {"meaning": "As it says.", "expect": [{"part": part, "must_be": kind, **more} for kind, part, more in split]}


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
