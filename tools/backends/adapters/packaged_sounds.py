"""Find ordinary sounds in freely licensed Debian packages, or else play them from the SoundFont."""

from tools.backends import registries
from tools.backends.adapters.sampler import Sampler
from tools.backends.adapters.sound_list import SOUNDS, Played, Recorded
from tools.backends.stock import Credited, SoundFinder
from tools.backends.worker import Backend
from tools.errors import AgentError, BackendError
from tools.media import reading


class PackagedSounds(Backend, SoundFinder):
    packages = ("av", "pretty_midi", "soundfile")

    def __init__(self) -> None:
        self._ways = {phrases.split(", ")[0]: ways for phrases, ways in SOUNDS.items()}

    def names(self) -> list[list[str]]:
        return [phrases.split(", ") for phrases in SOUNDS]

    def find(self, name: str) -> Credited:
        faults = []
        for way in self._ways[name]:
            if isinstance(way, Played):
                return Sampler().play(way.program, way.notes)
            try:
                return _recording(way)
            except AgentError as error:
                faults.append(f"it is in the Debian package {way.package.name}, but {error}")
        raise BackendError(faults[0])


def _recording(sound: Recorded) -> Credited:
    package = sound.package
    recordings = (way for ways in SOUNDS.values() for way in ways if isinstance(way, Recorded))
    others = [each.member for each in recordings if each.package.name == package.name]
    return {
        "clip": reading.read(registries.from_debian(package.name, sound.member, others)),
        "name": f"{package.name}/{sound.file}",
        "source": f"{package.credit}, in the Debian package {package.name}",
        "licence": package.licence,
    }
