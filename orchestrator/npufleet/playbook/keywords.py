"""The keywords of plays, blocks and tasks, and the errors for unsupported ones."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from npufleet.errors import PlaybookError, suggestion
from npufleet.playbook.ansible_names import USE_ANSIBLE, is_missing_module
from npufleet.playbook.located import Located
from npufleet.playbook.tasks import ACTIONS
from npufleet.playbook.values import (
    Converter,
    anything,
    as_list,
    count,
    flag,
    one_of,
    percentage,
    seconds,
    serial,
    string,
    text,
    texts,
    variable_name,
)

# Handed down from a play, a block or an import, with the innermost winning.
INHERITED: Mapping[str, Converter] = {
    **dict.fromkeys(("become", "ignore_errors", "ignore_unreachable", "any_errors_fatal"), flag),
    **dict.fromkeys(("check_mode", "no_log", "run_once"), flag),
    "become_user": text,
    "become_method": one_of("sudo"),
    "remote_user": text,
    "connection": one_of("ssh", "local"),
    "throttle": count,
}
CUMULATIVE = ("tags", "vars", "environment")
OF_BLOCKS: Mapping[str, Converter] = {**INHERITED, "delegate_to": text, "notify": texts}
OF_TASKS: Mapping[str, Converter] = {
    **OF_BLOCKS,
    "name": string,
    "register": variable_name,
    "loop": as_list,
    "with_items": anything,
    "retries": count,
    "delay": seconds,
    "timeout": seconds,
}
OF_LOOPS: Mapping[str, Converter] = {
    "loop_var": variable_name,
    "index_var": variable_name,
    "label": anything,
    "pause": seconds,
}
OF_PLAYS: Mapping[str, Converter] = {
    "name": string,
    "hosts": texts,
    "gather_facts": flag,
    "serial": serial,
    "max_fail_percentage": percentage,
    "force_handlers": flag,
    "strategy": one_of("linear"),
}
CONDITIONS = ("until", "failed_when", "changed_when")
SECTIONS = ("pre_tasks", "tasks", "post_tasks")

_ADVICE = (
    (r"roles|(import|include)_role", "Put the role's tasks in a file, and use import_tasks."),
    (r"include|include_tasks", "Use import_tasks, which is read before the play starts."),
    (r"include_vars", "Use the play's vars_files."),
    (r"vars_prompt", "Pass the value with -e."),
    (r"with_(?!items$)\w+", "Use `loop`, with a filter such as dict2items, zip or flatten."),
    (r"local_action", "Write the task as usual, with delegate_to: localhost."),
    (r"action", "Use the task's own name as the key."),
    (r"async|poll", "Start it with `shell: nohup COMMAND &`, and watch it with `until`."),
    (r"sysvinit", "Use `service`."),
    (r"blockinfile|replace|assemble", "Send the whole file with `template` or `copy`."),
    (r"synchronize", "Use `copy`, which sends only what differs."),
    (r"slurp", "Use `command: cat PATH` with `register`, or `fetch`."),
    (r"find", "Use `command: find PATH` with `register`."),
    (r"wait_for|pause", "Use a command with `until`, or `command: sleep SECONDS`."),
    (r"script", "Send it with `copy`, and run it with `command`."),
    (r"raw", "Use `shell`."),
    (r"sudo|sudo_user|su|su_user", "Use become and become_user."),
    (r"port", "Set the variable ansible_port."),
    (r"collections|module_defaults|debugger|diff|order|delegate_facts", None),
    (r"become_exe|become_flags|gather_subset|gather_timeout|fact_path|extended|break_when", None),
)


def short_name(key: str) -> str:
    """The name without Ansible's own prefix, which the model tasks do not have."""
    name = re.sub(r"^ansible\.(builtin|legacy)\.", "", key)
    return key if name in ACTIONS and ACTIONS[name].operation else name


def unknown(entry: Located, where: str, known: Iterable[str]) -> PlaybookError:
    """The error for a key that has no meaning `where` it stands."""
    last = entry.key.rpartition(".")[2]
    advice = [words for pattern, words in _ADVICE if re.fullmatch(pattern, last)]
    if advice or is_missing_module(entry.key):
        hint = " ".join(filter(None, [*advice[:1], USE_ANSIBLE]))
        return entry.error(f"Ansible's '{entry.key}' is not supported", hint)
    hint = suggestion(last, known) or "Check its indentation. docs/playbooks.md lists what may stand here."
    return entry.error(f"'{entry.key}' is unknown {where}", hint)
