"""What `inspect` and `quantize` do with a whole bundle."""

from pathlib import Path
from typing import TYPE_CHECKING

from quantlens._util import text
from quantlens.cli.job import Job
from quantlens.cli.output import progress_bar, say, say_json, say_table, warn
from quantlens.cli.verdict import say_verdict

if TYPE_CHECKING:
    from quantlens.formats.bundles import Bundle


def say_members(bundle: "Bundle") -> None:
    size, models = text.byte_size(bundle.source.size), text.count(len(bundle.models), "model")
    say(f"{bundle.source.path.name}: a .{bundle.format} bundle, {size}, {models}")
    rows = [(each.kind, text.byte_size(each.source.size), each.name) for each in bundle.members]
    say_table([("kind", "size", "name"), *rows], indent="  ")


def quantize_all(bundle: "Bundle", job: Job, output: Path, check: bool, as_json: bool) -> None:
    from quantlens.explain import export_warnings
    from quantlens.report.export_json import export_json
    from quantlens.search.whole_bundle import export_bundle

    with progress_bar() as progress:
        done = export_bundle(bundle, job.open, output, check, progress)
    warn(done.warnings)
    for name, exported in done.exports.items():
        warn(f"{name}: {each}" for each in export_warnings(exported))
    if as_json:
        models = [
            {"name": name, **export_json(each), "summary": each.snapshot.summary.to_json()}
            for name, each in done.exports.items()
        ]
        written = {"path": str(output), "file_bytes": done.file_bytes}
        say_json({"format": 1, **written, "models": models, "warnings": list(done.warnings)})
        return
    for name, exported in done.exports.items():
        sizes = exported.snapshot.summary.source_bytes, exported.bytes
        say(f"{name}: {' -> '.join(map(text.byte_size, sizes))}")
        say_verdict(exported.check.verdict)
        for sentence in *exported.snapshot.choice.sentences, exported.check.detail:
            say(sentence)
        say()
    change = " -> ".join(map(text.byte_size, (bundle.source.size, done.file_bytes)))
    share = f"{len(done.exports)} of {text.count(len(bundle.models), 'model')}"
    say(f"Wrote {output}, with {share} quantized: {change}")
