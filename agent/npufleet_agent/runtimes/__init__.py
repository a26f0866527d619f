"""Runtimes: each loads a model, invokes it, and says what its accelerator took."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Callable

from npufleet_agent.layout import Layout
from npufleet_agent.protocol import Message

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Runtime


def opener(plan: Message) -> Callable[[str, Message, Layout], Runtime]:
    """Import what the plan needs, so that the time to load a model leaves imports out.

    Each engine is a module here, whose `opener(plan)` returns a callable of (path, plan, layout).
    """
    engine = importlib.import_module(f"{__name__}.{plan['engine']}")
    found: Callable[[str, Message, Layout], Runtime] = engine.opener(plan)
    return found
