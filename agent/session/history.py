"""Keep the states that an edit went through, between which undo and redo move."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

State = TypeVar("State")


@dataclass
class History(Generic[State]):
    """Each state follows an earlier one. A change after an undo starts a branch, so no state is ever dropped."""

    states: list[State] = field(default_factory=list)
    follows: list[int | None] = field(default_factory=list)  # the number of the state before each
    position: int = 0

    @property
    def current(self) -> State:
        return self.states[self.position]

    @property
    def back(self) -> int | None:
        """Return the number of the state to which an undo leads."""
        return self.follows[self.position]

    @property
    def forward(self) -> int | None:
        """Return the number of the state to which a redo leads, which is on the newest branch."""
        return max((number for number, before in enumerate(self.follows) if before == self.position), default=None)

    @property
    def lineage(self) -> set[int]:
        """Return the numbers of the current state and of all that led to it."""
        numbers, number = {0}, self.position
        while number:
            numbers.add(number)
            number = self.follows[number] or 0
        return numbers

    def add(self, state: State) -> None:
        self.follows.append(self.position if self.states else None)
        self.states.append(state)
        self.position = len(self.states) - 1
