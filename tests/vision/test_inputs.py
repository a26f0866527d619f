"""Photos and tensors on their way in, and pictures on their way out."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from npufleet.models import load_model
from npufleet_agent.vision import InputError, Processor
from npufleet_agent.vision.pictures import class_colour
from support import modelmaker as make
from support.modelmaker import T


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m.tflite"

    def processor(*inputs, output=(1, 6, 84), **overrides):
        inputs = inputs or [T("in", (1, 64, 64, 3), "uint8")]
        model = load_model(make.tflite(path, inputs, [T("out", output)]), overrides=overrides)
        return Processor(model.layout, model.labels)

    return processor


def saved(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def stored(*arrays, **named):
    stream = io.BytesIO()
    np.savez(stream, *arrays, **named) if named or len(arrays) > 1 else np.save(stream, arrays[0])
    return stream.getvalue()


def tensors(processor, data, name="photo"):
    return processor.prepare(processor.read(data, name)).tensors


ORANGE = Image.new("RGB", (64, 32), (250, 120, 10))


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        *((saved(ORANGE, kind), (250, 120, 10)) for kind in ("JPEG", "PNG", "BMP", "WEBP", "TIFF")),
        (saved(ORANGE.convert("CMYK"), "JPEG"), (250, 120, 10)),
        (saved(ORANGE.quantize()), (250, 120, 10)),
        (saved(ORANGE.quantize(), transparency=0), (255, 255, 255)),
        (saved(Image.new("RGBA", (64, 32), (0, 0, 0, 51))), (204, 204, 204)),
        (saved(Image.new("LA", (64, 32), (90, 255))), (90, 90, 90)),
        (saved(Image.new("L", (64, 32), 90), "JPEG"), (90, 90, 90)),
        (saved(Image.new("1", (64, 32), 1)), (255, 255, 255)),
        (saved(Image.fromarray(np.full((32, 64), 90 * 257, np.uint16))), (90, 90, 90)),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_photos_of_every_kind_are_letterboxed(processor, data, colour):
    (tensor,) = tensors(processor(), data)
    assert tensor[0, 16:48].reshape(-1, 3).mean(axis=0) == pytest.approx(colour, abs=3)
    assert (tensor[0, :16] == 114).all() and (tensor[0, 48:] == 114).all()


@pytest.mark.parametrize("orientation", range(10))
def test_photos_are_turned_upright(processor, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(Image.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3)), "JPEG", exif=exif)
    photo, expected = (
        processor().read(data, "p.JPG").photo,
        ImageOps.exif_transpose(Image.open(io.BytesIO(data))),
    )
    assert (photo.width, photo.height) == expected.size and photo.image.tobytes() == expected.tobytes()


def test_a_huge_photo_is_decoded_small_and_answered_in_its_own_pixels(processor):
    detector = processor()
    prepared = detector.prepare(detector.read(saved(Image.new("L", (8000, 6000), 90), "JPEG"), "big.jpg"))
    output = np.zeros((1, 6, 84), np.float32)
    output[0, :5, 0] = 32, 32, 32, 16, 0.9
    decoded = detector.decode(prepared, [output])
    assert prepared.photo.image.size == (2000, 1500)
    assert (decoded["width"], decoded["detections"][0]["box"]) == (8000, [2000, 2000, 6000, 4000])
    assert Image.open(io.BytesIO(detector.draw(prepared, decoded))).size == (1920, 1440)


@pytest.mark.parametrize(
    ("image", "overrides", "expected"),
    [
        (T("in", (1, 64, 64, 3), "int8", 1 / 255, -128), {}, [122, -8, -118]),
        (T("in", (1, 64, 64, 3), "int8", 2 / 255, 0), {"mean": 0, "std": 255}, [125, 60, 5]),
        (T("in", (1, 3, 64, 64), "float16"), {"bgr": True}, [10 / 255, 120 / 255, 250 / 255]),
        (T("in", (2, 3, 64, 64)), {"mean": "50,20,0", "std": "100,10,5"}, [2, 10, 2]),
        (T("in", (1, 64, 64, 3)), {"mean": "50,20,0", "std": "100"}, [2, 1, 0.1]),
        (T("in", (1, 64, 64, 1), "uint8"), {}, [146]),
    ],
)
def test_pixels_are_scaled_and_quantized(processor, image, overrides, expected):
    made = processor(image, **overrides)
    for tensor in (*made.generated(1), *tensors(made, saved(ORANGE))):
        assert (tensor.shape, tensor.dtype.name, tensor.flags.c_contiguous) == (
            image.shape,
            image.dtype,
            True,
        )
    pixel = tensor[-1, :, 32, 32] if image.shape[1] == 3 else tensor[-1, 32, 32]
    assert pixel.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("output", "task"), [((1, 6, 84), "detect"), ((1, 2), "classify")])
@pytest.mark.parametrize("size", [(192, 64), (384, 128)])
def test_a_crop_keeps_the_centre(processor, output, task, size):
    image = Image.new("RGB", size)
    image.paste("white", (size[1] - 4, 0, 2 * size[1] + 4, size[1]))
    assert tensors(processor(output=output, task=task, resize="crop"), saved(image))[0].min() == 255


def test_detectors_are_resized_without_smoothing(processor):
    stripes = Image.fromarray(np.tile(np.uint8([0, 200, 100, 0]), (256, 64)))
    assert (tensors(processor(), saved(stripes))[0] == 150).all()


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.integers(1, 900), st.integers(1, 900), st.sampled_from(["letterbox", "stretch", "crop"]), st.booleans()
)
def test_a_photo_of_any_shape_fits(processor, width, height, resize, classifier):
    made = processor(output=(1, 1000) if classifier else (1, 6, 84), resize=resize)
    (tensor,) = tensors(made, saved(Image.new("L", (width, height), 114), "BMP"))
    assert tensor.shape == (1, 64, 64, 3) and (tensor == 114).all()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"notes", "not a photo"),
        (b"version https://git-lfs.github.com/spec/v1", "LFS"),
        (b"\0\0\0\x18ftypheic" + bytes(20), "HEIC"),
        (saved(Image.effect_noise((200, 200), 50), "JPEG")[:3000], "truncated"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_bad_photos(processor, data, cause):
    with pytest.raises(InputError, match=rf"^p\.jpg: .*{cause}") as caught:
        processor().read(data, "p.jpg")
    assert caught.value.hint


AUDIO = T("serving_default_audio:0", (1, 2, 3), "int8", 0.5, -1)
STATE = T("state", (1, 2))
SIX = np.arange(6, dtype=np.int8)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.npy", stored(SIX)),
        ("a.NPY", stored(np.asfortranarray(SIX.reshape(2, 3).astype(">i8")))),
        ("a.npy", stored((SIX + 1) * 0.5)),
        ("a.npz", stored(anything=SIX)),
        ("a.bin", SIX.tobytes()),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_tensors_as_stored_or_as_real_values(processor, name, data):
    (tensor,) = tensors(processor(AUDIO), data, name)
    assert (tensor.dtype, tensor.tolist()) == (np.int8, [[[0, 1, 2], [3, 4, 5]]])


@pytest.mark.parametrize(
    "data", [stored(state=[7, 8], audio=SIX), stored(SIX, [7, 8])], ids=["named", "in order"]
)
def test_several_inputs(processor, data):
    audio, state = tensors(processor(AUDIO, STATE), data, "a.npz")
    assert (audio.max(), state.tolist(), state.dtype) == (5, [[7, 8]], np.float32)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.npy", stored(SIX[:5]), r"int8 \[5\], which does not fit"),
        ("a.npy", stored(SIX.reshape(3, 2)), "does not fit"),
        ("a.npy", stored(np.full(6, 200, np.uint8)), "int8 cannot hold"),
        ("a.npy", stored(np.full(6, np.nan)), "int8 cannot hold"),
        ("a.npy", stored(np.array([{}] * 6)), "cannot be read"),
        ("a.npy", stored(SIX)[:-2], "cannot be read"),
        ("a.npy", b"1 2 3", "not a numpy file"),
        ("a.npz", stored(a=SIX, b=SIX), r"\['a', 'b'\]"),
        ("a.bin", bytes(7), "7 bytes, but the model takes 6"),
        ("a.jpg", saved(ORANGE), "takes tensors"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_bad_tensors(processor, name, data, cause):
    with pytest.raises(InputError, match=cause):
        processor(AUDIO).read(data, name)


def test_generated_inputs_follow_the_seed(processor):
    made = processor(AUDIO, STATE, T("ids", (1, 9), "int64"), T("flag", (), "bool"))
    first, again, other = made.generated(1), made.generated(1), made.generated(2)
    assert [(one.dtype.name, one.shape) for one in first] == [
        ("int8", (1, 2, 3)),
        ("float32", (1, 2)),
        ("int64", (1, 9)),
        ("bool", ()),
    ]
    assert all(map(np.array_equal, first, again)) and not np.array_equal(first[0], other[0])
    assert set(first[2].flat) == {0, 1}


@pytest.mark.parametrize("size", [(16, 12), (640, 480), (3000, 8)])
@pytest.mark.parametrize("label", ["écrou", "螺母", "a\nb" * 99])
def test_a_picture_has_a_readable_tag_in_the_classes_colour(processor, size, label):
    made = processor()
    prepared = made.prepare(made.read(saved(Image.new("RGB", size), "BMP"), "p.bmp"))
    found = {"class_id": 3, "label": label, "score": 0.9, "box": [0, 0, *size]}
    picture = np.asarray(Image.open(io.BytesIO(made.draw(prepared, {"detections": [found]})))).astype(int)
    tag = picture[3:16, 3:60] if max(size) < 1000 else picture[6:48, 6:180]
    assert np.median(tag, axis=(0, 1)) == pytest.approx(class_colour(3), abs=45)
    assert np.ptp(tag.sum(axis=2)) > 200
