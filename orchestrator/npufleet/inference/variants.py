"""The files that the YAML file beside a model lists for single SoCs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.errors import ModelError, UsageError
from npufleet.models import Model, load_model
from npufleet.models.description.sidecar import read_sidecar
from npufleet.platforms.catalogue import find_soc


def load_variants(model: Model, labels: Path | None, overrides: Mapping[str, Any]) -> dict[str, Model]:
    """By SoC. All are read before any board is touched. The model is the source of each that names none."""
    listed_in = read_sidecar(model.file.path).path if model.variants else None
    variants: dict[str, Model] = {}
    for word, path in model.variants.items():
        try:
            soc = find_soc(word).id
        except UsageError as fault:
            raise ModelError(listed_in or path, f"variants: {fault.message}", fault.hint) from None
        if soc in variants:
            raise ModelError(listed_in or path, f"variants: {soc} is listed twice", "Keep one of the two.")
        source = read_sidecar(path).source or (model.source.path if model.source else None)
        variant = load_model(path, source=source, labels=labels, overrides=overrides)
        variants[soc] = replace(variant, variants={})
    return variants
