"""Copies of a picture, and families of drawn pictures that are much alike and all different."""

import io
import random

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps


def saved(image, format="JPEG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def halved(image):
    return image.resize((image.width // 2, image.height // 2), Image.LANCZOS)


def cropped(image, left, top, right, bottom):
    width, height = image.size
    box = left * width, top * height, (1 - right) * width, (1 - bottom) * height
    return image.crop(tuple(map(round, box)))


def tagged(image, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    return saved(image, exif=exif)


def stamped(image):
    font = ImageFont.load_default(image.height // 14)
    ImageDraw.Draw(image := image.copy()).text((0.6 * image.width, 0.88 * image.height), "example", "white", font)
    return image


# From an image to the file of a copy. These are found in any kind of picture,
COPIES = {
    "half size": lambda image: saved(halved(image)),
    "resized to 70%": lambda image: saved(image.resize([round(0.7 * side) for side in image.size], Image.BICUBIC)),
    "quality 60": lambda image: saved(image, quality=60),
    "mirrored": lambda image: saved(ImageOps.mirror(image)),
    "grey": lambda image: saved(image.convert("L")),
    "10% brighter": lambda image: saved(ImageEnhance.Brightness(image).enhance(1.1)),
    "turned by EXIF": lambda image: tagged(image.transpose(Image.ROTATE_90), 6),
    "squashed to a square": lambda image: saved(image.resize((224, 224), Image.BILINEAR), "WEBP"),
    "half size, quality 60, mirrored, grey": lambda it: saved(ImageOps.mirror(halved(it)).convert("L"), quality=60),
}
# and these in colour photos.
EDITS = {
    "5% cropped from each edge": lambda image: saved(cropped(image, *[0.05] * 4)),
    "2.5% cropped from each edge": lambda image: saved(cropped(image, *[0.025] * 4)),
    "5% cropped from one edge": lambda image: saved(cropped(image, 0, 0, 0, 0.05)),
    "10% cropped from each edge": lambda image: saved(cropped(image, *[0.1] * 4)),
    "25% brighter": lambda image: saved(ImageEnhance.Brightness(image).enhance(1.25)),
    "on its side": lambda image: saved(image.transpose(Image.ROTATE_90)),
    "with a watermark": lambda image: saved(stamped(image)),
    "64 pixels wide": lambda image: saved(image.resize((64, 64 * image.height // image.width), Image.BICUBIC)),
}


def photo(seed, height=120, width=160):
    """Colour noise whose strength falls with its frequency, as in a photograph."""
    rng = np.random.default_rng(random.Random(seed).getrandbits(63))
    falling = 1 / np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)).clip(0.01) ** 1.4
    light, *colours = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(4, height, width))) * falling, (height, width))
    levels = light[..., None] + 0.5 * np.stack(colours, -1)
    return Image.fromarray((120 + 45 * (levels - levels.mean()) / levels.std()).clip(0, 255).astype(np.uint8))


def frames(seed, count):
    """A video that pans so slowly that each frame is a look-alike of the next."""
    scene = photo(seed, 240, 320 + 2 * count)
    return [scene.crop((2 * at, 0, 2 * at + 320, 240)) for at in range(count)]


def leaf(seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 200)
    radii = 1 + sum(rng.normal(0, 0.04) * np.cos(wave * angles + rng.uniform(0, 7)) for wave in range(2, 8))
    points = np.stack([np.cos(angles) * radii * rng.uniform(110, 140), np.sin(angles) * radii * 200], 1) + 256
    ImageDraw.Draw(image := Image.new("L", (512, 512))).polygon(points.ravel().tolist(), 255)
    return image.reduce(2)


def _words(rng, letters):
    words = ("".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(1, 9))) for _ in range(letters))
    return " ".join(words)[:letters]


def page(seed):
    """Full of text, under a letterhead."""
    rng, font = random.Random(seed), ImageFont.load_default(12)
    draw = ImageDraw.Draw(image := Image.new("RGB", (480, 640), "white"))
    draw.rectangle((40, 30, 440, 70), "navy")
    draw.ellipse((50, 35, 80, 65), "orange")
    for top in range(90, 600, 15):
        draw.text((40, top), _words(rng, 72), "black", font)
    return image


def form(seed):
    """The same print, with other entries."""
    rng, fixed, font = random.Random(seed), random.Random(0), ImageFont.load_default(13)
    draw = ImageDraw.Draw(image := Image.new("L", (480, 640), 245))
    for top in range(60, 600, 60):
        draw.rectangle((30, top, 450, top + 44), outline=0, width=2)
        draw.text((40, top + 14), _words(fixed, 16), 0, font)
        draw.text((220, top + 14), _words(rng, rng.randint(8, 24)), 40, font)
    return image


def xray(seed):
    rng = np.random.default_rng(seed)
    draw = ImageDraw.Draw(image := Image.new("L", (256, 256), 15))
    draw.ellipse((20, 5, 236, 330), 170)
    for left in (50, 140):
        draw.ellipse(tuple(np.array([left, 45, left + 66, 205]) + rng.normal(0, 2, 4)), 60)
    for top in range(50, 200, 22):
        draw.arc((45, (top := top + rng.normal(0, 1.5)), 211, top + 60), 190, 350, 140, 6)
    x, y = rng.uniform(60, 190, 2)
    draw.ellipse((x - 7, y - 7, x + 7, y + 7), 130)
    levels = np.asarray(image.filter(ImageFilter.GaussianBlur(3))) + rng.normal(0, 5, (256, 256))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def near_blank(seed):
    """In turn: white with a speck, a dark frame with a vignette and noise, a sky, and one colour."""
    rng, (down, across) = np.random.default_rng(seed), np.mgrid[-1:1:120j, -1:1:160j]
    speck = np.hypot(down - rng.uniform(-1, 1), across - rng.uniform(-1, 1)) < 0.05
    levels = (255 - 200 * speck, 30 - 10 * (down**2 + across**2), 160 + 40 * down, 200 + 0 * down)[seed % 4]
    noise = rng.normal(0, (0.5, 4, 2, 0.3)[seed % 4], levels.shape)
    return Image.fromarray((levels + noise).clip(0, 255).astype(np.uint8))


def scene(seed):
    """What a fixed camera sees: always the same photo, with something small in one of 45 places."""
    (row, column), turn = divmod(seed % 45, 9), seed // 45
    x, y = 16 + 32 * column, 20 + 44 * row
    ImageDraw.Draw(image := photo(f"scene {turn}", 240, 320)).ellipse(
        (x, y, x + 30, y + 30), ("black", "white")[seed % 2]
    )
    return image


def passer_by(seed):
    """Always one view, with the noise of a sensor, and another object of a fifteenth of its width."""
    rng = np.random.default_rng(seed)
    levels = np.asarray(photo("street", 360, 480)) + rng.normal(0, 3, (360, 480, 1))
    image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    image.paste(photo(seed, 32, 32), tuple(rng.integers(0, (448, 328)).tolist()))
    return image


def on_white(picture, diameter=0.5):
    """As a coin, a dish or a product is shown."""
    side = round(320 * diameter)
    ImageDraw.Draw(disc := Image.new("L", (side, side))).ellipse((0, 0, side - 1, side - 1), 255)
    (image := Image.new("RGB", (320, 320), "white")).paste(picture.resize(disc.size), (160 - side // 2,) * 2, disc)
    return image


def sign(limit):
    draw = ImageDraw.Draw(image := Image.new("RGB", (128, 128), "skyblue"))
    draw.ellipse((8, 8, 120, 120), "white", "red", 14)
    draw.text((64, 64), str(limit), "black", ImageFont.load_default(44), "mm")
    return image


FAMILIES = {"silhouettes": leaf, "pages": page, "forms": form, "X-rays": xray, "scenes of a fixed camera": scene}
FAMILIES |= {"views with a small object": passer_by, "near-blank": near_blank}
