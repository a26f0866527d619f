"""Calls that read or change the board itself: facts, counters, commands, files, locks and tuning."""
