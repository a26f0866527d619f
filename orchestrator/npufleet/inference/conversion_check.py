"""Whether a converted model still gives its source's answers. It needs no board and no labels."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import replace

from npufleet.inference.agreement.answer import Pair
from npufleet.inference.agreement.conversion import compare_converted, difference
from npufleet.inference.answers import Answers, answers_on_host
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.models import Model
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.records import Evidence
from npufleet.results.verification import Conversion, DifferingInput
from npufleet_agent.layout import head_of

_SHOWN_INPUTS = 3
_PICTURE_HEIGHT = 720
_CAPTION_HEIGHT = 28

# Stores a file's bytes under its name, and gives the path that the record is to hold.
SavePicture = Callable[[str, bytes], str]


def compare_with_source(
    source: Model,
    converted: Model,
    inputs: Sequence[Input] = (),
    *,
    conf: float | None = None,
    iou: float | None = None,
    save_picture: SavePicture | None = None,
) -> Conversion:
    """Run both on this computer's CPU, each with its own preprocessing, and compare the decoded answers.

    With no inputs, a model of photos gets our own photo, and any other gets noise. A model that cannot be
    run gives `inconclusive`. With `save_picture`, the photos that differ most are drawn side by side.
    """
    conf = head_of(converted.layout).get("conf") if conf is None else conf
    sides = []
    for role, model in (("source", source), ("converted model", converted)):
        request = ModelRequest(name=model.file.path.stem, model=model, conf=conf, iou=iou)
        answers, error = answers_on_host(request, inputs, swap=model is converted)
        if error or not answers.answers:
            problem = error or next(result.error for result in answers.results if result.error)
            words = f"This computer could not run the {role}, {model.file.path.name}: {problem.message}"
            return unchecked_conversion(source.file.path.name, words)
        sides.append(answers)
    original, made = sides
    pairs = [
        (answer, made.answers[name]) for name, answer in original.answers.items() if name in made.answers
    ]
    if not pairs:
        return unchecked_conversion(source.file.path.name, "No input fits both models")
    verdict, evidence = compare_converted(pairs)
    differing = _most_different(pairs, original, made, save_picture) if verdict != "inconclusive" else ()
    return Conversion(verdict=verdict, source=source.file.path.name, evidence=evidence, differing=differing)


def unchecked_conversion(source_name: str, reason: str) -> Conversion:
    evidence = Evidence("not-compared", reason.rstrip(".") + ".")
    return Conversion(verdict="inconclusive", source=source_name, evidence=(evidence,))


def doubts_about(conversion: Conversion) -> list[Finding]:
    """Warn of a match that more inputs might undo."""
    hint = "Give more inputs, or measure the loss with `deploy eval`."
    doubts = (evidence for evidence in conversion.evidence if evidence.code == codes.CONVERSION_DOUBTFUL)
    return [Finding(doubt.code, "warning", doubt.message, hint) for doubt in doubts]


def _most_different(
    pairs: Sequence[Pair], original: Answers, made: Answers, save_picture: SavePicture | None
) -> tuple[DifferingInput, ...]:
    ranked = sorted(((difference(pair), pair[0].name) for pair in pairs), reverse=True)
    shown = []
    for share, name in ranked[:_SHOWN_INPUTS]:
        entry = DifferingInput(name, round(share, 3))
        if save_picture and (left := original.draw(name)) and (right := made.draw(name)):
            picture = save_picture(f"{made.stem_of(name)}.conversion.jpg", _side_by_side(left, right))
            entry = replace(entry, picture=picture)
        shown.append(entry)
    return tuple(shown)


def _side_by_side(source: bytes, converted: bytes) -> bytes:
    from PIL import Image, ImageDraw

    halves = [Image.open(io.BytesIO(picture)) for picture in (source, converted)]
    for half in halves:
        half.thumbnail((2 * _PICTURE_HEIGHT, _PICTURE_HEIGHT))
    size = (sum(half.width for half in halves), max(half.height for half in halves) + _CAPTION_HEIGHT)
    canvas = Image.new("RGB", size, "white")
    for half, left, caption in zip(halves, (0, halves[0].width), ("source", "converted"), strict=True):
        canvas.paste(half, (left, _CAPTION_HEIGHT))
        ImageDraw.Draw(canvas).text((left + 6, 4), caption, fill="black", font_size=18)
    encoded = io.BytesIO()
    canvas.save(encoded, "JPEG", quality=88)
    return encoded.getvalue()
