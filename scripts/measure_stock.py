"""Measure the ready-made sounds and the Mandarin voices, by what a config's own listeners hear in them."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from agent import config
from tools.backends.client import Backends
from tools.backends.workers.launch import launch
from tools.context import Context
from tools.errors import Unavailable
from tools.generate import new_sound, new_speech
from tools.text.descriptions import is_bed
from tools.text.phrases import likeness
from tools.text.spelling import spelled_out

SOUNDS = (
    *("doorbell", "a dog barking", "cat meowing", "birds singing", "rooster crowing", "baby crying", "applause"),
    *("laughter", "someone coughing", "footsteps", "rain", "thunder", "wind", "ocean waves", "a phone ringing"),
    *("glass shattering", "siren", "explosion", "knocking on a door", "car horn"),
)
# The collections hold something like each of these, which must not be passed off as it.
NEAR_MISSES = (
    *("dog growling", "cat purring", "tiger roaring", "car crash", "train whistle", "bicycle bell", "fire alarm"),
    *("wind chimes", "door slam", "children laughing", "woman crying", "glasses clinking", "machine gun"),
    *("rain and thunder", "heavy metal music", "jazz piano"),
)
PHRASES = (
    *("明天早上八点在车站见面", "请把窗户关上", "这家餐厅的饺子非常好吃", "我们下个星期去北京开会"),
    *("他昨天买了三本新书", "火车晚点了二十分钟", "你能再说一遍吗", "孩子们正在公园里踢足球"),
    *("银行周末不开门", "女儿喜欢绿色的裙子", "会议改到下午举行", "谢谢大家的支持"),
)


def sounds(context: Context) -> None:
    for description in (*SOUNDS, *NEAR_MISSES):
        try:
            found = new_sound.best(context, description, None, is_bed(description))
        except Unavailable:
            print(f"{description}: refused", flush=True)
            continue
        score = context.scene(found.clip).likeness(description)
        print(f"{description}: {'heard' if score >= new_sound.HEARD else 'not heard'}, {score} ({found.origin})")


def mandarin(context: Context) -> None:
    for voice in ("woman", "man"):
        shares = []
        for phrase in PHRASES:
            clip = next(new_speech.said(context, phrase, "zh", voice, None))
            heard = spelled_out(context.backends.transcriber.transcribe(clip, "zh")["text"], "zh", "")
            shares.append(min(likeness([phrase], [heard]), likeness([heard], [phrase])))
            print(f"{phrase} {heard} {shares[-1]:.2f}", flush=True)
        print(f"{voice}: {shares.count(1)} of {len(shares)} exact, {sum(shares) / len(shares):.1%} of the letters")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sounds", "mandarin"])
    parser.add_argument("--config", default="small")
    args = parser.parse_args()
    measure, needs = {
        "sounds": (sounds, ("sound_finder", "note_player", "text_matcher", "event_detector")),
        "mandarin": (mandarin, ("second_speaker", "transcriber")),
    }[args.what]
    bound = config.load(args.config)[0].backends
    with tempfile.TemporaryDirectory() as logs, ExitStack() as stack:
        workers, _ = launch({name: bound[name] for name in needs}, Path(logs), stack, print, strict=True)
        measure(Context(backends=Backends(workers)))


if __name__ == "__main__":
    main()
