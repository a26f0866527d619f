"""Operations on many boards at once."""

from npufleet.fleet.fleet import Fleet

__all__ = ["Fleet"]
