"""Contact sheets: many images on one picture, each with a caption."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from fewsight.figures.overlay import picture_seen
from fewsight.images import Preprocessing, load_pixels

TILE, GAP, CAPTION, HEADING, NAMES = 104, 8, 24, 44, 84  # pixels
LARGE_TILE, COLUMNS = 280, 5
INK, FAINT, WRONG = "#1d2330", "#667085", "#d92d20"


class Tile(NamedTuple):
    image: Path
    caption: str = ""
    wrong: bool = False


def contact_sheet(
    examples: Mapping[str, Sequence[Tile]], answers: Mapping[str, Sequence[Tile]]
) -> Image.Image:
    """Draw a row for each class, with its examples and then the images that got its label."""
    step = TILE + GAP
    answers_left = NAMES + step * max(map(len, examples.values())) + 4 * GAP
    width = answers_left + step * max(map(len, answers.values())) + GAP
    sheet = Image.new("RGB", (width, HEADING + (step + CAPTION) * len(examples)), "white")
    pen = ImageDraw.Draw(sheet)
    large, small = ImageFont.load_default(19), ImageFont.load_default(14)

    for left, heading, rows in (
        (NAMES, "Shown these", examples),
        (answers_left, "It labelled these", answers),
    ):
        pen.text((left, HEADING // 2), heading, INK, large, anchor="lm")
        for row, label in enumerate(examples):
            top = HEADING + row * (step + CAPTION)
            for column, tile in enumerate(rows.get(label, ())):
                x = left + column * step
                sheet.paste(Image.fromarray(load_pixels(tile.image, Preprocessing(TILE))), (x, top))
                pen.text(
                    (x + TILE // 2, top + TILE + 5), tile.caption, WRONG if tile.wrong else FAINT, small, "mt"
                )
                if tile.wrong:
                    pen.rectangle((x, top, x + TILE - 1, top + TILE - 1), outline=WRONG, width=3)
    for row, label in enumerate(examples):
        pen.text((2 * GAP, HEADING + row * (step + CAPTION) + TILE // 2), label, INK, large, anchor="lm")
    return sheet


def question_sheet(tiles: Sequence[Tile], preprocessing: Preprocessing) -> Image.Image:
    """Draw the images in a grid, in their true proportions, and large enough to name."""
    across, down = LARGE_TILE + 2 * GAP, LARGE_TILE + 2 * CAPTION + GAP
    size = min(len(tiles), COLUMNS) * across, -(-len(tiles) // COLUMNS) * down + GAP
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for number, tile in enumerate(tiles):
        middle, top = number % COLUMNS * across + across // 2, number // COLUMNS * down + GAP
        picture = picture_seen(tile.image, replace(preprocessing, transform="whole"), LARGE_TILE)
        sheet.paste(picture, (middle - picture.width // 2, top + LARGE_TILE - picture.height))
        pen.text((middle, top + LARGE_TILE + 4), tile.caption, INK, font, "ma", align="center")
    return sheet
