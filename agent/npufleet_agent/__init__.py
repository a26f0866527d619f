"""The part of deploy that runs on a board. Python 3.8 or later; never imports npufleet."""
