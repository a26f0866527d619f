"""Ansible's filters and tests, as plain functions. Those about undefined values are in `templates`."""

from __future__ import annotations

import base64
import functools
import json
import operator
import os
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

import yaml

from npufleet.text.yamlfile import as_written, parse_yaml

_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "=": "eq", "!=": "ne", "<>": "ne"}
_TRUE = ("true", "yes", "on", "y", "t", "1")
_FALSE = ("false", "no", "off", "n", "f", "0")


def as_boolean(value: object) -> bool | None:
    """Read any of Ansible's spellings of true and false; anything else gives None."""
    word = as_written(value).strip().lower()
    return True if word in _TRUE else False if word in _FALSE else None


def filters() -> dict[str, Callable[..., Any]]:
    return {
        # Unlike a keyword, the filter takes no single letter for true.
        "bool": lambda value: as_boolean(value) is True and as_written(value).lower() not in ("y", "t"),
        "ternary": _ternary,
        "extract": _extract,
        "quote": lambda value: shlex.quote("" if value is None else str(value)),
        "split": lambda value, *args: value.split(*args),
        "basename": lambda path: posixpath.basename(str(path)),
        "dirname": lambda path: posixpath.dirname(str(path)),
        "splitext": lambda path: posixpath.splitext(str(path)),
        "path_join": lambda parts: posixpath.join(*map(str, parts)),
        "expanduser": lambda path: os.path.expanduser(str(path)),
        "b64encode": lambda value: base64.b64encode(str(value).encode()).decode(),
        "b64decode": lambda value: base64.b64decode(str(value)).decode(),
        "to_json": _to_json,
        "to_nice_json": functools.partial(_to_json, indent=4, sort_keys=True),
        "from_json": lambda text: json.loads(str(text)),
        "to_yaml": functools.partial(_to_yaml, default_flow_style=None),
        "to_nice_yaml": functools.partial(_to_yaml, indent=4),
        "from_yaml": lambda text: parse_yaml(str(text), "from_yaml"),
        "regex_search": _regex_search,
        "regex_replace": _regex_replace,
        "regex_findall": lambda value, pattern, **flags: _regex(pattern, **flags).findall(str(value)),
        "regex_escape": lambda value: re.escape(str(value)),
        "combine": _combine,
        "dict2items": lambda mapping, key_name="key", value_name="value": [
            {key_name: key, value_name: value} for key, value in mapping.items()
        ],
        "items2dict": lambda items, key_name="key", value_name="value": {
            item[key_name]: item[value_name] for item in items
        },
        "flatten": _flatten,
        "zip": zip,
        "union": lambda left, right: _distinct([*left, *right]),
        "intersect": lambda left, right: [item for item in _distinct(left) if item in right],
        "difference": lambda left, right: [item for item in _distinct(left) if item not in right],
    }


def _version(value: Any, version: Any, operator: str = "eq") -> bool:
    name = _COMPARISONS.get(operator, operator)
    if name not in _COMPARISONS.values():
        raise ValueError(f"'{operator}' does not compare versions; use <, <=, >, >=, == or !=")

    def parts(text: Any) -> list[tuple[int, str]]:
        words = re.findall(r"[0-9]+|[A-Za-z]+", as_written(text))
        return [(int(word), "") if word.isdigit() else (-1, word) for word in words]

    return bool(getattr(parts(value), f"__{name}__")(parts(version)))


def tests() -> dict[str, Callable[..., Any]]:
    def searches(value: Any, pattern: str, **flags: bool) -> bool:
        return bool(_regex(pattern, **flags).search(str(value)))

    return {
        "match": lambda value, pattern, **flags: bool(_regex(pattern, **flags).match(str(value))),
        "search": searches,
        "regex": searches,
        "version": _version,
        "contains": operator.contains,
        "subset": lambda left, right: all(item in right for item in left),
        "superset": lambda left, right: all(item in left for item in right),
        "truthy": _truthy,
        "falsy": lambda value, convert_bool=False: not _truthy(value, convert_bool),
        "any": any,
        "all": all,
        **dict.fromkeys(("failed", "failure"), lambda result: bool(result.get("failed"))),
        **dict.fromkeys(("succeeded", "success", "successful"), lambda result: not result.get("failed")),
        "reachable": lambda result: not result.get("unreachable"),
        "unreachable": lambda result: bool(result.get("unreachable")),
        "changed": lambda result: bool(result.get("changed")),
        "skipped": lambda result: bool(result.get("skipped")),
    }


def _regex(pattern: str, ignorecase: bool = False, multiline: bool = False) -> re.Pattern[str]:
    return re.compile(pattern, (re.IGNORECASE if ignorecase else 0) | (re.MULTILINE if multiline else 0))


def _regex_search(value: Any, pattern: str, *groups: str, **flags: bool) -> Any:
    found = _regex(pattern, **flags).search(str(value))
    if found is None:
        return None
    return [found.expand(group) for group in groups] if groups else found[0]


def _regex_replace(value: Any, pattern: str, replacement: str = "", count: int = 0, **flags: bool) -> str:
    return _regex(pattern, **flags).sub(replacement, str(value), count)


def _combine(*mappings: Any, recursive: bool = False) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for mapping in _flatten(mappings, 1):
        for key, value in mapping.items():
            nested = recursive and isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = _combine(merged[key], value, recursive=True) if nested else value
    return merged


def _flatten(items: Iterable[Any], levels: int = -1) -> list[Any]:
    flat = []
    for item in items:
        if isinstance(item, list | tuple) and levels:
            flat += _flatten(item, levels - 1)
        elif item is not None:
            flat.append(item)
    return flat


def _distinct(items: Iterable[Any]) -> list[Any]:
    values = list(items)
    return [item for index, item in enumerate(values) if values.index(item) == index]


def _ternary(value: Any, true_val: Any, false_val: Any, none_val: Any = None) -> Any:
    if value is None and none_val is not None:
        return none_val
    return true_val if value else false_val


def _truthy(value: Any, convert_bool: bool = False) -> bool:
    word = as_boolean(value) if convert_bool else None
    return bool(value) if word is None else word


def _extract(key: Any, container: Any, morekeys: Any = ()) -> Any:
    keys = morekeys if isinstance(morekeys, list | tuple) else [morekeys]
    return functools.reduce(operator.getitem, keys, container[key])


def _to_json(value: Any, **options: Any) -> str:
    return json.dumps(value, default=dict, **options)


def _to_yaml(value: Any, **options: Any) -> str:
    return str(yaml.safe_dump(json.loads(_to_json(value)), allow_unicode=True, **options))
