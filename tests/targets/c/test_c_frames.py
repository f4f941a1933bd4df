"""`m_prepare` makes an input from frames, to the bytes of OpenCV, and an input may be of bytes."""

import io
import math

import cv2
import numpy as np
import pytest
from support import ROOT, assert_close, conv, data, layer
from targets.c.programs import NATIVE, SANITIZE, SETS, Program

import netc
from netc.targets.c.native import BuiltNet

BGR, RGB, BGRA, RGBA, GREY = range(1, 6)
BAD_ARGUMENT, BAD_SHAPE = 1, 7
TO_BGR = {
    RGB: cv2.COLOR_RGB2BGR,
    BGRA: cv2.COLOR_BGRA2BGR,
    RGBA: cv2.COLOR_RGBA2BGR,
    GREY: cv2.COLOR_GRAY2BGR,
}
RANDOM = np.random.default_rng(0)


class Frame:
    """Noise, with `gap` bytes after each row but the last. A negative gap puts the top row last."""

    def __init__(self, height, width, format=BGR, gap=0, **stated):
        step = {BGRA: 4, RGBA: 4, GREY: 1}.get(format, 3)
        stride = width * step + abs(gap)
        self.block = RANDOM.integers(0, 256, height * stride - abs(gap), np.uint8)
        rows = np.ndarray((height, width, step), np.uint8, self.block, 0, (stride, step, 1))
        self.pixels, self.format = np.ascontiguousarray(rows[:: -1 if gap < 0 else 1]), format
        stride = -stride if gap < 0 else stride
        self.stated = {"width": width, "height": height, "stride": stride, "kind": format} | stated

    def __bytes__(self):
        return np.int64([*self.stated.values(), self.block.size]).tobytes() + self.block.tobytes()

    def resized(self, height, width, channels=3):
        """By channel, row and column."""
        image = (
            self.pixels if self.format == BGR else cv2.cvtColor(self.pixels, TO_BGR[self.format])
        )
        image = image if channels == 3 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        return cv2.resize(image, (width, height)).reshape(height, width, -1).transpose(2, 0, 1)


@pytest.fixture
def preparing(model, tmp_path):
    """Builds a model. The result takes (frames, height, width), and gives a tensor or a refusal."""

    def build(source, isa=NATIVE, flags=("-O1",), **options):
        path = model(source, layer("y", "TanH", "data")) if isinstance(source, str) else source
        compiled = netc.compile(path, target="c", **options)
        program = Program(compiled, tmp_path, isa, flags, main="frames.c")
        dtype = np.dtype(np.uint8 if options.get("input_dtype") == "uint8" else np.float32)

        def answer(stream):
            status, _, complaint = stream.readline().decode().partition(" ")
            if int(status):
                return int(status), complaint
            shape = np.frombuffer(stream.read(32), np.int64)
            return np.frombuffer(stream.read(dtype.itemsize * math.prod(shape)), dtype).reshape(
                shape
            )

        def prepare(*requests, threads=1):
            given = (
                np.int64([len(frames), width, height]).tobytes() + b"".join(map(bytes, frames))
                for frames, height, width in requests
            )
            stream = io.BytesIO(program.output(b"".join(given), threads))
            return [answer(stream) for _ in requests]

        return prepare

    return build


def sizes():
    """Smaller, larger, halved and the same, around the widths of the vectors."""
    fixed = [(1, 1, 5, 3), (2, 1, 1, 1), (9, 2, 4, 17), (40, 64, 20, 32), (15, 33, 15, 33)]
    return [*fixed, (270, 480, 224, 224), *RANDOM.integers(1, 70, (20, 4))]


@pytest.mark.parametrize(("isa", "channels"), [*((isa, 3) for isa in SETS), (NATIVE, 1)])
def test_each_format_is_resized_to_the_bytes_of_opencv(preparing, isa, channels):
    flags = SANITIZE if isa == NATIVE else ("-O2",)
    prepare = preparing(data(1, channels, 8, 8), isa, flags, dynamic=True)
    requests = [
        ([Frame(height, width, format, gap) for gap in (0, 5, -3)], *size)
        for height, width, *size in sizes()
        for format in (BGR, RGB, BGRA, RGBA, GREY)
    ]
    for threads in (1, 5):
        for (frames, *size), got in zip(requests, prepare(*requests, threads=threads), strict=True):
            np.testing.assert_array_equal(got, [x.resized(*size, channels) for x in frames])


def data_layer(transform):
    sizes = "batch_size: 2 channels: 3 height: 6 width: 7"
    return f"""layer {{ name: "data" type: "MemoryData" top: "data" top: "label"
        memory_data_param {{ {sizes} }} transform_param {{ {transform} }} }}"""


MEAN, SCALED = np.float32([10, 20, 30])[:, None, None], "mean_value: [10, 20, 30] scale: 0.25"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, lambda x: (x - MEAN) / 4),
        ({"input_order": "rgb", "scale": [0.25]}, lambda x: (x - MEAN)[:, ::-1]),
        ({"input_layout": "nhwc"}, lambda x: ((x - MEAN) / 4).transpose(0, 2, 3, 1)),
        ({"input_dtype": "uint8", "mean": [10, 20, 30], "scale": [0.25]}, lambda x: x),
    ],
)
def test_it_does_what_a_data_layer_would_and_the_model_does_not(preparing, options, expected):
    frames = [Frame(9, 20), Frame(4, 4, RGBA)]
    (got,) = preparing(data_layer(SCALED), **options)((frames, 0, 0))
    np.testing.assert_array_equal(got, expected(np.stack([x.resized(6, 7) for x in frames])))


def test_darknet_reads_red_first_and_up_to_one(preparing, tmp_path):
    (path := tmp_path / "net.cfg").write_text("[net]\nwidth=8\nheight=6\nchannels=3\n[avgpool]\n")
    (got,) = preparing(path)(([frame := Frame(9, 20)], 0, 0))
    np.testing.assert_array_equal(got[0], frame.resized(6, 8)[::-1] * np.float32(1 / 255))


def test_a_bad_frame_is_named_and_leaves_the_net_whole(preparing):
    prepare = preparing(data(1, 3, 8, 8), flags=SANITIZE, input_shapes={"data": ("N", 3, 6, "W")})
    good, missing = Frame(4, 5), Frame(4, 5)
    missing.block = missing.block[:0]
    cases = [
        (([missing], 0, 0), BAD_ARGUMENT, "`pixels` is NULL"),
        (([Frame(4, 5, kind=0)], 0, 0), BAD_ARGUMENT, "`format`"),
        (([good, Frame(4, 5, kind=6)], 0, 0), BAD_ARGUMENT, "`format`"),
        (([Frame(4, 5, stride=14)], 0, 0), BAD_ARGUMENT, "`stride` is less"),
        (([Frame(4, 5, stride=0)], 0, 0), BAD_ARGUMENT, "`stride` is less"),
        (([Frame(4, 5, stride=2**62)], 0, 0), BAD_ARGUMENT, "beyond all memory"),
        (([Frame(4, 0, gap=1)], 0, 0), BAD_SHAPE, "`width` and `height` must be"),
        (([], 0, 0), BAD_SHAPE, "must be Nx3x6xW"),
        (([good], 7, 0), BAD_SHAPE, "must be Nx3x6xW"),
        (([good], 0, -1), BAD_SHAPE, "must be Nx3x6xW"),
        (([good], 0, 2**31 - 1), BAD_SHAPE, "must be Nx3x6xW"),
        (([good, Frame(4, 6)], 0, 0), BAD_SHAPE, "frames of different sizes"),
    ]
    *refusals, got = prepare(*(request for request, *_ in cases), ([good], 0, 0))
    for (status, complaint), (_, wanted, part) in zip(refusals, cases, strict=True):
        assert (status, part in complaint) == (wanted, True), complaint
    np.testing.assert_array_equal(got[0], good.resized(6, 5))


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (data(2, 4, 6, 7), {}, "no image of 1 or 3 channels"),
        (data_layer('mean_file: "mean.binaryproto"'), {}, "which `--mean` has to build in"),
        (data_layer(SCALED), {"mean": [10, 20, 30]}, "`--scale` has to build in"),
    ],
    ids=["channels", "mean", "scale"],
)
def test_an_input_that_frames_cannot_make_says_why(preparing, source, options, reason):
    ((status, complaint),) = preparing(source, flags=(), **options)(([Frame(4, 5)] * 2, 0, 0))
    assert (status, reason in complaint) == (BAD_ARGUMENT, True)


@pytest.mark.parametrize(("layout", "opt"), [("nchw", 0), ("nhwc", 0), ("nhwc", 2)])
def test_an_input_of_bytes(model, tmp_path, layout, opt):
    path = model(data(2, 3, 9, 11), conv("y", "data", 8, "kernel_size: 3 pad: 1"))
    options = {"input_layout": layout, "input_order": "rgb", "mean": [1, 2, 3]}
    compiled = netc.compile(path, target="c", opt=opt, input_dtype="uint8", **options)
    sample = {"data": RANDOM.integers(0, 256, compiled.inputs["data"], np.uint8)}
    expected = netc.compile(path, target="ir", opt=0, **options).run(sample)
    assert_close(compiled.run(sample), expected)
    if opt:
        source, header, _ = compiled.save(tmp_path / "m.c")
        assert "`data`, 2x9x11x3 of uint8" in header.read_text()
        assert_close(BuiltNet(source)(sample), expected)
        with pytest.raises(netc.NetcError, match="but is given float64"):
            compiled.load()({"data": sample["data"] / 255})
        assert_close(compiled.run({"data": sample["data"].astype(np.float32)}), expected)


def test_run_and_verify_take_bytes(cli, lenet):
    flags = "-O2", "--target=c", "--input-dtype=uint8"
    digit = f"--input={ROOT / 'examples/embed/digit.pgm'}"
    assert cli("verify", lenet, *flags)[0] == 0
    assert cli("run", lenet, *flags, digit)[:2] == cli("run", lenet, *flags[:2], digit)[:2]
