"""SSD detectors, with their post-processing or without it."""
