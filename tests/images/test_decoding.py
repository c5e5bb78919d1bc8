import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from hpsearch.images.decoding import decode, decode_all, with_channels


@pytest.fixture
def odd(shared):
    return lambda name, size=128: with_channels(decode(shared / "images/odd" / name, size).pixels, 3).astype(float)


@pytest.mark.parametrize(
    ("name", "twin", "within"),
    [
        ("exif-3-upside-down.jpg", "exif-1-upright.jpg", 2),
        ("exif-6-sideways.jpg", "exif-1-upright.jpg", 4),
        ("exif-8-sideways.jpg", "exif-1-upright.jpg", 4),
        ("cmyk.jpg", "cmyk-rgb-twin.jpg", 6),
        ("progressive.jpg", "portrait-reference.png", 2),
        ("lossy.webp", "portrait-reference.png", 5),
        ("lossy.avif", "portrait-reference.png", 5),
        ("lzw.tif", "portrait-reference.png", 0),
        ("bitmap-24bit.bmp", "portrait-reference.png", 0),
        ("palette.gif", "portrait-reference.png", 5),
        ("upper-case-extension.JPG", "portrait-reference.png", 1),
        ("png-bytes-named-jpg.jpg", "portrait-reference.png", 0),
    ],
)
def test_awkward_files_look_like_their_plain_twins(odd, name, twin, within):
    assert np.abs(odd(name) - odd(twin)).mean() <= within


def test_awkward_grey_and_transparent_files(odd):
    assert np.abs(odd("greyscale.jpg") - (odd("portrait-reference.png") @ [0.299, 0.587, 0.114])[..., None]).mean() < 5
    assert odd("greyscale-16bit.png", 32).mean() == pytest.approx(144, abs=1)
    assert (odd("palette-transparent.png", 32) == 255).all(axis=2).sum() >= 454
    assert odd("rgba.png", 32)[0, [0, -1]].tolist() == [[255, 255, 255], [255, 0, 8]]
    assert (odd("greyscale-alpha.png", 32)[:, 0] == 255).all()


def test_decoding_a_jpeg_at_reduced_scale_stays_close_to_decoding_it_whole(shared):
    for path in sorted((shared / "images/flowers/roses").iterdir())[:20]:
        plain = Image.open(path).resize((32, 32), Image.Resampling.BICUBIC)
        assert np.abs(decode(path, 32).pixels - np.asarray(plain, float)).mean() < 4


def test_exif_rotation_and_deep_grey(tmp_path):
    upright = np.arange(64, dtype=np.uint8).reshape(8, 8) * 4
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.rot90(upright)).save(tmp_path / "turned.tif", exif=exif)
    Image.fromarray(upright.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(upright.astype(np.float32) / 255).save(tmp_path / "real.tif")
    for path in tmp_path.iterdir():
        assert np.array_equal(decode(path, 8).pixels[..., 0], upright), path.name


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tag_of_the_wrong_type_does_not_stop_the_turn(tmp_path, suffix, orientation):
    def exif(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
        return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)

    turn, text_for_a_number = (274, 3, 1, struct.pack("<I", orientation)), (282, 2, 3, b"72")
    image = Image.fromarray(np.arange(64, dtype=np.uint8).reshape(8, 8) * 4)
    image.save(plain := tmp_path / f"plain{suffix}", exif=exif(turn))
    image.save(odd := tmp_path / f"odd{suffix}", exif=exif(turn, text_for_a_number))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(plain)))
    assert np.array_equal(with_channels(decode(odd, 8).pixels, 3), with_channels(np.atleast_3d(upright), 3))


@pytest.mark.parametrize("exif", [b"Exif\0\0not a TIFF header", b"Exif\0\0II*\0\x08"])
def test_damaged_metadata_does_not_lose_the_image(tmp_path, exif):
    Image.new("L", (8, 8), 90).save(tmp_path / "a.png", exif=exif)
    assert (decode(tmp_path / "a.png", 8).pixels == 90).all()


def test_a_file_and_its_array_give_the_same_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (28, 28), np.uint8)
    Image.fromarray(pixels).convert("RGB").save(tmp_path / "a.png")
    assert np.array_equal(decode(tmp_path / "a.png", 32).pixels, decode(pixels, 32).pixels)


def test_unreadable_files_give_their_cause_in_place(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    jpeg, png = io.BytesIO(), io.BytesIO()
    Image.fromarray(noise).save(jpeg, "JPEG")
    Image.fromarray(noise).save(png, "PNG")
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + png.getvalue()[24:29]
    contents = {
        "whole.jpg": jpeg.getvalue(),
        "cut.jpg": jpeg.getvalue()[:9000],
        "empty.png": b"",
        "postscript.jpg": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n",
        "vast.png": png.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + png.getvalue()[33:],
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    whole, *causes = (
        result for batch in decode_all([tmp_path / n for n in [*contents, "gone.png"]], 16) for result in batch
    )
    assert whole.pixels.shape == (16, 16, 3)
    assert causes == [
        "image file is truncated",
        "not an image",
        "not an image",
        "too many pixels",
        "No such file or directory",
    ]
