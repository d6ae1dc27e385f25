"""Pictures for the demo. Colour, size, place and tilt are random, so only shape tells the class."""

import colorsys
import math
from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw, ImageFilter

Colour = tuple[int, ...]
SIDE = 448  # drawn on this square, then halved to smooth the edges


def _fish(pen: ImageDraw.ImageDraw, main: Colour, accent: Colour, random: Random) -> None:
    depth = random.randint(55, 95)
    pen.polygon([(300, 224), (410, 224 - depth), (385, 224), (410, 224 + depth)], accent)
    pen.polygon([(150, 234 - depth), (240, 180 - depth), (255, 244 - depth)], accent)
    pen.ellipse((40, 224 - depth, 330, 224 + depth), main)
    pen.circle((100, 208), 16, "white")
    pen.circle((98, 208), 8, "black")


def _flower(pen: ImageDraw.ImageDraw, main: Colour, accent: Colour, random: Random) -> None:
    pen.line([(224, 170), (224, 420)], accent, 14)
    pen.ellipse((224, 315, 320, 355), accent)
    petals = random.randint(5, 8)
    for turn in (2 * math.pi * petal / petals for petal in range(petals)):
        pen.circle((224 + 75 * math.sin(turn), 160 - 75 * math.cos(turn)), 250 / petals, main)
    pen.circle((224, 160), 44, accent)


def _house(pen: ImageDraw.ImageDraw, main: Colour, accent: Colour, random: Random) -> None:
    half, eaves = random.randint(105, 145), random.randint(170, 215)
    pen.rectangle((224 - half, eaves, 224 + half, 380), main)
    pen.polygon([(194 - half, eaves), (224, random.randint(50, 100)), (254 + half, eaves)], accent)
    pen.rectangle((145, 270, 205, 380), accent)
    pen.rectangle((245, 245, 305, 305), "white")


def _boat(pen: ImageDraw.ImageDraw, main: Colour, accent: Colour, random: Random) -> None:
    mast, peak = random.randint(195, 245), random.randint(40, 90)
    pen.polygon([(55, 305), (395, 305), (330, 380), (120, 380)], main)
    pen.line([(mast, peak), (mast, 305)], main, 10)
    pen.polygon([(mast + 12, peak), (mast + 135, 285), (mast + 12, 285)], accent)
    pen.polygon([(mast - 12, peak + 50), (mast - 115, 285), (mast - 12, 285)], accent)


def _car(pen: ImageDraw.ImageDraw, main: Colour, accent: Colour, random: Random) -> None:
    roof = random.randint(115, 150)
    pen.polygon([(105, 215), (150, roof), (285, roof), (345, 215)], main)
    pen.polygon([(135, 205), (162, roof + 16), (275, roof + 16), (312, 205)], "white")
    pen.rounded_rectangle((35, 205, 413, 295), random.randint(12, 35), main)
    for axle in (125, 325):
        pen.circle((axle, 295), 42, accent)
        pen.circle((axle, 295), 16, "white")


SUBJECTS: dict[str, Callable[[ImageDraw.ImageDraw, Colour, Colour, Random], None]] = {
    "boat": _boat,
    "car": _car,
    "fish": _fish,
    "flower": _flower,
    "house": _house,
}


def draw(subject: str, random: Random) -> Image.Image:
    def colour(lightness: float) -> Colour:
        return tuple(round(255 * value) for value in colorsys.hls_to_rgb(random.random(), lightness, 0.6))

    picture = Image.new("RGB", (SIDE, SIDE), colour(0.88))
    for _ in range(8):
        centre = (random.randrange(SIDE), random.randrange(SIDE))
        ImageDraw.Draw(picture).circle(centre, random.randint(20, 90), colour(0.82))
    picture = picture.filter(ImageFilter.GaussianBlur(6))

    figure = Image.new("RGBA", (SIDE, SIDE))
    SUBJECTS[subject](ImageDraw.Draw(figure), colour(0.5), colour(0.32), random)
    if random.random() < 0.5:
        figure = figure.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    side = random.randint(SIDE * 3 // 5, SIDE)
    figure = figure.rotate(random.uniform(-25, 25), Image.Resampling.BICUBIC).resize((side, side))
    picture.paste(figure, (random.randint(0, SIDE - side), random.randint(0, SIDE - side)), figure)
    return picture.reduce(2)
