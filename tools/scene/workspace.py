"""The workspace holds the audio that a step can point at."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tools.audio.clip import Clip
from tools.audio.spans import Span
from tools.audio.take import Take
from tools.errors import ToolError
from tools.media.extras import Extras


class Layer(NamedTuple):
    """A layer is one source of a mix, alone, from the frame at which it starts."""

    start: int
    clip: Clip


@dataclass(frozen=True)
class Product:
    """A product is a step's output, traced back to the original inputs. `changed` holds spans of `take`."""

    take: Take
    changed: tuple[Span, ...]
    removed: Take | None = None
    added: Take | None = None
    layers: Mapping[str, Layer] = field(default_factory=dict)  # by the id of the step that added or separated it
    extras: Extras | None = None


@dataclass
class Workspace:
    """A track is an input, or the result of a step, under that name and with every later edit of it."""

    originals: dict[str, Take]
    tracks: dict[str, Take]
    clocks: dict[str, Take]  # the tracks as they stood when the round began
    products: dict[str, Product] = field(default_factory=dict)

    def with_headroom(self) -> "Workspace":
        """Return the workspace as a step sees it, in which no peak has been limited yet."""
        tracks, clocks = (
            {name: take.with_headroom for name, take in own.items()} for own in (self.tracks, self.clocks)
        )
        products = {name: replace(each, take=each.take.with_headroom) for name, each in self.products.items()}
        return replace(self, tracks=tracks, clocks=clocks, products=products)

    def extras(self, take: Take) -> Extras:
        """Return the files, chapters and tags that the steps so far made, as they lie in the take."""
        found = Extras()
        for product in self.products.values():
            found = found.updated(product.extras.followed(product.take, take)) if product.extras else found
        return found

    def track(self, name: str) -> Take:
        if name not in self.tracks:
            raise ToolError(f'there is no audio called "{name}"; there is {", ".join(self.tracks)}')
        return self.tracks[name]

    def original(self, name: str) -> Take:
        if name not in self.originals:
            raise ToolError(f'"{name}" is not an input; the inputs are {", ".join(self.originals)}')
        return self.originals[name]

    def product(self, step: str) -> Product:
        if step not in self.products:
            raise ToolError(f'there is no earlier step "{step}"; there is {", ".join(self.products) or "none"}')
        return self.products[step]
