"""Run a model on inputs, and bring back results, timings and pictures."""

from __future__ import annotations

from collections.abc import Sequence

from npufleet.errors import BoardError
from npufleet.inference.feeding import Inference
from npufleet.inference.inputs import Input
from npufleet.results.records import InputResult, ModelResult


def run(inference: Inference, inputs: Sequence[Input]) -> ModelResult:
    done: list[InputResult] = []
    with inference.trial as trial:
        trial.load(also=list(inference.stored.values()))
        for result in inference.results(inputs):
            done.append(result)
        fail_on_bad_inputs(done)
    done += [InputResult(input=item.path, status="skipped") for item in inputs[len(done) :]]
    return ModelResult(**trial.fields(), timing=inference.timing(), inputs=tuple(done))


def fail_on_bad_inputs(results: Sequence[InputResult]) -> None:
    problems = [result.error for result in results if result.error]
    if problems:
        more = f" (and {len(problems) - 1} more of {len(results)} inputs)" if len(problems) > 1 else ""
        raise BoardError(problems[0].message + more, problems[0].hint)
