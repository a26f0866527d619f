"""`debug`, `assert`, `fail`, `set_fact`, `setup` and `meta`."""

from __future__ import annotations

from npufleet.errors import UsageError
from npufleet.playbook.action import Action, Arguments, TaskCall, TaskOutcome
from npufleet.playbook.facts import gather
from npufleet.playbook.values import anything, count, flag, one_of
from npufleet.text.templates import UndefinedError, evaluate

_OUTCOME_KEYS = ("changed", "failed", "skipped", "unreachable", "attempts")


def _message_or_variable(given: Arguments) -> None:
    if "msg" in given and "var" in given:
        raise UsageError("debug takes `msg` or `var`, not both")


def _debug(call: TaskCall) -> TaskOutcome:
    if call.arguments.get("verbosity", 0) > call.verbosity:
        return {"skipped": True, "skip_reason": "it needs more -v"}
    for shown in call.conditions.get("var", ()):
        # A variable named `failed` must not fail the task.
        key = f"({shown.expression})" if shown.expression in _OUTCOME_KEYS else shown.expression
        with shown.source.locating_errors():
            try:
                return {key: evaluate(shown.expression, call.variables)}
            except UndefinedError as fault:
                return {key: f"VARIABLE IS NOT DEFINED: {fault.message}"}
    return {"msg": call.arguments.get("msg", "Hello world!")}


def _assert(call: TaskCall) -> TaskOutcome:
    for condition in call.conditions["that"]:
        if not condition.holds(call.variables):
            message = call.arguments.get("fail_msg", f"Assertion failed: {condition.expression}")
            return {"failed": True, "assertion": condition.expression, "evaluated_to": False, "msg": message}
    return {"msg": call.arguments.get("success_msg", "All assertions passed")}


def _fail(call: TaskCall) -> TaskOutcome:
    return {"failed": True, "msg": call.arguments.get("msg", "Failed as requested from task")}


def _some_fact(given: Arguments) -> None:
    if not given:
        raise UsageError("set_fact sets nothing", "Write 'name: value' lines below it.")
    if "cacheable" in given:
        raise UsageError("`cacheable` is not supported", "Remove it: facts last for one run.")


def _setup(call: TaskCall) -> TaskOutcome:
    with call.target() as target:
        return {"ansible_facts": gather(target)}


ACTIONS = (
    Action(
        name="debug",
        parameters={"msg": anything, "var": anything, "verbosity": count},
        expressions=("var",),
        check_arguments=_message_or_variable,
        on_board=_debug,
        always_shown=True,
    ),
    Action(
        name="assert",
        parameters={"that": anything, "fail_msg": anything, "success_msg": anything, "quiet": flag},
        required=("that",),
        aliases={"msg": "fail_msg"},
        expressions=("that",),
        on_board=_assert,
        always_shown=True,
    ),
    Action(name="fail", parameters={"msg": anything}, on_board=_fail),
    Action(
        name="set_fact",
        open_ended=True,
        check_arguments=_some_fact,
        on_board=lambda call: {"ansible_facts": dict(call.arguments)},
    ),
    Action(name="setup", on_board=_setup),
    # The play itself carries these out.
    Action(
        name="meta",
        parameters={"order": one_of("flush_handlers", "end_host", "end_play", "reset_connection", "noop")},
        required=("order",),
        free_form="order",
    ),
)
