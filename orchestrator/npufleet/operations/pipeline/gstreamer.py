"""Pipelines as gst-launch-1.0 takes them: built for a plan, or read from a user's line."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from npufleet.errors import BoardError, UsageError
from npufleet.models import Model
from npufleet.platforms.catalogue import backends, read_table
from npufleet.platforms.plan import Plan
from npufleet.results.encoding import from_data

LAUNCHER = "gst-launch-1.0"
FILTER = "tensor_filter"
CPU_SCALER = "videoscale"
NNSHARK = (
    "NNShark has no executable: it is a set of tracers in libgstsharktracers.so, which this board's "
    "GStreamer does not list."
)

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.ASCII | re.DOTALL)
_FACTORY = re.compile(r"[A-Za-z][\w-]*")
_SHELL_OPERATOR = re.compile(r"\|\|?|&&?|;|\d?>.*")
# An element as gst-inspect-1.0 lists it, "plugin:  name: Title", or a tracer, "plugin:  name (Type)".
_LISTED = re.compile(r"^[\w-]+:  ([\w-]+)(?:: | \()", re.MULTILINE)

Words = list[str]


@dataclass(frozen=True)
class _Filter:
    framework: str
    custom: str | None = None
    shaped: bool = False
    # It has no way to run a model on the CPU.
    npu_only: bool = False
    # The delegate's file name, where the filter must be given no more than that.
    bare_library: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    no_env_on_bsp: str | None = None


@dataclass(frozen=True)
class _Tracers:
    names: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Table:
    scalers: dict[str, str]
    filters: dict[str, _Filter]
    tracers: dict[str, _Tracers]
    plugins: dict[str, tuple[str, ...]]


@functools.cache
def _table() -> _Table:
    return from_data(_Table, read_table("pipelines"))


@dataclass(frozen=True)
class Pipeline:
    """`words` are gst-launch-1.0's arguments."""

    words: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)

    @property
    def argv(self) -> Words:
        # Without this flag a crash waits for a debugger for ever.
        return [LAUNCHER, "--no-fault", *self.words]

    @property
    def line(self) -> str:
        """For a shell."""
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*assignments, *(word if word == "!" else shlex.quote(word) for word in self.argv)])

    @property
    def npu_only(self) -> bool:
        return any(
            known.npu_only and f"framework={known.framework}" in self.words
            for known in _table().filters.values()
        )

    @property
    def lacks_delegate(self) -> bool:
        """Whether it runs TFLite, and surely on nothing but the CPU."""
        text = " ".join(self.words)
        return bool(re.search(r"framework=tensorflow\d?-lite", text)) and not re.search(
            "Delegate:(?!XNNPACK)", text, re.IGNORECASE
        )

    @property
    def misnamed_delegate(self) -> str | None:
        """The file name of a delegate that it gives with a folder, although the filter needs it bare."""
        names = filter(None, (known.bare_library for known in _table().filters.values()))
        text = " ".join(self.words)
        return next(
            (name for name in names if re.search(rf"ExtDelegateLib:[^,]*/{re.escape(name)}", text)), None
        )

    def with_env(self, env: Mapping[str, str]) -> Pipeline:
        return replace(self, env={**self.env, **env})

    def traceable(self) -> Pipeline:
        """A tracer says nothing of a source that feeds a sink directly, so an idle element goes between."""
        if self._tokens().count("!") != 1:
            return self
        parts = (part for word in self.words for part in _split_links(word))
        links = (["!", "identity", "!"] if part == "!" else [part] for part in parts)
        return replace(self, words=tuple(word for link in links for word in link))

    def factories(self) -> list[str]:
        """The kinds of element that it surely uses: those at its start, and after a link."""
        tokens = self._tokens()
        firsts = [token for before, token in zip(["!", *tokens], tokens, strict=False) if before == "!"]
        return list(dict.fromkeys(filter(_FACTORY.fullmatch, firsts)))

    def names_of(self, *factories: str) -> str:
        """A pattern for the names of the elements of those kinds, be they given or GStreamer's own."""
        names = [factory.replace("_", "_?") + r"-?\d+" for factory in factories]
        factory = None
        for token in self._tokens():
            if _FACTORY.fullmatch(token):
                factory = token
            elif token.startswith("name=") and factory in factories:
                names.append(re.escape(token[5:].strip('"')))
        return "|".join(names)

    def _tokens(self) -> Words:
        return [token for word in self.words if word[:1] != "-" for token in _split_links(word)]


def _split_links(word: str) -> Words:
    """A link needs no spaces around it. Within a property's value, "!" is taken for text."""
    return [word] if "=" in word else list(filter(None, re.split("(!)", word)))


def parse_launch(text: str) -> Pipeline:
    """Read a pipeline as it is typed for a shell, with or without `NAME=value gst-launch-1.0` before it."""
    example = "Give it as for gst-launch-1.0, such as --launch 'videotestsrc ! videoconvert ! fakesink'."
    try:
        words = shlex.split(re.sub(r"\\[ \t]*\r?\n", " ", text.lstrip("\ufeff").replace("\xa0", " ")))
    except ValueError as fault:
        raise UsageError(f"the pipeline cannot be read: {str(fault).lower()}", example) from None
    env = {}
    start = next((index for index, word in enumerate(words) if word.rpartition("/")[2] == LAUNCHER), None)
    if start is not None:
        stray = [word for word in words[:start] if not _ASSIGNMENT.fullmatch(word) and word not in ("$", "#")]
        if stray:
            raise UsageError(
                f"'{stray[0]}' stands before {LAUNCHER}", "Only NAME=value may. For sudo, use --become."
            )
        env = {
            name: value for name, equals, value in (word.partition("=") for word in words[:start]) if equals
        }
        words = words[start + 1 :]
    if all(word[:1] in "-" for word in words) or "\0" in text:
        raise UsageError("the pipeline has no elements", example)
    for operator in filter(_SHELL_OPERATOR.fullmatch, words):
        raise UsageError(
            f"the pipeline holds the shell's '{operator}'", "No shell runs it: give the pipeline alone."
        )
    return Pipeline(tuple(words), env)


def listed_features(listing: str) -> set[str]:
    """The elements and tracers in the output of gst-inspect-1.0."""
    return set(_LISTED.findall(listing))


def require_elements(pipeline: Pipeline, features: Collection[str]) -> None:
    missing: dict[str | None, Words] = {}
    for name in pipeline.factories():
        if name not in features:
            missing.setdefault(_plugin_of(name), []).append(name)
    if missing:
        parts = [
            ", ".join(names) + (f" (from {plugin})" if plugin else "") for plugin, names in missing.items()
        ]
        hint = "Add that to the image. If it is in a container, set deploy_launcher."
        if any("shark" in name for names in missing.values() for name in names):
            hint = "NNShark is neither an element nor an executable, but a set of tracers. Leave it out."
        elif None in missing:
            hint = (
                "Check the spelling against `gst-inspect-1.0` on the board, or add the plugin to the image."
            )
        raise BoardError(f"the board's GStreamer lacks {'; '.join(parts)}", hint)


def choose_tracers(features: Collection[str]) -> tuple[str, dict[str, str]] | None:
    """The best set of tracers that a board has, and the environment that turns it on."""
    for label, tracers in _table().tracers.items():
        present = [name for name in tracers.names if name.partition("(")[0] in features]
        if tracers.names[0] in present:
            env = {"GST_TRACERS": ";".join(present), "GST_DEBUG": "GST_TRACER:7", "GST_DEBUG_NO_COLOR": "1"}
            return label, {**env, **tracers.env}
    return None


def hardware_scaler(soc: str | None) -> str | None:
    return _table().scalers.get(soc or "")


def source_stages(video: str | None, camera: str | None) -> list[Words]:
    """`video` and `camera` are paths on the board. With neither, frames come as fast as they are taken."""
    if camera:
        # A camera does not wait, so a frame that the model has no time for is dropped.
        return [["v4l2src", _property("device", camera)], ["queue", "leaky=downstream", "max-size-buffers=1"]]
    if video:
        return [["filesrc", _property("location", video)], ["decodebin"]]
    return [["videotestsrc"], ["video/x-raw,format=YUY2,width=640,height=480"]]


def build(
    source: Sequence[Words],
    scaler: str,
    plan: Plan,
    model: Model,
    path: str,
    frames: int | None = None,
    bsp: str | None = None,
) -> Pipeline:
    """The pipeline that feeds the model at `path` on the board. It ends after `frames`, if given."""
    image, kind = model.layout["image"], model.file.format
    if not image or len(model.layout["inputs"]) != 1 or model.layout["inputs"][0]["shape"][0] != 1:
        raise BoardError(
            "the model does not take one image at a time", "Give your own pipeline with --launch."
        )
    filters = _table().filters
    spec = filters.get(f"{kind}/{plan.backend}") or filters.get(f"{kind}/*")
    if spec is None:
        raise BoardError(
            f"no NNStreamer setting is known that selects {plan.backend}",
            "Export the model as TFLite, or give your own pipeline with --launch.",
        )
    if kind == "onnx" and any(None in tensor.shape[1:] for tensor in model.file.inputs):
        raise BoardError(
            "NNStreamer cannot run an ONNX model of dynamic size", "Export it with a fixed shape."
        )
    if plan.padded_outputs:
        raise BoardError(
            f"{spec.framework} cannot be told that the model's outputs are padded",
            "Compile it without --suppress-output, or use `deploy bench`.",
        )
    colours = "GRAY8" if image["channels"] == 1 else "BGR" if image["bgr"] else "RGB"
    stages = [
        *source,
        # The hardware scalers give no RGB, so the colours are converted afterwards, on the small frame.
        [scaler, "name=scale"],
        [f"video/x-raw,width={image['width']},height={image['height']}"],
        ["videoconvert", "name=convert"],
        [f"video/x-raw,format={colours}"],
        ["tensor_converter", "name=tensor"],
        *_transforms(image, model.layout["inputs"][0]),
        *([["identity", f"eos-after={frames}"]] if frames else []),
        [FILTER, "name=model", *_filter_properties(spec, plan, model, path)],
        ["fakesink", "sync=false"],
    ]
    words = [word for stage in stages for word in ["!", *stage]][1:]
    env = {} if spec.no_env_on_bsp and fnmatchcase(bsp or "", spec.no_env_on_bsp) else spec.env
    return Pipeline(tuple(words), {**plan.env, **env})


def _plugin_of(element: str) -> str | None:
    plugins = _table().plugins.items()
    return next((name for name, globs in plugins if any(fnmatchcase(element, glob) for glob in globs)), None)


def _property(name: str, value: str) -> str:
    """Quoted for GStreamer's own parser, which gives meaning to more than a shell does."""
    plain = re.fullmatch(r"[\w./:,#;+-]+", value)
    return f"{name}={value}" if plain else name + '="' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _filter_properties(spec: _Filter, plan: Plan, model: Model, path: str) -> Words:
    words = [f"framework={spec.framework}", _property("model", path)]
    # The loader finds a bare name only in the system's folders, so a copy elsewhere keeps its path.
    bare = spec.bare_library and plan.library in backends()[plan.backend].libraries
    custom = (spec.custom or "").format(
        library=spec.bare_library if bare else plan.library, threads=plan.threads
    )
    if "ExtDelegateLib" in custom and plan.options:
        for text in filter(re.compile("[:,;#]").search, [*plan.options, *plan.options.values()]):
            raise BoardError(
                f"NNStreamer cannot pass the delegate option '{text}'", "Its syntax reserves : , ; and #."
            )
        custom += ",ExtDelegateKeyVal:" + ";".join(f"{key}#{value}" for key, value in plan.options.items())
    if custom:
        words.append(_property("custom", custom))
    for side in ("input", "output") if spec.shaped else ():
        tensors = model.layout["inputs"] if side == "input" else model.layout["outputs"]
        if not tensors or any(None in tensor["shape"] for tensor in tensors):
            raise BoardError(
                f"{spec.framework} needs the model's {side} shapes", "Name its original with --source."
            )
        words.append(f"{side}type={','.join(tensor['dtype'] for tensor in tensors)}")
        words.append(
            f"{side}={','.join(':'.join(map(str, tensor['shape'][::-1] or [1])) for tensor in tensors)}"
        )
    return words


def _transforms(image: Mapping[str, Any], tensor: Mapping[str, Any]) -> list[Words]:
    """From pixels of 0 to 255, channels last, to what the model's input holds."""
    steps = _arithmetic(image, tensor)
    if image["channels_first"]:
        steps.append(("transpose", "1:2:0:3"))
    return [
        ["tensor_transform", f"name={mode}", f"mode={mode}", f"option={option}"] for mode, option in steps
    ]


def _arithmetic(image: Mapping[str, Any], tensor: Mapping[str, Any]) -> list[tuple[str, str]]:
    dtype = tensor["dtype"]
    whole = "int" in dtype
    scale, zero = (tensor["scale"], tensor["zero_point"]) if whole and tensor["scale"] else (1, 0)
    means, stds = ((list(image[key]) * 3)[: image["channels"]] for key in ("mean", "std"))
    # Each channel's stored value is pixel * gain + offset.
    lines = [(1 / (std * scale), zero - mean / (std * scale)) for mean, std in zip(means, stds, strict=True)]
    if whole:
        for offset, steps in ((0, []), (-128, [("arithmetic", "typecast:int16,add:-128")])):
            # Within a step of the exact value at both ends, which spares the CPU a pass in floats.
            near = all(
                max(abs(add - offset), abs(255 * mul + add - 255 - offset)) <= 1.01 for mul, add in lines
            )
            if near and dtype == ("int8" if offset else "uint8"):
                return [*steps, ("typecast", dtype)] if offset else []
    if len(set(lines)) == 1:
        terms = f"mul:{lines[0][0]:.9f},add:{lines[0][1]:.9f}"
    else:
        each = (f"mul:{mul:.9f}@{index},add:{add:.9f}@{index}" for index, (mul, add) in enumerate(lines))
        terms = "per-channel:true@0," + ",".join(each)
    steps = [("arithmetic", f"typecast:float32,{terms}")]
    if dtype in ("int8", "uint8"):
        # A cast wraps around.
        steps.append(("clamp", "-128:127" if dtype == "int8" else "0:255"))
    return steps if dtype == "float32" else [*steps, ("typecast", dtype)]
