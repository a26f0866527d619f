"""The class names of public data sets, for models that carry none.

The categories are those of COCO (cocodataset.org, CC BY 4.0) and of the PASCAL Visual Object Classes project.
"""

from __future__ import annotations

UNUSED = "n/a"

# COCO's ids run from 1 to 90, and ten of them have no annotations.
COCO_90 = (
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light"),
    *("fire hydrant", UNUSED, "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep"),
    *("cow", "elephant", "bear", "zebra", "giraffe", UNUSED, "backpack", "umbrella", UNUSED, UNUSED),
    *("handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite", "baseball bat"),
    *("baseball glove", "skateboard", "surfboard", "tennis racket", "bottle", UNUSED, "wine glass", "cup"),
    *("fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange", "broccoli", "carrot"),
    *("hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed", UNUSED, "dining table"),
    *(UNUSED, UNUSED, "toilet", UNUSED, "tv", "laptop", "mouse", "remote", "keyboard", "cell phone"),
    *("microwave", "oven", "toaster", "sink", "refrigerator", UNUSED, "book", "clock", "vase", "scissors"),
    *("teddy bear", "hair drier", "toothbrush"),
)
COCO_80 = tuple(name for name in COCO_90 if name != UNUSED)
COCO_91 = ("background", *COCO_90)

VOC_21 = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train"),
    "tvmonitor",
)
