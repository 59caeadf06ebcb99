"""Related images of each kind, made from a photo. The benchmarks plant the same kinds."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance


def re_encoded(image, quality=75):
    image.save(buffer := io.BytesIO(), "jpeg", quality=quality)
    return Image.open(buffer)


def cropped(image, random):
    """To between 80% and 97% of each side, anywhere."""
    share = random.uniform(0.8, 0.97)
    left, top = random.uniform(0, 1 - share, 2)
    return image.crop(tuple(np.multiply([left, top, left + share, top + share], image.size * 2)))


def noisy(image, random, sigma=3):
    pixels = np.asarray(image) + random.normal(0, sigma, np.shape(image))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def mirrored(image, random):
    return image.transpose(random.choice([0, 1]).item())


def turned(image, random):
    return image.transpose(random.choice([2, 3, 4]).item())


KINDS = {
    "resized": lambda image, _: re_encoded(image.reduce(2), 50),
    "exposure": lambda image, random: ImageEnhance.Brightness(image).enhance(
        random.choice([0.5, 1.3])
    ),
    "burst": lambda image, random: noisy(
        image.rotate(random.normal(0, 1), Image.BICUBIC, translate=(2, 1)), random
    ),
    "pan": lambda image, _: image.crop((image.width // 12, image.height // 24, *image.size)),
    "mirrored": mirrored,
    "turned": turned,
    "cropped": cropped,
    "mirrored and cropped": lambda image, random: cropped(mirrored(image, random), random),
    "rotated": lambda image, random: image.rotate(random.uniform(-15, 15), Image.BICUBIC),
    "grey": lambda image, _: image.convert("L").convert("RGB"),
}


def still(photo, frames, random):
    return [re_encoded(noisy(photo.resize((96, 72)), random)) for _ in range(frames)]


def pan(photo, frames):
    wide = photo.resize((192 + 2 * frames, 144 + frames))
    return [
        re_encoded(wide.crop((2 * n, n, 2 * n + 192, n + 144)).resize((96, 72)))
        for n in range(frames)
    ]


def filled_forms(layout, count, is_scanned=False):
    random, pages = np.random.default_rng(layout), []
    boxes = [(int(random.integers(60, 150)), 14 + 27 * line) for line in range(10)]
    for _ in range(count):
        draw = ImageDraw.Draw(page := Image.new("RGB", (220, 300), "white"))
        for x, y in boxes:
            draw.text((x - 50, y), f"Item {y}", "black")
            draw.rectangle([x, y, x + 50, y + 13], outline="black")
            draw.text((x + 3, y + 1), str(random.integers(10 ** random.integers(1, 7))), "navy")
        if is_scanned:
            page = noisy(page.rotate(random.normal(), Image.BICUBIC, fillcolor="white"), random)
        pages.append(page)
    return pages
