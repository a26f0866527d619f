"""Short videos of the belt photo, and a camera that shows it."""

import os
import shlex

import av
import numpy as np
from PIL import Image

from support import belt, needs

RATE = 25


def belt_frames(count, blank=()):
    with Image.open(belt.PHOTO) as photo:
        pixels = np.asarray(photo.convert("RGB"))
    return [np.full_like(pixels, 60) if number in blank else pixels for number in range(count)]


def write(path, frames, codec="libx264", rotation=0, **options):
    """`rotation` is the turn, anticlockwise, that a player must give the frames."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, RATE, {"preset": "ultrafast", "crf": "18", "g": "4"})
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")))
        container.mux(stream.encode(None))
    return path


def read(path):
    """Each frame's time and pixels."""
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def camera_env(folder):
    """A board's variables, with which the real GStreamer takes the photo in place of /dev/video3."""
    program = shlex.quote(needs.program("gst-launch-1.0", "gstreamer1.0-tools"))
    source = f"filesrc location={shlex.quote(str(belt.PHOTO))} ! jpegdec ! imagefreeze is-live=true"
    folder.mkdir()
    (folder / "gst-launch-1.0").write_text(
        "#!/bin/sh\n"
        f'[ "$2 $3" = "v4l2src device=/dev/video3" ] || exec {program} "$@"\n'
        f"echo $$ > {shlex.quote(str(folder / 'pid'))}\n"
        f'shift 3; exec {program} -q {source} "$@"\n'
    )
    (folder / "gst-launch-1.0").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
