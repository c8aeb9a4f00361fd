"""Write an OpenTimelineIO timeline for Premiere or Final Cut Pro, with what its adapters leave out.

Each clip's metadata has its `gain`, and each media reference's says what the file holds.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any
from xml.etree import ElementTree

_LOUDEST_GAIN = 3.98109  # Neither editor turns a clip up by more than 12 dB.
_USUAL_SIZE = (1920, 1080)
_BASE_FPS = 25
_GAP_START = 3600  # The adapter gives every gap this start, as Final Cut does.


def for_premiere(timeline: Any, fps: float) -> str:
    """Return Final Cut Pro 7 XML, which Premiere and Resolve import. It has a track for each channel."""
    from opentimelineio import adapters, opentime

    for track in list(timeline.audio_tracks()):
        channels = max((_facts(clip)["channels"] for clip in track.find_clips()), default=1)
        at = timeline.tracks.index(track)
        timeline.tracks[at : at + 1] = [_one_channel(track, number, channels) for number in range(channels)]
    for number, clip in enumerate(timeline.find_clips(), 1):
        facts = _facts(clip)
        # The adapter would write a clip that equals an earlier one as a bare reference, without its times.
        clip.metadata["fcp_xml"] = {**clip.metadata.get("fcp_xml", {}), "@id": f"clipitem-{number}"}
        media = {"video": {"samplecharacteristics": _size(facts)}} if facts["width"] else {}
        sound = {"samplecharacteristics": {"samplerate": facts["rate_hz"]}, "channelcount": facts["channels"]}
        counting = {"displayformat": "DF" if facts["drops"] else "NDF"}
        clip.media_reference.metadata["fcp_xml"] = {"media": {**media, "audio": sound}, "timecode": counting}
    rate = {"timebase": round(fps), "ntsc": "FALSE" if fps == round(fps) else "TRUE"}
    shape = {"samplecharacteristics": {"rate": rate, **_size(_first_facts(timeline))}}
    timeline.metadata["fcp_xml"] = {"media": {"video": {"format": shape}}}
    timeline.global_start_time = opentime.RationalTime(0, fps)
    return str(adapters.write_to_string(timeline, "fcp_xml"))


def _one_channel(track: Any, number: int, channels: int) -> Any:
    own = track.clone()
    if channels == 2:
        pair = {"@currentExplodedTrackIndex": str(number), "@totalExplodedTrackCount": "2"}
        own.metadata["fcp_xml"] = {**pair, "@premiereTrackType": "Stereo", "outputchannelindex": number + 1}
    for clip in own.find_clips():
        level = {"parameterid": "level", "name": "Level", "valuemin": 0, "valuemax": _LOUDEST_GAIN}
        effect = {"name": "Audio Levels", **dict.fromkeys(("effectid", "effectcategory", "effecttype"), "audiolevels")}
        value = min(clip.metadata["gain"], _LOUDEST_GAIN)
        clip.metadata["fcp_xml"] = {
            "enabled": "TRUE" if clip.enabled else "FALSE",
            "sourcetrack": {"mediatype": "audio", "trackindex": min(number + 1, _facts(clip)["channels"])},
            "filter": {"effect": {**effect, "mediatype": "audio", "parameter": {**level, "value": value}}},
        }
    return own


def for_final_cut(timeline: Any, fps: float) -> str:
    """Return FCPXML, in which the sound is connected to the picture, or to one long gap.

    The adapter takes 29.97 frames a second for 29, and rounds down. So it is given a second for each frame, which it
    handles exactly, and its times are then divided by the frame rate.
    """
    from opentimelineio import adapters, schema

    if not timeline.video_tracks():
        timeline.tracks.insert(0, schema.Track(kind="Video"))
    spine = timeline.video_tracks()[0]
    if (missing := round(timeline.duration().value - spine.duration().value)) > 0:
        spine.append(schema.Gap(source_range=frames(0, missing, fps)))
    _move_markers_to(spine, timeline, fps)
    shape, clips = _first_facts(timeline), list(timeline.find_clips())
    names, files = [clip.name for clip in clips], dict[str, Any]()
    for item in timeline.find_children(descended_from_type=schema.Gap):
        item.source_range = _slowed(item.source_range)
    for number, clip in enumerate(clips):
        reference, clip.name, clip.source_range = clip.media_reference, str(number), _slowed(clip.source_range)
        reference.available_range = _slowed(reference.available_range)
        # The adapter would start ffprobe for every clip of a file that it finds, and puts addresses into XPath.
        key = f"asset:{reference.target_url.encode().hex()}"
        files[key], reference.target_url = (reference.target_url, names[number], _facts(clip)), key
    root = ElementTree.fromstring(adapters.write_to_string(timeline, "fcpx_xml"))
    _complete(root, files, shape, Fraction(fps).limit_denominator(1001))
    for element in root.iter("clip"):
        clip, media = clips[number := int(element.attrib["name"])], root.find(f".//asset[@id='{_ref(element)}']")
        assert media is not None
        element.set("name", names[number])
        for inner in (*element.findall("video"), *element.findall("gap"), *element.findall("gap/audio")):
            inner.attrib |= dict.fromkeys(("offset", "start"), media.attrib["start"])  # The file's own timecode.
        if not clip.enabled:
            element.set("enabled", "0")
        elif (gain := min(clip.metadata["gain"], _LOUDEST_GAIN)) != 1:
            element.insert(0, ElementTree.Element("adjust-volume", amount=f"{20 * math.log10(gain):.1f}dB"))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE fcpxml>\n{ElementTree.tostring(root, "unicode")}\n'


def _complete(root: ElementTree.Element, files: Mapping[str, Any], shape: Mapping[str, Any], fps: Fraction) -> None:
    """Give the real times, the size of the picture and what each file holds, and put the project in an event."""
    for element in root.iter():
        for name in {"offset", "start", "duration"} & element.attrib.keys():
            element.set(name, f"{Fraction(element.attrib[name][:-1]) / fps}s")
    for element in root.iter("format"):
        size = {name: str(value) for name, value in _size(shape).items()}
        element.attrib = {"id": element.attrib["id"], "frameDuration": f"{1 / fps}s", **size}
    for element in root.iter("asset"):
        address, name, facts = files[element.attrib["src"]]
        sound = {"audioSources": "1", "audioChannels": str(facts["channels"]), "audioRate": str(facts["rate_hz"])}
        element.attrib |= {"src": address, "name": name, "hasVideo": str(int(bool(facts["width"]))), **sound}
    project = root.findall("project")[0]
    del project.attrib["uid"]
    event = ElementTree.Element("event", name=project.attrib["name"])
    event.append(project)
    root[1:] = [event]  # The adapter also lists every clip for the browser.


def _move_markers_to(spine: Any, timeline: Any, fps: float) -> None:
    """In Final Cut, a marker belongs to a clip or a gap, and counts in its time."""
    for marker in timeline.tracks.markers:
        at = marker.marked_range.start_time
        if (item := spine.child_at_time(at)) is not None:
            first = _GAP_START if item.schema_name() == "Gap" else item.source_range.start_time.value
            own = marker.clone()
            own.marked_range = _slowed(frames(first + at.value - item.range_in_parent().start_time.value, 1, fps))
            item.markers.append(own)


def _ref(clip: ElementTree.Element) -> str:
    return [*clip.findall("video"), *clip.findall("gap/audio")][0].attrib["ref"]


def frames(start: float, length: float, fps: float) -> Any:
    from opentimelineio import opentime

    return opentime.TimeRange(opentime.RationalTime(start, fps), opentime.RationalTime(length, fps))


def _slowed(times: Any) -> Any:
    return frames(round(times.start_time.value) * _BASE_FPS, round(times.duration.value) * _BASE_FPS, _BASE_FPS)


def _facts(clip: Any) -> dict[str, Any]:
    return dict(clip.media_reference.metadata)


def _first_facts(timeline: Any) -> dict[str, Any]:
    return next(map(_facts, timeline.find_clips()), {})


def _size(facts: Mapping[str, Any]) -> dict[str, int]:
    width, height = (facts["width"], facts["height"]) if facts.get("width") else _USUAL_SIZE
    return {"width": width, "height": height}
