"""Variables that are probably a misspelled setting. Any name is a valid variable, so these only warn."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Iterator

from npufleet.inventory.definitions import BECOME_PASSWORD, HOST, KEY, PASSWORD, PORT, USER, Layer

BOARD_SETTINGS = (
    *("ask_password", "ask_become_password", "deploy_dir", "deploy_env", "deploy_launcher", "python"),
    *("deploy_require", "deploy_min_delegated", "deploy_max_latency", "deploy_min_speedup"),
    *("deploy_stop", "deploy_start", "deploy_health", "deploy_serial"),
    *("soc", "bsp", "backend", "threads", "delegate", "delegate_options", "provider", "provider_options"),
    *("npu_counter", "neutron_converter", "ncc_tflite", "compiler_args"),
)
_ANSIBLE = (
    *(*HOST, *PORT, *USER, *PASSWORD, *KEY, *BECOME_PASSWORD),
    *("ansible_become", "ansible_become_method", "ansible_become_user", "ansible_sudo_user"),
    *("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args", "ansible_ssh_timeout"),
    *("ansible_host_key_checking", "ansible_ssh_host_key_checking"),
    *("ansible_connection", "ansible_python_interpreter"),
)
SHORT_KEYS = ("name", "host", "port", "user", "password", "key", "groups", *BOARD_SETTINGS)

_OTHER_WORDS = {
    "host": ("hostname", "address", "addr", "ip", "ip_address"),
    "user": ("username", "login"),
    "password": ("pass", "pw", "pwd"),
    "key": ("key_file", "keyfile", "ssh_key", "identity_file", "private_key"),
    "deploy_env": ("env", "environment"),
    "ansible_become": ("become", "sudo"),
    "ansible_connection": ("connection", "local"),
}


def misspellings(layer: Layer, *, short: bool = False) -> Iterator[str]:
    """Yield a warning for each. Ansible's form is full of other variables, so it is judged less eagerly."""
    for name, definition in layer.items():
        if meant := _intended_setting(name, short):
            yield f"{definition.place}: '{name}' is not a setting, only a variable. Did you mean '{meant}'?"


@functools.lru_cache(maxsize=4096)
def _intended_setting(name: str, short: bool) -> str | None:
    known = (*_ANSIBLE, *(SHORT_KEYS if short else BOARD_SETTINGS))
    if name in known:
        return None
    word = name.strip().lower().replace("-", "_")
    if short and not word.startswith("ansible_"):
        near = [key for key, others in _OTHER_WORDS.items() if word in others]
        near += difflib.get_close_matches(word, SHORT_KEYS, n=1, cutoff=0.75)
    else:
        near = difflib.get_close_matches(word, known, n=1, cutoff=0.91 if "_" in word else 1)
    return near[0] if near else None
