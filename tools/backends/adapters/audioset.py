"""Translate AudioSet's class names into everyday words."""

# These hold so many classes that they tell one sound from another only if nothing narrower is heard.
CATEGORIES = {
    "Animal",
    "Domestic animals, pets",
    "Livestock, farm animals, working animals",
    "Wild animals",
    "Musical instrument",
    "Vehicle",
}

# AudioSet lists a source and its sound separately, and gives some sources their Latin names.
_NAMES = {
    "dog bark": ("Dog", "Bark", "Yip", "Bow-wow", "Canidae, dogs, wolves"),
    "cat meow": ("Cat", "Meow", "Caterwaul"),
    "cat purr": ("Purr",),
    "cow moo": ("Cattle, bovinae", "Moo"),
    "horse neigh": ("Neigh, whinny",),
    "horse hooves": ("Clip-clop",),
    "pig oink": ("Pig", "Oink"),
    "goat bleat": ("Goat",),
    "sheep bleat": ("Sheep",),
    "rooster crow": ("Crowing, cock-a-doodle-doo",),
    "chicken": ("Fowl", "Chicken, rooster"),
    "hen cluck": ("Cluck",),
    "turkey gobble": ("Turkey", "Gobble"),
    "duck quack": ("Duck", "Quack"),
    "goose honk": ("Goose", "Honk"),
    "lion roar": ("Roaring cats (lions, tigers)",),
    "bird song": ("Bird vocalization, bird call, bird song", "Chirp, tweet"),
    "pigeon coo": ("Pigeon, dove", "Coo"),
    "crow caw": ("Crow", "Caw"),
    "owl hoot": ("Owl", "Hoot"),
    "frog croak": ("Frog", "Croak"),
    "baby cry": ("Baby cry, infant cry",),
    "crying": ("Crying, sobbing",),
    "footsteps": ("Walk, footsteps",),
    "door knock": ("Knock",),
    "door slam": ("Slam",),
    "doorbell": ("Doorbell", "Ding-dong"),
    "glass breaking": ("Shatter",),
    "car horn": ("Vehicle horn, car horn, honking", "Toot"),
    "police siren": ("Police car (siren)",),
    "ambulance siren": ("Ambulance (siren)",),
    "fire engine siren": ("Fire engine, fire truck (siren)",),
    "small engine": ("Light engine (high frequency)",),
    "engine": ("Medium engine (mid frequency)", "Heavy engine (low frequency)"),
    "rain": ("Raindrop", "Rain on surface"),
    "ocean waves": ("Ocean", "Waves, surf"),
    "boat": ("Boat, Water vehicle",),
    "keyboard music": ("Keyboard (musical)",),
    "clock ticking": ("Tick", "Tick-tock"),
}
_PLAIN = {name: plain for plain, names in _NAMES.items() for name in names}

# A class always scores at least as high as its subclasses, which are more informative when they are heard too.
NARROWER = {
    "chicken": ("rooster crow", "hen cluck"),
    "crying": ("baby cry",),
    "door": ("door knock", "door slam", "doorbell"),
    "water": ("rain", "ocean waves", "stream", "waterfall"),
    "aircraft": ("helicopter",),
    "breaking": ("glass breaking",),
}


def plain(name: str) -> str:
    return _PLAIN.get(name, name.lower())
