"""List the ordinary sounds that can be had without a library. Credits and licences are as each package states them."""

from typing import NamedTuple

from tools.backends.stock import Note
from tools.music.soundfont import DRUM_KIT


class Package(NamedTuple):
    name: str
    folder: str
    credit: str
    licence: str


class Recorded(NamedTuple):
    package: Package
    file: str

    @property
    def member(self) -> str:
        return f"usr/share/{self.package.folder}/{self.file}"


class Played(NamedTuple):
    program: int
    notes: list[Note]


SCRATCH = Package("scratch", "scratch/Media/Sounds", "Massachusetts Institute of Technology", "CC-BY-SA-3.0")
STAMPS = Package("tuxpaint-stamps-default", "tuxpaint/stamps", "Tux Paint, by Bill Kendrick and others", "GPL-2.0")
SUPERTUX = Package("supertux-data", "games/supertux2/sounds", "the SuperTux team", "GPL-3.0-or-later")
LINCITY = Package("lincity-ng-data", "games/lincity-ng/sounds", "the authors of LinCity-NG", "GPL-2.0-or-later")
LUGARU = Package("lugaru-data", "games/lugaru/Sounds", "Wolfire Games", "CC-BY-SA-3.0")
MICROPOLIS = Package("micropolis-data", "games/micropolis/res/sounds", "Electronic Arts", "GPL-3.0-or-later")
MINETEST = Package(
    "minetest-data", "games/minetest/games/minetest_game/mods", "the authors of Minetest Game", "CC-BY-SA-3.0"
)
HOME = Package("minetest-mod-homedecor", "games/minetest/mods/homedecor", "Vanessa Ezekowitz", "CC-BY-SA-4.0")
PHONES = Package("sound-theme-freedesktop", "sounds/freedesktop/stereo", "Damien Sandras", "GPL-2.0-or-later")
ALARMS = PHONES._replace(credit="Tim/corsica_s", licence="CC-BY-SA-3.0")
CAMERAS = PHONES._replace(credit="horsthorstensen", licence="CC-BY-SA-3.0")
TUBULAR_BELLS, SEASHORE, TELEPHONE, HELICOPTER, APPLAUSE, GUNSHOT = 14, 122, 124, 125, 126, 127


def _held(program: int, length_s: float, key: int = 60) -> Played:
    return Played(program, [(0, length_s, key, 1)])


# Each sound has the phrases that describe it, and the ways to get it, the best first. Where the same words fit two
# sounds, the earlier is taken.
SOUNDS: dict[str, list[Recorded | Played]] = {
    "dog barking, dog, bark, woof": [
        Recorded(STAMPS, "animals/mammals/dogs/dog.ogg"),
        Recorded(SCRATCH, "Animal/Dog1.wav"),
    ],
    "cat meowing, cat, meow, miaow": [Recorded(SCRATCH, "Animal/Cat.mp3")],
    "kitten meowing, kitten": [Recorded(SCRATCH, "Animal/Kitten.wav")],
    "birds chirping, bird, birdsong, bird song, birds singing, bird call, chirp, tweet": [
        Recorded(LINCITY, "ParklandPlane2.wav"),
        Recorded(SCRATCH, "Animal/Bird.wav"),
    ],
    "rooster crowing, rooster, cockerel": [Recorded(SCRATCH, "Animal/Rooster.wav")],
    "crow cawing, crow, caw": [Recorded(STAMPS, "animals/birds/crow.ogg")],
    "hen clucking, hen, chicken, cluck": [Recorded(STAMPS, "animals/birds/hen.ogg")],
    "duck quacking, duck, quack": [Recorded(SCRATCH, "Animal/Duck.wav")],
    "goose honking, goose, geese": [Recorded(SCRATCH, "Animal/Goose.wav")],
    "owl hooting, owl, hoot": [Recorded(SCRATCH, "Animal/Owl.wav")],
    "seagull calling, seagull, gull, seagull cry": [Recorded(STAMPS, "animals/birds/seagull.ogg")],
    "turkey gobbling, turkey": [Recorded(STAMPS, "animals/birds/turkey.ogg")],
    "horse neighing, horse, neigh, whinny": [Recorded(SCRATCH, "Animal/Horse.wav")],
    "horse galloping, gallop, hooves, hoofbeats": [Recorded(SCRATCH, "Animal/HorseGallop.wav")],
    "cow mooing, cow, moo, cattle": [Recorded(STAMPS, "animals/mammals/bovines/cow_white.ogg")],
    "sheep bleating, sheep, bleat, baa": [Recorded(STAMPS, "animals/mammals/bovines/sheep.ogg")],
    "goat bleating, goat": [Recorded(STAMPS, "animals/mammals/bovines/goat.ogg")],
    "pig oinking, pig, oink, pig grunt": [Recorded(STAMPS, "animals/mammals/pig.ogg")],
    "donkey braying, donkey": [Recorded(STAMPS, "animals/mammals/equines/donkey.ogg")],
    "lion roaring, lion, roar": [Recorded(STAMPS, "animals/mammals/cats/lion.ogg")],
    "elephant trumpeting, elephant": [Recorded(STAMPS, "animals/mammals/elephant.ogg")],
    "wolf howling, wolf, wolves, howl": [Recorded(SCRATCH, "Animal/WolfHowl.wav")],
    "frog croaking, frog, croak": [Recorded(STAMPS, "animals/amphibians/frog.ogg")],
    "crickets chirping, crickets": [Recorded(SCRATCH, "Animal/Crickets.wav")],
    "bee buzzing, bee": [Recorded(STAMPS, "animals/insects/bee.ogg")],
    "mosquito buzzing, mosquito": [Recorded(STAMPS, "animals/insects/mosquito.ogg")],
    "baby crying, baby, infant, baby cries": [Recorded(SCRATCH, "Human/BabyCry.mp3")],
    "cough, man coughing, male cough": [Recorded(SCRATCH, "Human/Cough-male.wav")],
    "woman coughing, female cough": [Recorded(SCRATCH, "Human/Cough-female.wav")],
    "sneeze, man sneezing, male sneeze": [Recorded(SCRATCH, "Human/Sneeze-male.wav")],
    "woman sneezing, female sneeze": [Recorded(SCRATCH, "Human/Sneeze-female.wav")],
    "laughter, laugh, man laughing, male laugh": [Recorded(SCRATCH, "Human/Laugh-male3.mp3")],
    "woman laughing, female laughter": [Recorded(SCRATCH, "Human/Laugh-female.wav")],
    "scream, man screaming, male scream": [Recorded(SCRATCH, "Human/Scream-male2.mp3")],
    "woman screaming, female scream": [Recorded(SCRATCH, "Human/Scream-female.wav")],
    "footsteps, steps, walking": [Recorded(SCRATCH, "Human/Footsteps-1.wav")],
    "finger snap, snap": [Recorded(SCRATCH, "Human/FingerSnap.wav")],
    "crowd chatter, crowd, chatter, people talking, party, crowd murmur": [Recorded(SCRATCH, "Human/PartyNoise.wav")],
    "applause, clapping, audience applauding, crowd clapping, people clapping": [_held(APPLAUSE, 3)],
    "hand clap": [Recorded(SCRATCH, "Percussion/HandClap.wav"), _held(DRUM_KIT, 1, 39)],
    "rain, rainfall, rain falling": [Recorded(SUPERTUX, "rain.wav")],
    "thunder, thunderclap, thunder clap, thunder rumble": [Recorded(SUPERTUX, "thunder.wav")],
    "wind, wind blowing, breeze": [Recorded(LUGARU, "Wind.ogg")],
    "ocean waves, waves, ocean, sea, surf, seashore, waves crashing, beach": [_held(SEASHORE, 20)],
    "stream, river, brook, creek, flowing water, running water, water": [
        Recorded(MINETEST, "env_sounds/sounds/env_sounds_water.1.ogg"),
        Recorded(SCRATCH, "Effects/Ripples.wav"),
    ],
    "waterfall": [Recorded(SUPERTUX, "waterfall.wav")],
    "water drop, drip, water dripping, droplet": [Recorded(SCRATCH, "Effects/WaterDrop.mp3")],
    "splash, water splash": [Recorded(SCRATCH, "Effects/Plunge.wav")],
    "bubbles, water bubbling": [Recorded(SCRATCH, "Effects/Bubbles.wav")],
    "fire crackling, fire, campfire, fireplace, fire burning": [Recorded(LUGARU, "Fire.ogg")],
    "doorbell, door bell, doorbell ringing, door chime, ding dong": [
        Recorded(HOME, "homedecor_electrical/sounds/homedecor_doorbell.ogg"),
        Played(TUBULAR_BELLS, [(0, 0.6, 76, 0.9), (0.6, 1.5, 72, 0.9)]),
    ],
    "bell, church bell, bell tolling, bell ringing": [Recorded(SCRATCH, "Effects/BellToll.wav")],
    "chime, tubular bell": [_held(TUBULAR_BELLS, 2, 72)],
    "door closing, door shutting, door": [Recorded(HOME, "homedecor_doors_and_gates/sounds/homedecor_door_close.ogg")],
    "door opening": [Recorded(HOME, "homedecor_doors_and_gates/sounds/homedecor_door_open.ogg")],
    "door creaking, creak, creaky door": [Recorded(SCRATCH, "Effects/DoorCreak.wav")],
    "telephone ringing, telephone, phone, ringtone": [
        Recorded(PHONES, "phone-incoming-call.oga"),
        _held(TELEPHONE, 1.5),
    ],
    "busy signal, phone busy tone": [Recorded(PHONES, "phone-outgoing-busy.oga")],
    "alarm clock, alarm, alarm ringing, alarm beeping": [Recorded(ALARMS, "alarm-clock-elapsed.oga")],
    "camera shutter, camera, shutter, camera click": [Recorded(CAMERAS, "camera-shutter.oga")],
    "keyboard typing, typing, computer keyboard": [Recorded(SCRATCH, "Effects/Typing.mp3")],
    "glass breaking, glass shattering, glass smashing, broken glass": [
        Recorded(MINETEST, "default/sounds/default_break_glass.1.ogg")
    ],
    "toilet flushing, toilet, flush": [Recorded(STAMPS, "household/toilet.ogg")],
    "vacuum cleaner, vacuum": [Recorded(STAMPS, "household/vacuum_cleaner.ogg")],
    "sewing machine": [Recorded(SCRATCH, "Effects/SewingMachine.mp3")],
    "pop": [Recorded(SCRATCH, "Effects/Pop.wav")],
    "car passing, car, car driving past": [Recorded(SCRATCH, "Effects/CarPassing.wav")],
    "car horn, honk, car honking, horn honking": [Recorded(MICROPOLIS, "honkhonk-high.wav")],
    "motorcycle passing, motorcycle, motorbike": [Recorded(SCRATCH, "Effects/MotorcyclePassing.wav")],
    "traffic, street traffic, road traffic, city traffic": [Recorded(LINCITY, "TraficHigh1.wav")],
    "train, train passing": [Recorded(LINCITY, "RailTrain2.wav")],
    "siren, ambulance, ambulance siren, emergency siren, siren wailing": [Recorded(LINCITY, "Health4.wav")],
    "fire engine, fire truck, fire engine siren": [Recorded(STAMPS, "vehicles/emergency/firetruck.ogg")],
    "helicopter, helicopter flying": [_held(HELICOPTER, 10)],
    "explosion, blast, boom, bomb exploding": [Recorded(MINETEST, "tnt/sounds/tnt_explode.ogg")],
    "fireworks": [Recorded(STAMPS, "seasonal/newyears/fireworks.ogg")],
    "gunshot, gun, shot, gunfire": [_held(GUNSHOT, 1.5)],
    "gong, gong strike": [Recorded(SCRATCH, "Percussion/Gong.wav")],
    "cymbal crash, cymbal": [_held(DRUM_KIT, 2, 49)],
    "drum hit, snare drum, snare, drum": [_held(DRUM_KIT, 1, 38)],
    "drum roll, drumroll": [Played(DRUM_KIT, [(n / 20, 0.1, 38, 0.6 + n / 150) for n in range(50)])],
    "cowbell": [_held(DRUM_KIT, 1, 56)],
    "whistle, referee whistle, whistle blowing": [_held(DRUM_KIT, 1, 72)],
    "techno music, techno, electronic music, electronic dance music": [Recorded(SCRATCH, "Music Loops/Techno.mp3")],
    "hip hop music, hip hop, hip hop beat": [Recorded(SCRATCH, "Music Loops/HipHop.mp3")],
    "medieval music": [Recorded(SCRATCH, "Music Loops/Medieval1.mp3")],
    "drum beat, drum loop, drums playing, drum music": [Recorded(SCRATCH, "Music Loops/Drum.mp3")],
}
