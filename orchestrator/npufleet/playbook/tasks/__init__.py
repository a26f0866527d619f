"""The actions that a task may name."""

from collections.abc import Mapping

from npufleet.playbook.action import Action
from npufleet.playbook.tasks import command, file, lines, model, variable

ACTIONS: Mapping[str, Action] = {
    action.name: action for module in (command, file, lines, variable, model) for action in module.ACTIONS
}
