"""Cuts, repairs, converts and quantizes models, and checks each change against its source."""
