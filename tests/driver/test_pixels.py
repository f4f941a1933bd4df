"""netc's pixels are those of `cv2.imread` and `cv2.resize`, to the byte."""

import io
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import netc
from netc.driver import pixels

random = np.random.default_rng(0)
RGBA = random.integers(256, size=(37, 50, 4), dtype=np.uint8)
RGBA[:5, :, :3] = RGBA[:5, :, :1]  # libpng treats grey pixels apart
DEEP = random.integers(65536, size=(37, 50, 4), dtype=np.uint16)


def saved(format, mode="RGB", **settings):
    image = Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", (50, 37), RGBA.tobytes())
    image.convert(mode).save(file := io.BytesIO(), format, **settings)
    return file.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def chunk(name, data):
    info = PngImagePlugin.PngInfo()
    info.add(name, data)
    return info


MODES = {
    "PNG": "1 L LA P RGB RGBA",
    "JPEG": "L RGB CMYK",
    "TIFF": "1 L LA P RGB RGBA CMYK",
    "BMP": "1 L P RGB RGBA",
    "PPM": "1 L RGB",
    "GIF": "L P",
    "WEBP": "RGB RGBA",
    "JPEG2000": "L RGB RGBA",
}
FILES = {
    **{f"{kind} {mode}": saved(kind, mode) for kind in MODES for mode in MODES[kind].split()},
    **{f"JPEG turned {n}": saved("JPEG", exif=turned(n)) for n in range(10)},
    **{f"{kind} turned": saved(kind, exif=turned(6)) for kind in ("PNG", "WEBP", "TIFF")},
    **{
        f"{suffix} of 16 bits, {n}": cv2.imencode(suffix, DEEP[..., :n])[1].tobytes()
        for suffix, counts in {".png": (1, 3, 4), ".tif": (1, 3, 4), ".pnm": (1, 3)}.items()
        for n in counts
    },
    "JPEG progressive": saved("JPEG", progressive=True, subsampling=1),
    "JPEG in RGB": saved("JPEG", keep_rgb=True),
    "JPEG with damaged EXIF": saved("JPEG", exif=b"Exif\0\0damaged"),
    "JPEG turned in XMP": saved("JPEG", xmp=b'<x tiff:Orientation="6"/>'),
    "PNG with a transparent index": saved("PNG", "P", transparency=3),
    "PNG in sRGB": saved("PNG", pnginfo=chunk(b"sRGB", b"\0")),
    "PNG with a gamma": saved("PNG", "P", pnginfo=chunk(b"gAMA", struct.pack(">I", 55556))),
    "PGM to 100": b"P5 50 37 100\n" + (RGBA[..., 0] % 101).tobytes(),
    "PGM of 12 bits": b"P5 50 37 4095\n" + (DEEP[..., 0] >> 4).astype(">u2").tobytes(),
    "PGM in text": b"P2 2 1 100 50 # a comment\n99 ",
    "PPM in text": b"P3 1 1 1000 50 99 700 ",
    "GIF with a transparent index": saved("GIF", "P", transparency=3, background=7),
    "TIFF in LZW": saved("TIFF", compression="tiff_lzw"),
}


@pytest.mark.parametrize("flag", [cv2.IMREAD_COLOR, cv2.IMREAD_GRAYSCALE])
@pytest.mark.parametrize("name", FILES)
def test_decoding(name, flag):
    expected = np.atleast_3d(cv2.imdecode(np.frombuffer(FILES[name], np.uint8), flag))
    got = pixels.decode(Path(name), memoryview(FILES[name]), is_colour=flag == cv2.IMREAD_COLOR)
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("channels", [1, 3])
def test_resizing(channels):
    sizes = [(1080, 1920, 300, 300), (480, 640, 240, 320), (1, 1, 3, 3), (9, 9, 1, 1)]
    for *before, height, width in [*sizes, *random.integers(1, 200, (60, 4)).tolist()]:
        image = random.integers(256, size=(*before, channels), dtype=np.uint8)
        expected = np.atleast_3d(cv2.resize(image, (width, height)))
        for order in (1, -1):
            got = pixels.resize(image[..., ::order], (height, width))
            np.testing.assert_array_equal(got, expected[..., ::order], strict=True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "no image in a format"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "no image in a format"),
        (FILES["JPEG RGB"][:1000], "truncated"),
        (saved("TIFF", "F"), "not of 8 or 16 bits"),
        (b"P5 40000 40000 255\n", "more than 1,073,741,824 pixels"),
    ],
    ids=["empty", "PostScript", "cut", "float", "huge"],
)
def test_refusals(data, words):
    with pytest.raises(netc.NetcError, match=words):
        pixels.decode(Path("a"), memoryview(data))
