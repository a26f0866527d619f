"""The kinds of input file, by their suffixes in lower case."""

PHOTOS = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"})
# numpy's own formats, which state their shape and type.
ARRAYS = frozenset({".npy", ".npz"})
# A tensor's bare bytes.
RAW = frozenset({".bin", ".raw"})
