"""Lays a hint out as its reasons, and then a fix or numbered steps."""

from __future__ import annotations

import re

# A sentence ends outside backticks, and the next begins with a capital, a command or a flag.
_SENTENCE = re.compile(r"(?:`[^`]*`|.)+?(?:(?<=[.?]) (?=[A-Z`]|--[a-z])|$)")
_ACTION = re.compile(
    r"(?:(?:If|For|To|On|With|Without|Where) [^,]*, |Then |Now |First )?"
    r"(?:add|ask|build|calibrate|check|choose|compare|compile|convert|copy|correct|cut|delete|edit|export|fix"
    r"|free|give|install|leave|load|log|look|lower|make|move|name|pass|pin|push|put|quantize|quote|raise"
    r"|reboot|rebuild|remove|rename|repeat|replace|restart|run|save|send|set|start|stop|try|update"
    r"|upgrade|use|wait|write)\b",
    re.IGNORECASE,
)


def fix_lines(hint: str) -> list[str]:
    """Give each sentence a line, in order. One that asks for no action stands under the step before it."""
    if "\n" in hint:
        return hint.split("\n")
    sentences = [sentence.strip() for sentence in _SENTENCE.findall(hint)]
    if sum(bool(_ACTION.match(sentence)) for sentence in sentences) < 2:
        return sentences
    lines, steps = [], 0
    for sentence in sentences:
        if _ACTION.match(sentence):
            steps += 1
            lines.append(f"{steps}. {sentence}")
        else:
            lines.append("   " * bool(steps) + sentence)
    return lines
