"""Make test sets of tall and of large photographs with small defects, from real surfaces.

`tall` stacks magnetic tiles into strips of 400 x 1,280 pixels. A defective strip holds one really cracked or pitted
tile, or a drawn hairline crack. `large` quilts scikit-image's gravel into 1,152 x 1,152 pixels, with drawn cracks.
"""

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

TRAINING, NORMAL, DEFECTIVE = 60, 30, 15


def cracked(pixels, rng, darkness):
    """With a jagged line, 2 pixels wide and 100 to 200 long, that runs roughly across."""
    height, width = pixels.shape
    angles = rng.normal(0, 0.3) + rng.normal(0, 0.5, rng.integers(12, 25))
    start = rng.uniform([20, 80], [width - 200, height - 80])
    points = start + np.cumsum(8 * np.column_stack([np.cos(angles), np.sin(angles)]), axis=0)
    line = Image.new("L", (width, height))
    ImageDraw.Draw(line).line(points.ravel().tolist(), fill=255, width=2)
    return pixels * (1 - darkness * gaussian_filter(np.asarray(line) / 255, 0.6))


def strip(files):
    parts = [np.asarray(Image.open(file).convert("L").resize((400, 320)), float) for file in files]
    return np.vstack([part * 110 / part.mean() for part in parts])


def tall(tiles, rng):
    """Yield each image's folder and pixels."""
    good = {split: sorted((tiles / split / "good").iterdir()) for split in ("train", "test")}
    for folder, count in [("train/good", TRAINING), ("test/good", NORMAL), ("test/drawn", 2 * DEFECTIVE)]:
        for _ in range(count):
            pixels = strip(rng.choice(good[folder.partition("/")[0]], 4, replace=False))
            yield folder, cracked(pixels, rng, 0.35) if folder == "test/drawn" else pixels
    for kind in ("crack", "blowhole"):
        for file in rng.choice(sorted((tiles / "test" / kind).iterdir()), DEFECTIVE, replace=False):
            yield f"test/{kind}", strip(rng.permutation([file, *rng.choice(good["test"], 3, replace=False)]))


def quilt(texture, rng, side=1152, piece=192):
    """Pieces of the texture, turned at random and blended where they overlap."""
    taper = np.outer(*[np.hanning(piece + 2)[1:-1] ** 4] * 2)
    total, weight = np.zeros((2, side + piece, side + piece))
    for top, left in np.ndindex(side // (piece // 2) + 1, side // (piece // 2) + 1):
        y, x = rng.integers(np.array(texture.shape) - piece)
        place = np.s_[top * piece // 2 :, left * piece // 2 :]
        total[place][:piece, :piece] += taper * np.rot90(texture[y : y + piece, x : x + piece], rng.integers(4))
        weight[place][:piece, :piece] += taper
    return (total / weight)[piece // 2 : -piece // 2, piece // 2 : -piece // 2]


def large(tiles, rng):
    """Yield each image's folder and pixels."""
    from skimage import data

    gravel = 70 + 0.35 * data.gravel()
    for folder, count in [("train/good", TRAINING * 2 // 3), ("test/good", 20), ("test/drawn", 20)]:
        pixels = (quilt(gravel, rng) for _ in range(count))
        yield from ((folder, cracked(own, rng, 0.6) if folder == "test/drawn" else own) for own in pixels)


def write(name, tiles, folder):
    """Write the set `name` under `folder`, unless it is there, and return its path."""
    if not (folder / name).exists():
        rng = np.random.default_rng(0)
        for number, (place, pixels) in enumerate({"tall": tall, "large": large}[name](tiles, rng)):
            (folder / name / place).mkdir(parents=True, exist_ok=True)
            noisy = (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(noisy).save(folder / name / place / f"{number:03}.jpg", quality=92)
    return folder / name
