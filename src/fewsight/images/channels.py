"""Telling transparency from data, and showing any number of channels as grey or RGB."""

import numpy as np

from fewsight.images.depth import sampled, usual_white


def is_transparency(channel: np.ndarray) -> bool:
    """Tell by its values whether a channel (H, W) is transparency, since writers tag any fourth one so.

    Transparency is fully opaque somewhere, and is either a cut-out or a smooth fade.
    """
    values = np.nan_to_num(sampled(channel).astype(np.float64))
    most = values.max()
    if most <= 0 or most < usual_white(most) * 0.99:
        return False
    if (values == most).sum() >= (values > 0).sum() / 4:
        return True
    return _is_fade(values) and _is_fade(values.T)


def is_padding(channel: np.ndarray) -> bool:
    """Tell whether a channel (H, W) is all black or all white, as the filler of RGBX is."""
    least, most = channel.min(), channel.max()
    return bool(least == most and most in (0, usual_white(most)))


def mixed(levels: np.ndarray) -> np.ndarray:
    """Mix uint8 (H, W, C) down to one channel or three, so that every channel shows."""
    count = levels.shape[2]
    if count in (1, 3):
        return levels
    channels = np.arange(count)
    if count == 2:
        groups = [channels[:1], channels[1:], channels]
    elif count < 6:  # often RGB and an extra, so the colours stay in their places
        groups = [channels[colour::3] for colour in range(3)]
    else:  # a spectrum, whose shape shows as colour
        groups = np.array_split(channels, 3)
    means = (levels[..., group].mean(2, np.float32).round() for group in groups)
    return np.dstack([mean.astype(np.uint8) for mean in means])


def _is_fade(lines: np.ndarray) -> bool:
    """Tell whether nine lines in ten rise and fall at most once. A picture does so all the time."""
    slopes = (np.sign(steps[steps != 0]) for steps in np.diff(lines))
    return bool(np.mean([np.count_nonzero(np.diff(signs)) <= 1 for signs in slopes]) >= 0.9)
