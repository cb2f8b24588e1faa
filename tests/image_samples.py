"""Small synthetic images, and folders of them."""

import numpy as np
from PIL import Image

RESNET = "timm/resnet18.a1_in1k"
# The same network on small inputs, which is several times quicker.
QUICK_RESNET = f"{RESNET}@96"


def stripes(count, side=32, seed=0, across=False):
    """Noisy stripes, of random phase and tint."""
    rng = np.random.default_rng(seed)
    waves = np.sin(np.arange(side) * 25 / side + rng.uniform(0, 6.3, (count, 1)))
    waves = waves[:, None, :, None] if across else waves[:, :, None, None]
    values = 70 * waves + rng.uniform(110, 150, (count, 1, 1, 3)) + rng.normal(0, 6, (count, side, side, 3))
    return values.clip(0, 255).astype(np.uint8)


def stained(images):
    """With a red square, a fifth of the side wide, in the top right quarter."""
    images, side = images.copy(), images.shape[1]
    images[:, side // 10 : 3 * side // 10, 13 * side // 20 : 17 * side // 20] = (220, 20, 20)
    return images


def write_images(folder, images, suffix=".png"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03}{suffix}" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths
