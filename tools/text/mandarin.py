"""Write Mandarin in the phonetic alphabet that Kokoro was trained on: IPA, with an arrow for each tone."""

import re
from collections.abc import Callable
from itertools import pairwise
from unicodedata import normalize

from tools.text.spelling import HAN, spelled_out

INITIALS = {
    **{"b": "p", "p": "pʰ", "d": "t", "t": "tʰ", "g": "k", "k": "kʰ", "h": "x", "r": "ɻ"},
    **{"j": "ʨ", "q": "ʨʰ", "x": "ɕ", "z": "ʦ", "c": "ʦʰ", "zh": "ꭧ", "ch": "ꭧʰ", "sh": "ʂ"},
}
# A final that is not listed is written as in pinyin. The letter v stands for ü.
FINALS = {
    **{"ao": "au", "e": "ɤ", "en": "ən", "eng": "əŋ", "er": "ɚ", "ang": "aŋ", "ong": "ʊŋ", "o": "wo", "ê": "ɛ"},
    **{"ia": "ja", "ian": "jɛn", "iang": "jaŋ", "iao": "jau", "ie": "je", "ing": "iŋ", "iong": "jʊŋ", "iou": "jou"},
    **{"ua": "wa", "uai": "wai", "uan": "wan", "uang": "waŋ", "uei": "wei", "uen": "wən", "ueng": "wəŋ", "uo": "wo"},
    **{"v": "y", "van": "ɥɛn", "ve": "ɥe", "vn": "yn"},
}
INTERJECTIONS = {"o": "ɔ", "yo": "jɔ", "m": "m", "n": "n", "ng": "ŋ", "hm": "hm", "hng": "hŋ"}
TONES = {"1": "→", "2": "↗", "3": "↓", "4": "↘", "5": ""}


def phonemes(text: str, foreign: Callable[[str], str] = str) -> str:
    """Transcribe the text, with a space between words. `foreign` transcribes words in Latin letters."""
    import jieba
    from pypinyin import Style, lazy_pinyin

    text = spelled_out(normalize("NFKC", text), "zh", "").replace("。", ".").replace("、", ",")
    said = []
    for chinese, latin, mark in re.findall(f"([{HAN}]+)|([A-Za-z][A-Za-z' ]*)|([,.!?;:])", text):
        for word in jieba.lcut(chinese):
            readings = lazy_pinyin(word, Style.TONE3, errors="ignore", neutral_tone_with_five=True)
            said.append(" " + "".join(map(syllable, readings)))
        said.append(f" {foreign(latin.strip())}" if latin else mark)
    return "".join(said).strip()


def tones(text: str) -> list[int]:
    """Return the tone that each syllable is said in, or none if the text holds more than Chinese words."""
    from pypinyin import Style, lazy_pinyin

    if not re.fullmatch(f"[{HAN}]+", text := spelled_out(text, "zh", "").strip()):
        return []
    readings = lazy_pinyin(text, Style.TONE3, errors="ignore", neutral_tone_with_five=True, tone_sandhi=True)
    written = [int(reading[-1]) for reading in readings]
    # A third tone rises before another.
    return [2 if tone == following == 3 else tone for tone, following in pairwise([*written, 0])]


def syllable(pinyin: str) -> str:
    """Transcribe one syllable of pinyin that ends in its tone's number. The arrow follows the last vowel."""
    from pypinyin.contrib.tone_convert import to_finals, to_initials

    letters, tone = pinyin[:-1], TONES[pinyin[-1]]
    if letters in INTERJECTIONS:
        return INTERJECTIONS[letters] + tone
    initial, final = to_initials(letters), to_finals(letters)
    final = "ɨ" if final == "i" and initial in ("z", "c", "s", "zh", "ch", "sh", "r") else FINALS.get(final, final)
    vowels = final.rstrip("nŋ")
    return INITIALS.get(initial, initial) + vowels + tone + final[len(vowels) :]
