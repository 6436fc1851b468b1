"""The two ways to a model."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ._forward import forward_order
from ._model import Model
from ._native import Error
from ._options import Options
from ._plugins import StrPath

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def load(path: StrPath, **options: Unpack[Options]) -> Model:
    """Compiles a .pt2 or a .pte, or loads a .frl. The model keeps its answers whatever then happens to the file."""
    file = Path(path)
    title = os.fsencode(file.name).decode(errors="replace")
    with file.open("rb") as stream:
        if file.is_file():
            return Model(file, options, title)
        contents = stream.read()  # A pipe cannot be mapped.
    try:
        return Model(contents, options, title)
    except Error as error:
        raise Error(f"{title}: {error}") from None


def compile(exported_program: "ExportedProgram", **options: Unpack[Options]) -> Model:
    """Compiles what `torch.export.export` returned. Later changes to the module's weights do not reach the model."""
    if not hasattr(exported_program, "graph_signature"):
        raise TypeError(
            f"compile takes what torch.export.export(module, inputs) returns, not a {type(exported_program).__name__}; "
            "for a file, use ferrule.load"
        )
    import torch

    archive = io.BytesIO()
    torch.export.save(exported_program, archive)
    return Model(archive.getbuffer(), options, forward_order=forward_order(exported_program))
