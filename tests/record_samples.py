"""Made-up titles, photographs and recordings."""

import numpy as np
import soundfile
from PIL import Image

from manyview.core.records import Records

WORDS = {
    "Shoes": ["running", "sneakers", "leather", "boots", "sandals", "heel", "laces", "sole"],
    "Jewellery": ["silver", "necklace", "ring", "pendant", "earrings", "bracelet", "gold", "pearl"],
    "Kitchen": ["frying", "pan", "kettle", "knife", "whisk", "saucepan", "ladle", "grater"],
}
FILLERS = ["new", "large", "small", "gift", "classic", "set", "for", "with", "modern", "light"]
COLOURS = {"red": (200, 40, 40), "blue": (40, 60, 200)}
RATE = 8000


def records_of(cells, name="cell"):
    return Records(ids=np.arange(len(cells)), columns={name: np.fromiter(cells, object)})


def listings(count, seed=0):
    rng = np.random.default_rng(seed)
    categories = [list(WORDS)[row] for row in rng.integers(len(WORDS), size=count)]
    titles = [" ".join(rng.permutation([*rng.choice(WORDS[c], 3), *rng.choice(FILLERS, 3)])) for c in categories]
    return [{"title": title, "category": category} for title, category in zip(titles, categories, strict=True)]


def picture(colour, rng, side=24):
    return (np.array(COLOURS[colour]) + rng.normal(0, 12, (side, side, 3))).clip(0, 255).astype(np.uint8)


def save_picture(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def hum(rng, seconds=0.5, tone=300, rate=RATE, channels=1):
    """Samples x channels of a tone in noise."""
    time = np.arange(round(seconds * rate))[:, None] / rate
    return 0.1 * np.sin(2 * np.pi * tone * time + rng.uniform(0, 6)) + rng.normal(0, 0.02, (len(time), channels))


def save_sound(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path
