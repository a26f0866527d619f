"""The folder on a board in which an NPU's driver keeps a model's compiled graph."""

from __future__ import annotations

from dataclasses import dataclass

from npufleet.board.agent import Agent, checked
from npufleet.platforms.plan import Plan
from npufleet.results.findings import Finding


@dataclass(frozen=True)
class _CacheFolder:
    path: str
    warm: bool


class GraphCache:
    """For a plan with a `cache_key`. Some models fail only with the cache, so users try again without."""

    def __init__(self, agent: Agent, plan: Plan) -> None:
        self._agent, self._key = agent, plan.cache_key
        folder = checked(_CacheFolder, agent.call("store.cache_folder", key=self._key))
        self.warm = folder.warm
        self.env = {name: value.replace("{cache}", folder.path) for name, value in plan.cache_env.items()}

    def discard(self) -> None:
        """Empty the folder, and `env` with it."""
        self._agent.call("store.cache_folder", key=self._key, discard=True)
        self.env = {}


def ran_without_cache(cause: str | None = None) -> Finding:
    message = f"the model failed with the graph cache{f' ({cause})' if cause else ''}, and ran without it"
    return Finding("graph-cache-failed", "warning", message, "Each load compiles anew.")
