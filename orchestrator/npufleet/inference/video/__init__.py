"""Frames of a video file or a board's camera through a loaded model, and the annotated video.

Its modules load PyAV, so import them only where there are frames.
"""
