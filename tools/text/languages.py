"""Map language names to codes. Any other language that a recogniser knows can be named by its code."""

import re

NAMES = {
    **{"ar": "Arabic", "bn": "Bengali", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English"},
    **{"es": "Spanish", "fa": "Persian", "fi": "Finnish", "fil": "Filipino", "fr": "French", "he": "Hebrew"},
    **{"hi": "Hindi", "hu": "Hungarian", "id": "Indonesian", "it": "Italian", "ja": "Japanese", "ko": "Korean"},
    **{"mk": "Macedonian", "ms": "Malay", "nl": "Dutch", "no": "Norwegian", "pl": "Polish", "pt": "Portuguese"},
    **{"ro": "Romanian", "ru": "Russian", "sv": "Swedish", "sw": "Swahili", "ta": "Tamil", "th": "Thai"},
    **{"tr": "Turkish", "uk": "Ukrainian", "ur": "Urdu", "vi": "Vietnamese", "yue": "Cantonese", "zh": "Chinese"},
}
CODES = {name.lower(): code for code, name in NAMES.items()} | {"mandarin": "zh", "putonghua": "zh", "farsi": "fa"}


def code_of(language: str) -> str | None:
    words = re.findall(r"[a-z]+", language.lower())
    named = [CODES[word] for word in words if word in CODES]
    return named[0] if named else words[0] if words and len(words[0]) <= 3 else None


def name_of(code: str) -> str:
    return NAMES.get(code, code)
