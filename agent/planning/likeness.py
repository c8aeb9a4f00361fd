"""Pick the examples that are worded most like a request. The model still does the choosing."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise


def _terms(text: str) -> set[str]:
    words = re.findall(r"[a-z]+|#", re.sub(r"\d[\d.:]*", "#", text.lower()))
    stems = [word[:5] for word in words if word not in ("a", "an", "the", "it", "this")]
    return {*stems, *map(" ".join, pairwise(stems))}


def nearest(request: str, texts: Sequence[str], count: int) -> list[int]:
    """Indices into `texts`, the most alike last, by the cosine of their words and word pairs weighted by rarity."""
    wanted, terms = _terms(request), [_terms(text) for text in texts]
    frequency = Counter(term for each in terms for term in each)
    weight = {term: math.log(1 + len(texts) / n) ** 2 / (1 + 2 * (" " in term)) for term, n in frequency.items()}

    def score(index: int) -> float:
        own = terms[index]
        return math.fsum(weight[t] for t in own & wanted) / math.sqrt(math.fsum(weight[t] for t in own) or 1)

    return sorted(range(len(texts)), key=score)[-count:]
