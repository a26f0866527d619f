"""What Ansible has resolved for each board of a task: its arguments, and how to reach it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible import constants, context
from ansible.errors import AnsibleActionFail
from ansible.parsing.mod_args import ModuleArgsParser
from ansible.playbook.handler import Handler
from ansible.playbook.task_include import TaskInclude
from ansible.plugins.loader import become_loader, connection_loader
from ansible_collections.npufleet.deploy.plugins.plugin_utils.declarations import DECLARED

# The ssh plugin's options, and the variables by which deploy knows them.
_SSH = {
    "host": "ansible_host",
    "port": "ansible_port",
    "remote_user": "ansible_user",
    "password": "ansible_password",
    "private_key_file": "ansible_ssh_private_key_file",
    "ssh_args": "ansible_ssh_args",
    "ssh_common_args": "ansible_ssh_common_args",
    "ssh_extra_args": "ansible_ssh_extra_args",
    "host_key_checking": "ansible_host_key_checking",
    "timeout": "ansible_ssh_timeout",
}
_SUDO = {"become_user": "ansible_become_user", "become_pass": "ansible_become_password"}
_NAME_THEM = "Name the rollout's boards with `boards`, or move the task."


@dataclass(frozen=True)
class BoardTask:
    arguments: dict[str, Any]
    # The board's entry in deploy's inventory.
    variables: dict[str, Any]


def own_task(action: Any, variables: Mapping[str, Any]) -> BoardTask:
    """Give the task of the host that this process runs for."""
    return _board_task(action, action._task.args, variables, variables)


def rollout_tasks(action: Any, own: Mapping[str, Any]) -> dict[str, BoardTask]:
    """Give the task of each host of the batch whose `when` holds, with that host's own arguments."""
    task, this = action._task, own["inventory_hostname"]
    manager = task.get_variable_manager()
    loop = {name: own[name] for name in (own.get("ansible_loop_var"), own.get("ansible_index_var")) if name}
    _, written, _ = ModuleArgsParser(task.get_ds(), task.collections).parse(skip_action_validation=True)
    tasks = {}
    for name in _hosts(task, this, list(own["ansible_play_batch"])):
        if name == this:
            tasks[name] = own_task(action, own)
            continue
        host = manager._inventory.get_host(name)
        variables = {**manager.get_vars(play=task.get_play(), host=host, task=task), **loop}
        templar = action._templar.copy_with_new_env(available_variables=variables)
        if _holds(task, templar, variables):
            rendered = templar.template(written)
            for whole in ("_variable_params", "_raw_params"):
                rendered = {**rendered.pop(whole, {}), **rendered}
            # What the task does not write itself comes from `module_defaults`.
            defaults = {key: value for key, value in task.args.items() if key not in written}
            tasks[name] = _board_task(action, {**defaults, **rendered}, variables, own)
    return tasks


def _hosts(task: Any, this: str, batch: list[str]) -> list[str]:
    """Ansible tells a task which hosts its play has, but not which of them will come to the task."""
    named = task.args.get("boards")
    if named is not None:
        named = [named] if isinstance(named, str) else list(named)
        if this not in named and not task.run_once:
            raise AnsibleActionFail(f"`boards` does not list {this}, which runs this task. Add a `when`.")
        return [name for name in dict.fromkeys([*batch, this]) if name in named]
    hosts = list(dict.fromkeys([*batch, this]))
    if len(hosts) > 1 and (why := _why_some_may_not_come(task)):
        raise AnsibleActionFail(f"A rollout is one call for all its boards, and {why}. {_NAME_THEM}")
    return hosts


def _why_some_may_not_come(task: Any) -> str | None:
    if not task.get_play().strategy.endswith("linear"):
        return "this strategy does not keep the hosts in step"
    if isinstance(task, Handler):
        return "a handler runs only on the hosts that notified it"
    child, parent = task, task._parent
    while parent is not None:
        if any(other._uuid == child._uuid for other in getattr(parent, "rescue", None) or ()):
            return "`rescue` runs only on the hosts that failed"
        is_dynamic = isinstance(parent, TaskInclude) and not parent.statically_loaded
        if is_dynamic and (parent.when or "{{" in str(parent.get_ds())):
            return "this include may differ from host to host"
        child, parent = parent, getattr(parent, "_parent", None)
    return None


def _holds(task: Any, templar: Any, variables: Mapping[str, Any]) -> bool:
    # ansible-core 2.19 moved this to the templar.
    if hasattr(templar, "evaluate_conditional"):
        return all(templar.evaluate_conditional(condition) for condition in task.when)
    return bool(task.evaluate_conditional(templar, variables))


def _board_task(
    action: Any, arguments: Mapping[str, Any], variables: Mapping[str, Any], own: Mapping[str, Any]
) -> BoardTask:
    task, templar = action._task, action._templar.copy_with_new_env(available_variables=variables)

    def value(name: str, default: Any = None) -> Any:
        return _plain(templar.template(variables[name])) if name in variables else default

    def plugin_options(
        kind: str, plugin: Any, names: Mapping[str, str], scope: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Resolve options as Ansible does: from variables, keywords, flags and its configuration."""
        needed = constants.config.get_plugin_vars(kind, plugin._load_name)
        given = {name: _plain(templar.template(scope[name])) for name in needed if name in scope}
        keywords = {"remote_user": task.remote_user, "port": task.port, "become_user": task.become_user}
        keys = {name: keyword for name, keyword in keywords.items() if keyword is not None}
        options = constants.config.get_plugin_options(kind, plugin._load_name, keys=keys, variables=given)
        return {variable: _plain(options.get(option)) for option, variable in names.items()}

    ssh, sudo = connection_loader.get("ssh", class_only=True), become_loader.get("sudo", class_only=True)
    scope = {name: variables[name] for name in variables if name.startswith(("ansible_", "inventory_"))}
    entry = {**plugin_options("connection", ssh, _SSH, scope), **plugin_options("become", sudo, _SUDO, scope)}
    # The play's context has the answers to -k and -K, unless this process's own host has such a variable.
    for variable, attribute in (("ansible_password", "password"), ("ansible_become_password", "become_pass")):
        if not any(name in own for name in constants.MAGIC_VARIABLE_MAPPING[attribute]):
            entry[variable] = entry[variable] or _plain(getattr(action._play_context, attribute))
    entry |= {
        "ansible_connection": value(
            "ansible_connection", task.connection or context.CLIARGS.get("connection")
        ),
        "ansible_become": value("ansible_become", bool(task.become)),
        "ansible_become_method": value("ansible_become_method", task.become_method),
        "ansible_python_interpreter": value("ansible_python_interpreter"),
        **{name: value(name) for name in _settings(variables)},
    }
    omit = variables.get("omit")
    given = {key: _plain(item) for key, item in arguments.items() if key != "boards" and item != omit}
    return BoardTask(given, {name: item for name, item in entry.items() if item not in (None, "")})


def _settings(variables: Mapping[str, Any]) -> list[str]:
    """A short name such as `backend` is a board's setting only in the inventory, as in deploy's playbooks."""
    inventory = variables["hostvars"][variables["inventory_hostname"]]
    return [
        name
        for name in DECLARED["settings"]
        if name in (variables if name.startswith("deploy_") else inventory)
    ]


def _plain(value: Any) -> Any:
    """Turn Ansible's own types, a vaulted text among them, into JSON's."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, (bool, int, float)) else str(value)
