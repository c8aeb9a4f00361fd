"""Choose among the results that a step could have."""

from collections.abc import Iterable

from tools.edit import Edit
from tools.errors import ToolError
from tools.events import Chosen
from tools.result import Result


def first_right(edit: Edit, wanted: str, results: Iterable[Result], drawn: bool = True) -> Result:
    """Take the first result whose claims all hold, or else the one with the fewest faults.

    Results that are `drawn` from a generative model would come out differently with another seed.
    """
    tried: list[tuple[int, Result]] = []
    for result in results:
        checks = [claim(result.take.clip) for claim in (*result.claims, *result.listening)]
        tried.append((sum(check.passed is False for check in checks), result))
        if not tried[-1][0]:
            break
    if not tried:
        raise ToolError(f"nothing usable was made for {wanted}")
    index = min(range(len(tried)), key=lambda n: tried[n][0])
    if len(tried) > 1:
        scored = [(f"candidate {n}", -float(faults)) for n, (faults, _) in enumerate(tried, 1)]
        audio = tried[index][1].take.clip.sha256
        edit.context.backends.emit(Chosen(wanted=wanted, candidates=scored, index=index, audio=audio))
    chosen = tried[index][1]
    return chosen.offering("seed") if drawn else chosen
