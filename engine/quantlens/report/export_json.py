"""An export as JSON."""

from typing import Any

from quantlens.explain import export_warnings
from quantlens.workspace import Exported


def export_json(exported: Exported) -> dict[str, Any]:
    return {
        "path": str(exported.path),
        "bytes": exported.bytes,
        "file_bytes": exported.file_bytes,
        "header": exported.header and str(exported.header),
        "check": exported.check.to_json(),
        "search": exported.snapshot.choice.to_json(exported.snapshot.recipe),
        "warnings": list(export_warnings(exported)),
        "device": exported.device.to_json() if exported.device else None,
    }
