"""Picks one of a TFLite file's signatures.

Delegates report on a file's first graph, and some compilers take no other. So another signature is run
from a copy of the file in which its graph comes first.
"""

from __future__ import annotations

import mmap
import shutil
import struct
from dataclasses import replace

from npufleet.errors import ModelError, suggestion
from npufleet.local_paths import cache_folder, replacing
from npufleet.models.graph import ModelFile
from npufleet.models.reader import read_model
from npufleet.models.tflite.fields import ModelField, SignatureField
from npufleet.models.tflite.flatbuffer import FlatTable
from npufleet.results.findings import Finding


def with_signature(file: ModelFile, name: str) -> ModelFile:
    """The file whose main graph is that signature's."""
    names = [signature.name for signature in file.signatures]
    if name not in names:
        known = f"Its signatures are {', '.join(names)}." if names else "It has none, so leave that out."
        raise ModelError(file.path, f"has no signature {name!r}", suggestion(name, names) or known)
    position = names.index(name)
    subgraph = file.signatures[position].subgraph
    if subgraph == 0:
        return file
    path = cache_folder("signatures", f"{file.sha256}-{position}", file.path.name)
    if not path.exists():
        with replacing(path) as part:
            shutil.copyfile(file.path, part)
            with part.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as data:
                _put_first(data, position, subgraph)
    swapped = {0: subgraph, subgraph: 0}
    signatures = (replace(one, subgraph=swapped.get(one.subgraph, one.subgraph)) for one in file.signatures)
    return replace(read_model(path), signatures=tuple(signatures))


def signature_guess(file: ModelFile) -> list[Finding]:
    """The warning for a file with several signatures, of which the user named none."""
    if len(file.signatures) < 2:
        return []
    names = ", ".join(repr(signature.name) for signature in file.signatures)
    first = repr(file.signature.name) if file.signature else "its first graph"
    message = f"The file has the signatures {names}; guessed that {first} is the one to run."
    return [Finding("guessed-signature", "warning", message, "Pick one with --signature.")]


def _put_first(data: mmap.mmap, position: int, subgraph: int) -> None:
    """Swap the graph with the first, and keep only its signature. No other byte moves."""
    model = FlatTable.root(data)
    graphs, signature = model.tables(ModelField.SUBGRAPHS), model.tables(ModelField.SIGNATURE_DEFS)[position]
    graphs_at, signatures_at = (
        model.span(field, 4)[0] for field in (ModelField.SUBGRAPHS, ModelField.SIGNATURE_DEFS)
    )
    for at, table in (
        (graphs_at, graphs[subgraph]),
        (graphs_at + 4 * subgraph, graphs[0]),
        (signatures_at, signature),
    ):
        struct.pack_into("<I", data, at, table.position - at)
    struct.pack_into("<I", data, signatures_at - 4, 1)
    index_at = signature.locate(SignatureField.SUBGRAPH_INDEX)
    assert index_at is not None, "only an index of 0 is left out"
    struct.pack_into("<I", data, index_at, 0)
