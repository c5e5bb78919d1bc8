"""From an image file or array to a model's input. Training and prediction both come through here."""

import hashlib
import io
import struct
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from hpsearch.images.signatures import SIDE, signature
from hpsearch.util.cores import usable_cores

Source = Path | np.ndarray  # a file, or uint8 pixels [height, width] or [height, width, 2 to 4]

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
)
# An allow-list, because some of Pillow's other readers start external programs.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
MAX_FILE_BYTES = 512 * 2**20
BATCH_IMAGES, BATCH_PIXELS = 64, 2**20  # small, since Ctrl-C waits for the batches already submitted
MAX_THREADS = 16
SMALL_FILE_BYTES = 4096
_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Box = tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Decoded:
    pixels: np.ndarray  # uint8 [size, size, 1 if it is grey, else 3]
    content_hash: int  # of the source, so the same at every size
    signature: np.ndarray  # by which near-copies are found; also the same at every size


def pixel_hash(pixels: np.ndarray) -> int:
    """The same for one picture in two lossless formats, and for a grey one in one channel or three."""
    return _hash(_grey_if_so(pixels).tobytes())


def _grey_if_so(pixels: np.ndarray) -> np.ndarray:
    is_grey = pixels.shape[2] == 3 and all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2))
    return pixels[..., :1].copy() if is_grey else pixels


def decode_all(sources: Sequence[Source], size: int) -> Iterator[list[Decoded | str]]:
    """Each source's pixels, or why it has none, in order. Only a few batches are in memory at a time."""
    threads = _thread_count(sources)
    step = max(1, min(BATCH_IMAGES, BATCH_PIXELS // size**2, len(sources) // (8 * threads)))
    pending: deque[Future[list[Decoded | str]]] = deque()
    with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about metadata, and about sizes that we allow
        for start in range(0, len(sources), step):
            pending.append(pool.submit(_decode_batch, sources[start : start + step], size))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def decode(source: Source, size: int) -> Decoded:
    """Upright, on white, 8 bits a channel, and stretched to a square."""
    if isinstance(source, np.ndarray):
        content, image = source.tobytes(), _opaque(Image.fromarray(source))
        thumbnail = _square(image, SIDE)
    else:
        if source.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"larger than {MAX_FILE_BYTES >> 20} MB")
        content = source.read_bytes()
        image, thumbnail = _read(content, size)
    image = _square(image, size)
    pixels = np.frombuffer(image.tobytes(), np.uint8).reshape(size, size, -1)
    return Decoded(_grey_if_so(pixels), _hash(content), signature(thumbnail))


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.shape[2] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=2)
    return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]


def typical_side(sources: Sequence[Source]) -> int:
    """The median shorter side of some of the images; 0 if none of those can be read."""
    sides = []
    for source in _sample(sources):
        if isinstance(source, np.ndarray):
            sides.append(min(source.shape[:2]))
            continue
        try:
            with Image.open(source, formats=FORMATS) as image:
                sides.append(min(image.size))
        except Exception:  # reported when it is decoded
            continue
    return int(np.median(sides)) if sides else 0


def _decode_batch(sources: Sequence[Source], size: int) -> list[Decoded | str]:
    results: list[Decoded | str] = []
    for source in sources:
        try:
            results.append(decode(source, size))
        except UnidentifiedImageError:
            results.append("not an image")
        except Image.DecompressionBombError:
            results.append("too many pixels")
        except MemoryError:
            raise
        except Exception as error:  # Pillow's readers meet damage with errors of many types
            results.append(getattr(error, "strerror", None) or str(error).partition(" (")[0] or "damaged")
    return results


def _read(content: bytes, size: int) -> tuple[Image.Image, Image.Image]:
    """A file's image, and the thumbnail for its signature.

    A JPEG is decoded twice if `size` needs another scale, so that the signature does not depend on `size`.
    """
    (file, _), (small, box) = _open(content, size), _open(content, SIDE)
    same_scale = file.size == small.size
    image = _opaque(_eight_bits(file))
    thumbnail = _square(image if same_scale else _opaque(small), SIDE, box)
    turn = _exif_transposition(file)
    return (image, thumbnail) if turn is None else (image.transpose(turn), thumbnail.transpose(turn))


def _open(content: bytes, size: int) -> tuple[ImageFile.ImageFile, Box | None]:
    """Draft mode decodes a JPEG faster, at 1/2, 1/4 or 1/8 scale. The box excludes pixels added by rounding up."""
    file = Image.open(io.BytesIO(content), formats=FORMATS)
    draft = file.draft(None, (2 * size, 2 * size))
    return file, draft[1] if draft else None


def _exif_transposition(file: Image.Image) -> Image.Transpose | None:
    """Not `ImageOps.exif_transpose`, which rewrites the other tags, and fails if one of them has a wrong type."""
    file.load()  # Pillow turns a TIFF upright here, and drops its orientation tag
    try:
        return _UPRIGHT.get(file.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):  # the metadata is damaged, but the pixels are not
        return None


def _square(image: Image.Image, side: int, box: Box | None = None) -> Image.Image:
    return image.resize((side, side), Image.Resampling.BICUBIC, box, reducing_gap=3)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips 16-bit and float grey images instead of scaling them."""
    if not image.mode.startswith(("I", "F")):
        return image
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"pixel values outside 0 to {white}")
    return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def _sample(sources: Sequence[Source]) -> Sequence[Source]:
    return sources[:: max(1, len(sources) // 32)]


def _thread_count(sources: Sequence[Source]) -> int:
    """Pillow releases the GIL while it decodes. On tiny images, threads would only contend for it."""
    sizes = [
        s.nbytes if isinstance(s, np.ndarray) else s.stat().st_size if s.is_file() else 0 for s in _sample(sources)
    ]
    if not sizes or np.mean(sizes) < SMALL_FILE_BYTES:
        return 1
    return min(usable_cores(), MAX_THREADS)
