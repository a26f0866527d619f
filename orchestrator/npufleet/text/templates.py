"""Jinja templates in variables, evaluated as Ansible does, in a sandbox.

Text is evaluated once. What a template produces is not searched for further templates, and neither
is anything that went through `as_data`.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from npufleet.errors import UsageError, suggestion
from npufleet.text import filters
from npufleet.text.textfile import MAX_BYTES
from npufleet.text.yamlfile import Unsafe, Vaulted

_MAX_CHAIN = 40
_ABSENT = object()
_BY_CHANCE = re.compile(r"\b(random|shuffle|lipsum|now)\b")
# The function through which a typed template passes each value that it writes.
_NOTE = "_deploy_note"
_LAZY_FILTERS = (
    *("map", "select", "reject", "selectattr", "rejectattr"),
    *("unique", "reverse", "batch", "slice", "items", "zip"),
)
_GUARDS = ("default", "d", "defined", "undefined")
_SYNTAX_HINT = "Mend it, or put !unsafe before a value that is plain text."
# The filters that are given another's name: its kind, and its place among the arguments.
_NAMING = {
    "map": ("filter", 0),
    **dict.fromkeys(("select", "reject"), ("test", 0)),
    **dict.fromkeys(("selectattr", "rejectattr"), ("test", 1)),
}


class TemplateError(UsageError):
    """A template cannot be evaluated. The caller knows the file and line, and adds them."""


class UndefinedError(TemplateError):
    """A template uses a variable that has no value."""


class VaultError(TemplateError):
    """A value encrypted with Ansible Vault was used."""


class LaterError(TemplateError):
    """A template uses a value that exists only once boards have answered."""


class SyntaxFault(TemplateError):
    """A template could never be evaluated. `line` counts within it."""

    def __init__(self, message: str, hint: str | None, line: int) -> None:
        super().__init__(message, hint)
        self.line = line


@dataclass(frozen=True)
class Usage:
    """The variables that a template reads, each with its first line.

    `guarded` are those that it tests or gives a default. If it `branches`, some may never be read.
    """

    names: Mapping[str, int]
    guarded: frozenset[str]
    branches: bool


@dataclass(frozen=True)
class Rendered:
    """A variable's value, with the raw values of all that it was worked out from, itself included."""

    value: Any
    sources: Mapping[str, Any]

    @functools.cached_property
    def forced(self) -> Any:
        return _forced(self.value)


class Variables(Mapping[str, Any]):
    """Layers of variables, of which the last wins. A value is rendered when it is first read.

    Results are remembered, so make a new one when a layer changes. One that is held in another's
    value, as in `hostvars`, keeps its own scope. Those that share a `memo` render a value again only
    if its sources differ, so that a loop does not pay for a long list at each item.
    """

    def __init__(self, *layers: Mapping[str, Any], memo: dict[str, Rendered] | None = None) -> None:
        self._raw: dict[str, Any] = {}
        for layer in layers:
            self._raw.update(layer._raw if isinstance(layer, Variables) else layer)
        self._rendered: dict[str, Rendered] = {}
        self._memo = {} if memo is None else memo
        self._sources: dict[tuple[str, ...], dict[str, Any]] = {}
        self._unset: list[str] = []

    def __getitem__(self, name: str) -> Any:
        self._resolve(name, ())
        return self._rendered[name].forced

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __iter__(self) -> Iterator[str]:
        return iter(self._raw)

    def __len__(self) -> int:
        return len(self._raw)

    def _resolve(self, name: str, chain: tuple[str, ...]) -> Any:
        if name in chain or len(chain) > _MAX_CHAIN:
            cause = "refers to itself" if name in chain else f"is more than {_MAX_CHAIN} variables deep"
            route = " -> ".join((*chain, name))
            return _deferred_error(
                TemplateError(f"'{name}' {cause}: {route}", "Give one of them a plain value.")
            )
        if name not in self._rendered:
            known = self._memo.get(name)
            if known is None or not self._holds(known):
                sources = self._sources[(*chain, name)] = {name: self._raw[name]}
                known = self._memo[name] = Rendered(self._expand(self._raw[name], (*chain, name)), sources)
            self._rendered[name] = known
        self._note_sources(chain, self._rendered[name].sources)
        return self._rendered[name].value

    def _holds(self, known: Rendered) -> bool:
        return all(self._raw.get(name, _ABSENT) is raw for name, raw in known.sources.items())

    def _note_sources(self, chain: tuple[str, ...], sources: Mapping[str, Any]) -> None:
        if chain:
            self._sources[chain].update(sources)

    def _expand(self, value: Any, chain: tuple[str, ...]) -> Any:
        """Render `value`, leaving in place of each part that fails something that raises when used."""
        if isinstance(value, Vaulted):
            cause = f"the value at {value.path}:{value.line} is encrypted with Ansible Vault"
            hint = "deploy cannot decrypt it. Use \"{{ lookup('env', 'NAME') }}\" instead."
            return _deferred_error(VaultError(cause, hint))
        if isinstance(value, dict):
            return {key: self._expand(item, chain) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._expand(item, chain) for item in value]
        if not is_template(value):
            return value
        try:
            return self._run(_with_backslashes(value), chain)
        except TemplateError as error:
            return _deferred_error(error)

    def _run(self, source: str, chain: tuple[str, ...], typed: bool = True) -> Any:
        import jinja2

        try:
            template, names, lone = _compile(source, typed)
            self._note_sources(chain, {name: self._raw.get(name, _ABSENT) for name in names})
            if _BY_CHANCE.search(source):
                # No variable has this name, so the value never holds for another scope.
                self._note_sources(chain, {"": None})
            known = {name: self._resolve(name, chain) for name in names if name in self._raw}
            scope = {"lookup": self._lookup, **known}
            result = (
                _forced(template.make_module(scope).result) if lone else _written(template, scope, source)
            )
        except TemplateError:
            raise
        except jinja2.UndefinedError as cause:
            name = re.fullmatch(r"'(\w+)' is undefined", str(cause))
            near = suggestion(name[1], set(self._raw) - set(chain)) if name else None
            raise UndefinedError(str(cause), near or "Define it, or add '| default(...)'.") from None
        except jinja2.TemplateSyntaxError as cause:
            raise TemplateError(f"invalid template: {cause.message}", _SYNTAX_HINT) from None
        # An expression can raise whatever its operators and filters do.
        except Exception as cause:
            hint = "Check its values and filters."
            if isinstance(cause, TypeError) and re.search(r"\bstr\b|Unsafe", str(cause)):
                hint = (
                    "Quoted values, -e name=value and a command's output are text: add '| int' or '| float'."
                )
            raise TemplateError(f"the template failed: {cause}".replace("'Unsafe'", "'str'"), hint) from None
        if isinstance(result, str) and len(result) > MAX_BYTES:
            raise TemplateError(f"the template gives more than {MAX_BYTES // 2**20} MiB", "Shorten it.")
        return result

    def _lookup(self, plugin: str, name: str, default: Any = "") -> Any:
        _check_lookup(plugin, 1)
        if name not in os.environ:
            self._unset.append(name)
        return os.environ.get(name, default)


def render(value: Any, variables: Mapping[str, Any]) -> Any:
    """Render every template in `value`, at any depth. A lone `{{ expression }}` keeps its type."""
    return _forced(_scope(variables)._expand(value, ()))


def evaluate(expression: str, variables: Mapping[str, Any]) -> Any:
    """Evaluate a bare expression, such as that of a `when`."""
    return _scope(variables)._run(f"{{{{ {expression} }}}}", ())


def render_file(text: str, variables: Mapping[str, Any]) -> str:
    """Render the text of a template file, in which backslashes mean what they do in Jinja."""
    return str(_scope(variables)._run(text, (), typed=False))


def later(name: str) -> Any:
    """Return a stand-in for a variable that has no value yet. Any use of it raises LaterError."""
    return _deferred_error(LaterError(f"'{name}' is not known until the play runs"))


@functools.lru_cache(maxsize=1024)
def usage(source: str, in_file: bool = False) -> Usage:
    """Check a template without evaluating it. Raises SyntaxFault."""
    import jinja2
    from jinja2 import nodes

    environment = _environment()
    try:
        tree = environment.parse(source if in_file else _with_backslashes(source))
    except jinja2.TemplateSyntaxError as cause:
        raise SyntaxFault(f"invalid template: {cause.message}", _SYNTAX_HINT, cause.lineno) from None
    guarded: set[str] = set()
    for node in tree.find_all(nodes.Node):
        _check_node(node)
        if isinstance(node, nodes.Filter | nodes.Test) and node.name.rpartition(".")[2] in _GUARDS:
            subject = node.node
            while isinstance(subject, nodes.Getattr | nodes.Getitem):
                subject = subject.node
            guarded |= {subject.name} if isinstance(subject, nodes.Name) else set()
    found = list(tree.find_all(nodes.Name))
    own = {node.name for node in found if node.ctx != "load"} | {
        macro.name for macro in tree.find_all(nodes.Macro)
    }
    own |= {*environment.globals, "lookup", "loop", "caller", "varargs", "kwargs"}
    names = {node.name: node.lineno for node in reversed(found) if node.name not in own}
    branches = tree.find((nodes.If, nodes.CondExpr, nodes.And, nodes.Or, nodes.For, nodes.Macro)) is not None
    return Usage(dict(reversed(names.items())), frozenset(guarded), branches)


def as_data(value: Any) -> Any:
    """Return a copy in which no text will ever be evaluated. Use it on all that a board sends."""
    if isinstance(value, str):
        return Unsafe(value)
    if isinstance(value, dict):
        return {key: as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_data(item) for item in value]
    return value


def is_template(value: object) -> bool:
    return isinstance(value, str) and not isinstance(value, Unsafe) and bool(re.search(r"\{[{%#]", value))


def unset_environment(variables: Variables) -> tuple[str, ...]:
    """Return the environment variables that `lookup('env', ...)` has looked for in vain so far."""
    return tuple(dict.fromkeys(variables._unset))


def _with_backslashes(value: str) -> str:
    """Escape backslashes within {{ }}, as Ansible does, so that a regex needs no second escaping."""
    return re.sub(r"(?s)\{\{.*?\}\}", lambda found: found[0].replace("\\", "\\\\"), value)


def _check_lookup(plugin: str, line: int) -> None:
    if plugin.removeprefix("ansible.builtin.") != "env":
        raise SyntaxFault(f"lookup('{plugin}') is not supported", "Only lookup('env', 'NAME') is.", line)


def _check_name(kind: str, name: str, line: int) -> None:
    known = getattr(_environment(), f"{kind}s")
    if name not in known:
        hint = suggestion(name, known) or f"docs/inventory.md lists the {kind}s."
        raise SyntaxFault(f"there is no {kind} '{name}'", hint, line)


def _check_node(node: Any) -> None:
    from jinja2 import nodes

    if isinstance(node, nodes.Filter | nodes.Test):
        _check_name(type(node).__name__.lower(), node.name, node.lineno)
        if isinstance(node, nodes.Filter) and node.name in _NAMING:
            kind, place = _NAMING[node.name]
            for named in node.args[place : place + 1]:
                if isinstance(named, nodes.Const):
                    _check_name(kind, str(named.value), node.lineno)
    elif isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
        raise SyntaxFault("a template cannot load another", "Join them into one file.", node.lineno)
    elif isinstance(node, nodes.Call) and getattr(node.node, "name", None) == "lookup":
        for plugin in node.args[:1]:
            if isinstance(plugin, nodes.Const):
                _check_lookup(str(plugin.value), node.lineno)


def _scope(variables: Mapping[str, Any]) -> Variables:
    return variables if isinstance(variables, Variables) else Variables(variables)


def _deferred_error(error: TemplateError) -> Any:
    """Return a value that raises only when used, since Jinja reads every name before it runs."""
    return _environment().undefined(hint=error.message, obj=error, exc=lambda _: error)


def _is_undefined(value: Any) -> bool:
    """Tell a missing value from a broken one, which `default` must not hide."""
    if not hasattr(type(value), "_fail_with_undefined_error"):
        return False
    cause = value._undefined_obj
    if isinstance(cause, TemplateError) and not isinstance(cause, UndefinedError):
        raise cause
    return True


def _forced(value: Any) -> Any:
    """Raise any deferred error, and turn what filters yield lazily into lists."""
    if _is_undefined(value):
        # Jinja's own lenient kind comes only from an `if` with no `else`, which stands for nothing.
        if not isinstance(value, _environment().undefined):
            return ""
        value._fail_with_undefined_error()
    if isinstance(value, dict):
        return {key: _forced(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return [_forced(item) for item in value]
    return value


def _written(template: Any, scope: Mapping[str, Any], source: str) -> Any:
    """Join the output. As in Ansible, a lone value keeps its type, and text keeps its final newlines."""
    values: list[Any] = []

    def note(value: Any) -> Any:
        values.append(_forced(value))
        return values[-1]

    parts = list(template.generate({**scope, _NOTE: note}))
    if values and parts == [str(values[-1])]:
        # A number before a newline is far more often a line for a file.
        is_line = source.endswith("\n") and not isinstance(values[-1], list | dict | bool)
        if not is_line and not isinstance(values[-1], str):
            return values[-1]
    text = "".join(parts)
    return text + "\n" * (_final_newlines(source) - _final_newlines(text)) if text else text


def _final_newlines(text: str) -> int:
    return len(text) - len(text.rstrip("\n"))


@functools.lru_cache(maxsize=1024)
def _compile(source: str, typed: bool) -> tuple[Any, frozenset[str], bool]:
    from jinja2 import nodes

    environment = _environment()
    tree = environment.parse(source)
    names = frozenset(node.name for node in tree.find_all(nodes.Name))
    parts = tree.body[0].nodes if len(tree.body) == 1 and isinstance(tree.body[0], nodes.Output) else []
    lone = typed and len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData)
    lone = lone and not source.endswith("\n")
    if lone:
        tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), parts[0], lineno=1)], lineno=1)
    elif typed:
        for output in list(tree.find_all(nodes.Output)):
            output.nodes = [
                node
                if isinstance(node, nodes.TemplateData)
                else nodes.Call(nodes.Name(_NOTE, "load"), [node], [], None, None, lineno=node.lineno)
                for node in output.nodes
            ]
    tree.set_environment(environment)
    return environment.from_string(tree), names, lone


@functools.cache
def _environment() -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Undefined(StrictUndefined):
        """A missing variable. As in Ansible, `a.b.c | default(1)` holds even when `a` is missing."""

        def __getattr__(self, name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return self

        def __getitem__(self, key: object) -> Any:
            return self

    environment = ImmutableSandboxedEnvironment(
        undefined=Undefined,
        trim_blocks=True,
        finalize=lambda value: "" if value is None else _forced(value),
    )
    for table, ours in ((environment.filters, _filters()), (environment.tests, _tests())):
        table.update(ours | {f"ansible.builtin.{name}": call for name, call in ours.items()})
    for name in _LAZY_FILTERS:
        environment.filters[name] = _returning_lists(environment.filters[name])
    return environment


def _returning_lists(lazy: Callable[..., Any]) -> Callable[..., Any]:
    """Make a lazy filter return a list, so that `| select | length` works as in Ansible."""

    @functools.wraps(lazy)
    def eager(*arguments: Any, **options: Any) -> Any:
        result = lazy(*arguments, **options)
        return list(result) if isinstance(result, Iterator) else result

    return eager


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    return default_value if _is_undefined(value) or (boolean and not value) else value


def _mandatory(value: Any, msg: str | None = None) -> Any:
    if msg and _is_undefined(value):
        raise TemplateError(msg)
    return _forced(value)


def _forcing_arguments(write: Callable[..., str]) -> Callable[..., str]:
    """Make a filter raise a deferred error in its value, and not write it as an empty mapping."""
    return lambda value, **options: write(_forced(value), **options)


def _filters() -> dict[str, Callable[..., Any]]:
    plain = {
        name: _forcing_arguments(function) if name.startswith("to_") else function
        for name, function in filters.filters().items()
    }
    return {**plain, "default": _default, "d": _default, "mandatory": _mandatory}


def _tests() -> dict[str, Callable[..., Any]]:
    return {**filters.tests(), "defined": lambda value: not _is_undefined(value), "undefined": _is_undefined}
