"""Backbones against a plain timm loop, and descriptors against loops over scikit-image and OpenCV."""

import cv2
import numpy as np
import timm
import torch
from harness import Result, seconds
from PIL import Image
from skimage import data, feature

from manyview.extract.images import BACKBONE_PRESETS, Backbones, Descriptors

PLAIN_BATCH = 32


def crops(count, side, seed=0):
    """Pieces of a photograph that scikit-image ships."""
    photograph = data.astronaut()
    corners = np.random.default_rng(seed).integers(len(photograph) - side, size=(count, 2))
    return np.stack([photograph[y : y + side, x : x + side] for y, x in corners])


def case_backbones(folder, names=("resnet18.a1_in1k", *BACKBONE_PRESETS["default"])):
    """From JPEG files to features. Loading the network is left out on both sides."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    files = []
    for i, pixels in enumerate(crops(512 if device == "cuda" else 64, 400)):
        files.append(folder / f"{i}.jpg")
        Image.fromarray(pixels).resize((640, 480)).save(files[-1], quality=90)
    for name in names:
        ours = Backbones(name).fit(files)
        plain = plain_loop(name, ours.networks_[0].size, device)
        ours.transform(files[:4]), plain(files[:4])
        halved = ours.networks_[0].bfloat16
        yield Result(
            f"{ours.view_names_[0]} on {len(files)} JPEG files, {device}, {'bfloat16' if halved else 'float32'}",
            "plain float32 timm loop",
            seconds(lambda ours=ours: ours.transform(files), 2),
            seconds(lambda plain=plain: plain(files), 2),
            target=2 if halved else None,
        )


def plain_loop(name, size, device):
    model, _, weights = name.partition("=")
    options = {"img_size": size} if "@" in model else {}
    options |= {"pretrained_cfg_overlay": {"file": weights}} if weights else {}
    network = timm.create_model(model.partition("@")[0], pretrained=True, num_classes=0, **options).eval().to(device)
    config = timm.data.resolve_model_data_config(network) | {"input_size": (3, size, size)}
    transform = timm.data.create_transform(**config)

    @torch.no_grad()
    def run(files):
        features = []
        for start in range(0, len(files), PLAIN_BATCH):
            images = [transform(Image.open(file).convert("RGB")) for file in files[start : start + PLAIN_BATCH]]
            features.append(network(torch.stack(images).to(device)).cpu())
        return torch.cat(features)

    return run


def case_descriptors(folder):
    """Both sides describe the same number of patches, code them on the same dictionary and pool them."""
    images = crops(1000, 32)
    for name, peer_name, describe in [
        ("hog2x2", "scikit-image", lambda image, words: pooled(*plain_hog(image, 2), words)),
        ("hog3x3", "scikit-image", lambda image, words: pooled(*plain_hog(image, 3), words)),
        ("lbp", "scikit-image", lambda image, _: plain_lbp(image)),
        ("sift", "OpenCV", lambda image, words: pooled(*plain_sift(image), words)),
    ]:
        ours = Descriptors([name]).fit(images)
        words = None if name == "lbp" else ours.dictionaries_[""][name].words
        yield Result(
            f"{name} on {len(images):,} images of 32 x 32",
            f"loop with {peer_name}",
            seconds(lambda ours=ours: ours.transform(images), 3),
            seconds(lambda describe=describe, words=words: [describe(image, words) for image in images], 2),
            target=5,
        )


def plain_hog(image, stack):
    """scikit-image steps by one cell, so its cells are 6 pixels here. It has 31 orientations for our 31 features."""
    padding = 3 * (stack - 1) + 2
    padded = np.pad(image, [(padding, padding), (padding, padding), (0, 0)], "symmetric")
    blocks = feature.hog(padded, 31, (6, 6), (stack, stack), feature_vector=False, channel_axis=2)
    return blocks.reshape(36, -1).astype(np.float32), 1 + 6 * np.array(list(np.ndindex(6, 6)))


SIFT = cv2.SIFT_create()
# OpenCV's patch is six times a keypoint's size.
KEYPOINTS = [
    cv2.KeyPoint(x, y, patch / 6, 0)
    for patch in (8, 16, 24)
    for y in range(patch // 2, 33 - patch // 2, 6)
    for x in range(patch // 2, 33 - patch // 2, 6)
]
KEYPOINT_CENTRES = np.array([point.pt[::-1] for point in KEYPOINTS], int)


def plain_sift(image):
    return SIFT.compute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), KEYPOINTS)[1] / 512, KEYPOINT_CENTRES


def plain_lbp(image):
    codes = feature.local_binary_pattern(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 8, 1, "nri_uniform").astype(int)
    cells = [codes[y : y + n, x : x + n] for n in (32, 16, 8) for y in range(0, 32, n) for x in range(0, 32, n)]
    shares = np.concatenate([np.bincount(cell.ravel(), minlength=59) / cell.size for cell in cells])
    return np.sqrt(shares / len(cells))


def pooled(values, centres, words):
    """Locality-constrained linear coding, for all of an image's patches at once, and the pyramid's maxima."""
    nearest = np.argpartition((words**2).sum(1) - 2 * values @ words.T, 3, axis=1)[:, :3]
    offsets = words[nearest] - values[:, None]
    gram = offsets @ offsets.transpose(0, 2, 1)
    gram += np.eye(3) * (1e-4 * np.trace(gram, axis1=1, axis2=2) + 1e-8)[:, None, None]
    weights = np.linalg.solve(gram, np.ones(3))
    codes = np.zeros((len(values), len(words)), np.float32)
    np.put_along_axis(codes, nearest, weights / weights.sum(1, keepdims=True), axis=1)
    maxima = []
    for count in (1, 2, 4):
        cell = centres * count // 32 @ [count, 1]
        maxima += [codes[cell == i].max(0, initial=0) for i in range(count**2)]
    joined = np.concatenate(maxima)
    return joined / np.linalg.norm(joined)
