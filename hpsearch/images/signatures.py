"""An image's signature, a tiny thumbnail, and a measure of how far two signatures are from being copies."""

import numpy as np
from PIL import Image

SIDE, COLOUR_SIDE = 32, 4  # a signature is uint8: SIDE² grey pixels, then COLOUR_SIDE² RGB pixels
# Where thumbnails are sampled, in pixels from their centre. The grid avoids the border, which a crop removes.
GRID, SPACING = np.linspace(-13.5, 13.5, 16, dtype=np.float32, retstep=True)
MAX_MOVE = 1.5  # pixels by which alignment may shift each image, or move its edges by zooming
MAX_GAIN, MAX_SHIFT = 1.5, 50  # the largest ratio of contrasts, and difference of mean brightness in grey levels
MIN_SLOPE = 0.5  # RMS gradient in grey levels a pixel, below which an image counts as blank
# A patch's largest RMS residual: in grey levels, and as a multiple of the RMS gradient, which binds in faint images.
MAX_MISFIT, MAX_MISFIT_BY_SLOPE = 8.0, 0.7
DESCRIPTOR_NORM = 1024
_PIXELS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
_PAIRS_AT_ONCE = 96


def signature(thumbnail: Image.Image) -> np.ndarray:
    """`thumbnail` is SIDE by SIDE pixels."""
    colour = thumbnail.reduce(SIDE // COLOUR_SIDE).convert("RGB")
    return np.frombuffer(thumbnail.convert("L").tobytes() + colour.tobytes(), np.uint8)


def descriptors(signatures: np.ndarray) -> np.ndarray:
    """[n, 63]: the lowest 8×8 DCT coefficients without the DC term, as in pHash, for a nearest-neighbour search.

    Each row has the norm DESCRIPTOR_NORM, or is 0 for a blank image. Its entries are whole numbers, so that dot
    products are exact, and the same on every processor.
    """
    frequencies = np.arange(8)
    cosines = np.cos(np.pi * np.outer(frequencies, np.arange(len(GRID)) + 0.5) / len(GRID))
    result = np.empty((len(signatures), 63), np.float32)
    for start in range(0, len(signatures), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        views = _view(_grey(signatures[rows]), np.zeros((1, 5), np.float32))
        # Weighted by the root of the frequency; otherwise the lighting would outweigh the subject.
        spectra = cosines @ views @ cosines.T * np.sqrt(np.hypot(frequencies, frequencies[:, None]))
        spectra[..., 1::2] = np.abs(spectra[..., 1::2])  # mirroring flips only these signs
        spectra = spectra.reshape(-1, 64)[:, 1:]
        blank = _rms(_slopes(views)) < MIN_SLOPE
        result[rows] = np.rint(
            DESCRIPTOR_NORM * spectra / np.where(blank, np.inf, np.linalg.norm(spectra, axis=1))[:, None]
        )
    return result


def differences(signatures: np.ndarray, pairs: np.ndarray, edited: bool = True) -> np.ndarray:
    """A number for each pair of rows, which is below 1 for near-copies.

    Unless `edited`, a copy may only have been resized or recompressed, and not mirrored, cropped or brightened.
    """
    result = np.empty(len(pairs))
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        first, second = signatures[pairs[rows].T]
        result[rows] = (_difference if edited else _unedited_difference)(first, second)
    return result


def _unedited_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    one, other = (_view(_grey(each), np.zeros((1, 5), np.float32)) for each in (first, second))
    down, across, blur = _derivatives((one + other) / 2)
    _, residuals = _least_squares(blur[:, None] / 2, other - one)
    return np.where(_same_colours(_chroma(first), _chroma(second)), _worst_patch(residuals, down, across), np.inf)


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    swap = (_grey(first).mean((1, 2)) > _grey(second).mean((1, 2)))[:, None]
    first, second = np.where(swap, second, first), np.where(swap, first, second)
    dark, light = _grey(first), _grey(second)
    mirrored = ((dark * light[:, :, ::-1]).sum((1, 2)) > (dark * light).sum((1, 2)))[:, None, None]
    light = np.where(mirrored, light[:, :, ::-1], light)
    chroma = _chroma(second)
    same_colours = _same_colours(_chroma(first), np.where(mirrored[..., None], chroma[:, :, ::-1], chroma))
    return np.where(same_colours & ((light - dark).mean((1, 2)) <= MAX_SHIFT), _misfit(dark, light), np.inf)


def _misfit(dark: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Align each pair by Gauss-Newton steps (Lucas-Kanade), fitting blur, gain and bias too; give `_worst_patch`."""
    result, rows = np.full(len(dark), np.inf), np.arange(len(dark))
    poses, white = np.zeros((1, 5), np.float32), np.full(len(dark), 255, np.float32)
    for give_up_at in 7, 3, 1.6, np.inf:  # most pairs are plainly different or the same, and need few steps
        one, other = _view(np.minimum(dark[rows], white[:, None, None]), poses), _view(light[rows], -poses)
        mean = (one + other) / 2
        down, across, blur = _derivatives(mean)
        tone = [np.ones_like(mean), mean - mean.mean((1, 2), keepdims=True)]
        terms = np.stack([*tone, down, down * GRID[:, None] / 16, across, across * GRID / 16, blur / 2], axis=1)
        weights, residuals = _least_squares(terms, other - one)
        misfit = _worst_patch(residuals, down, across)
        # If one image has g times the other's contrast, their difference is 2 (g - 1) / (g + 1) times their mean.
        result[rows] = np.where(np.abs(weights[:, 1]) <= 2 * (MAX_GAIN - 1) / (MAX_GAIN + 1), misfit, np.inf)

        unclipped = other < 235  # brightening clips the highlights, so the next step clips the darker image alike
        gain = ((other * unclipped).sum((1, 2)) + 1) / ((one * unclipped).sum((1, 2)) + 1)
        going = (misfit > 0.3) & (misfit < give_up_at)
        poses = np.clip(poses + 0.4 * weights[:, 2:], -MAX_MOVE, MAX_MOVE)[going]
        rows, white = rows[going], 255 / np.clip(gain[going], 1, MAX_GAIN)
        if not len(rows):
            break
    return result


def _derivatives(views: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertical and horizontal gradients and the Laplacian: the effects of a small shift, and of a slight blur."""
    down, across = np.gradient(views, SPACING, axis=(1, 2))
    return down, across, np.gradient(down, SPACING, axis=1) + np.gradient(across, SPACING, axis=2)


def _worst_patch(residuals: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The largest RMS residual among patches of 2×2 samples, as a share of what is allowed."""
    worst = np.sqrt((residuals**2).reshape(-1, 8, 2, 8, 2).sum(4).sum(2).max((1, 2)) / 4)
    return worst / np.minimum(MAX_MISFIT, MAX_MISFIT_BY_SLOPE * np.maximum(_rms(np.hypot(down, across)), MIN_SLOPE))


def _least_squares(terms: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights [n, k] and residuals, for terms [n, k, h, w] and targets [n, h, w]."""
    terms, targets = terms.reshape(*terms.shape[:2], -1), targets.reshape(len(targets), -1, 1)
    ridge = np.eye(terms.shape[1], dtype=np.float32)  # keeps the system regular under the aperture problem
    weights = np.linalg.solve(terms @ terms.mT + ridge, terms @ targets)
    return weights[..., 0], targets - terms.mT @ weights


def _view(images: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Gaussian-smoothed samples on GRID. A pose is a vertical shift and zoom, a horizontal pair, and added blur."""
    variance = 1 + 2 * np.maximum(poses[:, 4, None, None, None], 0)
    centres = GRID + poses[:, 0:4:2, None] + poses[:, 1:4:2, None] * GRID / 16
    # The floor keeps the weights clear of subnormal numbers, which are slow.
    weights = np.exp(np.maximum((centres[..., None] - _PIXELS) ** 2 / (-2 * variance), -20))
    weights /= weights.sum(axis=3, keepdims=True)
    return weights[:, 0] @ images @ weights[:, 1].mT


def _same_colours(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A grey image may be a copy of one in any colours."""
    strengths = _rms(first), _rms(second)
    return (np.minimum(*strengths) < 0.5) | (_rms(first - second) < 2 + 0.4 * np.maximum(*strengths))


def _grey(signatures: np.ndarray) -> np.ndarray:
    return signatures[:, : SIDE**2].reshape(-1, SIDE, SIDE).astype(np.float32)


def _chroma(signatures: np.ndarray) -> np.ndarray:
    colours = signatures[:, SIDE**2 :].reshape(-1, COLOUR_SIDE, COLOUR_SIDE, 3)
    return colours - colours.mean(axis=3, keepdims=True)


def _slopes(views: np.ndarray) -> np.ndarray:
    return np.hypot(*np.gradient(views, SPACING, axis=(1, 2)))


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt((values**2).reshape(len(values), -1).mean(axis=1))
