"""Reads COCO, YOLO and class-folder datasets."""
