"""An image with some of its patches brought out."""

import numpy as np
from PIL import Image

from fewsight.images import ImageInput, Preprocessing, load_picture, load_pixels

DIMMED = 0.33  # the brightness of a patch that does not matter
OUTLINE = (255, 214, 10)
OUTLINED_SHARE = 0.1
HOT, STRONGEST_TINT = (255, 40, 20), 0.55
PEAK_DEPTH = 0.3  # of the way from the highest novelty down to the median, at which the outline runs


def picture_seen(image: ImageInput, preprocessing: Preprocessing, side: int) -> Image.Image:
    """Load the part of the image that the encoder sees, in true proportions, at most `side` pixels long."""
    if preprocessing.transform == "crop":
        picture = Image.fromarray(load_pixels(image, preprocessing))
    else:
        picture = load_picture(image, preprocessing, side)
    scale = side / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def spotlight(picture: Image.Image, weights: np.ndarray) -> Image.Image:
    """Dim the patches by their weights (rows, columns), and outline the tenth with the most.

    If the weights are all 0 or 1, the outline follows the ones.
    """
    weights = np.maximum(weights.astype(np.float32), 0)
    if np.isin(weights, (0, 1)).all():
        chosen, light = weights > 0, _enlarged(weights, picture, Image.Resampling.NEAREST)
    else:
        edge = max(float(np.quantile(weights, 1 - OUTLINED_SHARE)), 1e-12)
        chosen, light = (
            weights >= edge,
            _enlarged(np.minimum(weights / edge, 1), picture, Image.Resampling.BILINEAR),
        )
    pixels = np.asarray(picture) * (DIMMED + (1 - DIMMED) * light[..., None] ** 2)
    return _outlined(pixels, _enlarged(chosen.astype(np.float32), picture, Image.Resampling.NEAREST) > 0)


def heat_map(picture: Image.Image, novelty: np.ndarray) -> Image.Image:
    """Tint the picture red where its patches' novelty (rows, columns) is highest.

    The tint starts at the flagging threshold, so a good part stays as it is.
    """
    values = _enlarged(novelty.astype(np.float32), picture, Image.Resampling.BICUBIC)
    edge = max(1.0, float(values.max()) - PEAK_DEPTH * float(values.max() - np.median(values)))
    strength = (
        STRONGEST_TINT * np.clip((values - edge) / max(values.max() - edge, 0.5), 0, 1)[..., None] ** 0.5
    )
    return _outlined(np.asarray(picture) * (1 - strength) + np.array(HOT) * strength, values > edge)


def _outlined(pixels: np.ndarray, inside: np.ndarray) -> Image.Image:
    reach = max(1, max(inside.shape) // 220)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(inside, reach), (2 * reach + 1,) * 2)
    pixels[inside & ~windows.all((2, 3))] = OUTLINE
    return Image.fromarray(pixels.astype(np.uint8))


def _enlarged(grid: np.ndarray, picture: Image.Image, resampling: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(grid).resize(picture.size, resampling))
