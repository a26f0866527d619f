"""What the variables of a board mean."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from npufleet.errors import InventoryError
from npufleet.inventory.definitions import BECOME_PASSWORD, HOST, KEY, PASSWORD, PORT, USER
from npufleet.inventory.hostnames import Address, is_user, parse_address
from npufleet.inventory.reader import SettingReader
from npufleet.transport.endpoint import Endpoint

_SSH_CONNECTIONS = ("ssh", "smart", "paramiko", "paramiko_ssh")
_DISCOVERED_PYTHON = ("auto", "auto_silent", "auto_legacy", "auto_legacy_silent")
_GATES = ("require", "min_delegated", "max_latency", "min_speedup")

Ask = Callable[[str], str]


@dataclass(frozen=True)
class SerialPin:
    """The serial number that a board should have. Where it is not `binding`, another is only a warning."""

    number: str
    binding: bool


@dataclass(frozen=True)
class Settings:
    """How to reach a board, and what overrides detection on it. None means detect, or the default."""

    endpoint: Endpoint
    become: bool = False
    become_user: str | None = None
    become_password: str | None = field(default=None, repr=False)
    launcher: tuple[str, ...] = ()
    python: str | None = None
    deploy_dir: str = "~/.deploy"
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    serial: SerialPin | None = None
    soc: str | None = None
    bsp: str | None = None
    backend: str | None = None
    delegate: str | None = None
    delegate_options: Mapping[str, str] = field(default_factory=dict)
    provider: str | None = None
    provider_options: Mapping[str, str] = field(default_factory=dict)
    threads: int | None = None
    npu_counter: str | None = None
    neutron_converter: str | None = None
    ncc_tflite: str | None = None
    compiler_args: tuple[str, ...] = ()
    # The limits of `verify` and of rollouts, as written, by the names of their options.
    gates: Mapping[str, str] = field(default_factory=dict)
    # Shell lines for a rollout's application.
    stop: str | None = None
    start: str | None = None
    health: str | None = None


def read_settings(
    reader: SettingReader, ask: Ask | None, password: str | None, become_password: str | None
) -> Settings:
    become = _become(reader)
    python = _board_path(reader, reader.strongest("ansible_python_interpreter", "python"))
    return Settings(
        endpoint=_endpoint(reader, ask, password),
        become=become,
        become_user=_user(reader, reader.alias("ansible_become_user", "ansible_sudo_user")),
        become_password=_become_password(reader, ask, become_password, become),
        launcher=reader.words("deploy_launcher"),
        python=None if python in _DISCOVERED_PYTHON else python,
        deploy_dir=_board_path(reader, "deploy_dir") or Settings.deploy_dir,
        env=_environment(reader),
        serial=_serial(reader),
        soc=reader.text("soc"),
        bsp=reader.text("bsp"),
        backend=reader.text("backend"),
        delegate=reader.text("delegate"),
        delegate_options=reader.mapping("delegate_options"),
        provider=reader.text("provider"),
        provider_options=reader.mapping("provider_options"),
        threads=reader.whole_number("threads", 1024),
        npu_counter=reader.text("npu_counter"),
        neutron_converter=reader.host_path("neutron_converter"),
        ncc_tflite=reader.host_path("ncc_tflite"),
        compiler_args=reader.words("compiler_args"),
        gates={name: limit for name in _GATES if (limit := reader.text(f"deploy_{name}"))},
        stop=reader.text("deploy_stop"),
        start=reader.text("deploy_start"),
        health=reader.text("deploy_health"),
    )


def _endpoint(reader: SettingReader, ask: Ask | None, password: str | None) -> Endpoint:
    connection = _plugin(reader, "ansible_connection") or "ssh"
    if connection == "local":
        return Endpoint(reader.board, "localhost", local=True)
    if connection not in _SSH_CONNECTIONS:
        hint = "For a runtime in a container on the board, use ssh and set 'deploy_launcher'."
        raise reader.error("ansible_connection", "must be ssh or local", hint)
    address = _address(reader)
    arguments = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
    checking = reader.alias("ansible_host_key_checking", "ansible_ssh_host_key_checking")
    return Endpoint(
        name=reader.board,
        host=address.host,
        port=reader.whole_number(reader.alias(*PORT), 65535) or address.port,
        user=_user(reader, reader.alias(*USER)) or address.user,
        key_file=reader.host_path(reader.alias(*KEY)),
        ssh_args=tuple(word for name in arguments for word in reader.words(name)),
        check_host_key=reader.flag(checking, default=True),
        connect_timeout_s=reader.seconds("ansible_ssh_timeout", Endpoint.connect_timeout_s),
        password=_password(reader, ask, password, PASSWORD, "ask_password", "SSH password"),
    )


def _serial(reader: SettingReader) -> SerialPin | None:
    """Inventories also use `serial` for a batch size, a console's device or an asset's tag."""
    if number := reader.text("deploy_serial"):
        return SerialPin(number, binding=True)
    try:
        number = reader.text("serial")
    except InventoryError:
        return None
    if not number or re.fullmatch(r"(-?[\d.]{1,5}\s*%?\s*(,\s*|$))+|.*/.*|(COM|tty)\w+", number):
        return None
    return SerialPin(number, binding=bool(re.fullmatch(r"(0x)?[0-9a-f]{8,}", number, re.IGNORECASE)))


def _board_path(reader: SettingReader, name: str) -> str | None:
    """Read a path on the board.

    No shell expands it, and a folder that is really named `$HOME` is a trap for whoever removes it.
    """
    path = reader.text(name)
    return path and re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", path)


def _plugin(reader: SettingReader, name: str) -> str:
    return re.sub(r"^ansible\.(builtin|legacy)\.", "", (reader.text(name) or "").lower())


def _address(reader: SettingReader) -> Address:
    name = reader.alias(*HOST)
    text = reader.text(name)
    if text is None and reader.value(name) is not None:
        raise reader.error(name, "is empty", "If it comes from an environment variable, set that.")
    address = parse_address(text or reader.board)
    if address is None:
        cause = "is not a host name or an address" if text else "is needed, as the name is not an address"
        raise reader.error(name, cause, "Write it like 192.168.1.7, imx8mp.local or root@192.168.1.7:22.")
    return address


def _user(reader: SettingReader, name: str) -> str | None:
    user = reader.text(name)
    if user is not None and not is_user(user):
        raise reader.error(name, "is not a user name", "Remove spaces and special characters from it.")
    return user


def _become(reader: SettingReader) -> bool:
    become = reader.flag("ansible_become")
    if become and _plugin(reader, "ansible_become_method") not in ("", "sudo"):
        raise reader.error("ansible_become_method", "must be sudo", "Or log in as root.")
    return become


def _become_password(reader: SettingReader, ask: Ask | None, given: str | None, become: bool) -> str | None:
    try:
        return _password(reader, ask, given, BECOME_PASSWORD, "ask_become_password", "sudo password")
    except InventoryError:
        # A secret that cannot be had must not stop work that does not need it.
        if become:
            raise
        return None


def _password(
    reader: SettingReader, ask: Ask | None, given: str | None, names: tuple[str, ...], flag: str, what: str
) -> str | None:
    if not (reader.flag(flag) and reader.strongest(flag, *names) == flag):
        try:
            secret = reader.secret(reader.alias(*names))
        except InventoryError:
            if given is None:
                raise
            return given
        return secret or given or secret
    if given is not None:
        return given
    if ask is None:
        hint = "Run in a terminal, or take it from the environment: \"{{ lookup('env', 'NAME') }}\"."
        raise reader.error(flag, f"asks for the {what}, but there is nobody to ask", hint)
    return ask(f"{what} ({reader.place(flag)})") or None


def _environment(reader: SettingReader) -> dict[str, str]:
    environment = reader.mapping("deploy_env")
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in environment):
        hint = "Write 'NAME: value', with only letters, digits and '_' in the name."
        raise reader.error("deploy_env", "has a key that is not an environment variable's name", hint)
    return environment
