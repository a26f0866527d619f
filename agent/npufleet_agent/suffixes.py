"""The kinds of input file, by their suffixes in lower case."""

PHOTOS = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"})
VIDEOS = frozenset(
    {
        ".mp4",
        ".m4v",
        ".mov",
        ".mkv",
        ".webm",
        ".avi",
        ".mpg",
        ".mpeg",
        ".ts",
        ".mts",
        ".h264",
        ".h265",
        ".mjpeg",
        ".wmv",
        ".flv",
        ".3gp",
        ".ogv",
    }
)
# numpy's own formats, which state their shape and type.
ARRAYS = frozenset({".npy", ".npz"})
# A tensor's bare bytes.
RAW = frozenset({".bin", ".raw"})
