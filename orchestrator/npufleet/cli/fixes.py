"""Lays a hint out as its reasons, and then a fix or numbered steps."""

from __future__ import annotations

import re

# A sentence ends outside backticks, and the next begins with a capital.
_SENTENCE = re.compile(r"(?:`[^`]*`|.)+?(?:(?<=[.?]) (?=[A-Z])|$)")
_ACTION = re.compile(
    r"(?:(?:If|For|To|On|With|Without|Where) [^,]*, |Then |Now |First )?"
    r"(?:add|ask|build|check|choose|compare|compile|convert|copy|correct|cut|delete|edit|export|fix|free|give"
    r"|install|leave|load|log|look|lower|make|move|name|pass|pin|push|put|quantize|quote|raise|reboot|rebuild"
    r"|remove|rename|repeat|replace|restart|run|save|set|start|stop|try|update|upgrade|use|wait|write)\b",
    re.IGNORECASE,
)


def fix_lines(hint: str) -> list[str]:
    """Sentences keep their order. One that asks for no action belongs to the step before it, if any."""
    if "\n" in hint:
        return hint.split("\n")
    reasons: list[str] = []
    steps: list[str] = []
    for sentence in map(str.strip, _SENTENCE.findall(hint)):
        if _ACTION.match(sentence):
            steps.append(sentence)
        elif steps:
            steps[-1] += f" {sentence}"
        else:
            reasons.append(sentence)
    if len(steps) > 1:
        steps = [f"{number}. {step}" for number, step in enumerate(steps, 1)]
    return reasons + steps
