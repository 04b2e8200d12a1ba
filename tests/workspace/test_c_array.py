"""An export as C or C++ source, compiled and linked."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from quantlens import JobError, Session
from quantlens.workspace import Workspace
from support.models import Net
from support.quantizing import recipe_of

_HOSTILE = 'x"); */ \\\n#error é ??/'
_MAIN = """
#include <stdint.h>
#include <stdio.h>
{declarations}
int main(void) {{
    fwrite(g_2_my_model, 1, g_2_my_model_len, stdout);
    return (uintptr_t)g_2_my_model % 16 != 0;
}}
"""
_EXTERN = "extern const unsigned char g_2_my_model[]; extern const unsigned int g_2_my_model_len;"
_STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"]
_COMPILERS = {".c": "gcc", ".cc": "g++"}

needs_compiler = pytest.mark.skipif(
    not shutil.which("g++") and not os.environ.get("CI"), reason="g++ is absent"
)


@pytest.fixture
def session(tmp_path):
    net = Net()
    session = Session(net.save(tmp_path / "source.tflite", net.dense(net.input((1, 8)), 4)))
    session.set(mode="dynamic")
    return session


@needs_compiler
@pytest.mark.parametrize(("ending", "compiler"), [(".c", "gcc"), (".cc", "g++"), (".h", "g++")])
def test_the_array_holds_the_model_and_its_names_stay_text(tmp_path, ending, compiler):
    net = Net()
    features = net.dense(net.input((1, 8), _HOSTILE), 4)
    output = net.add("CUSTOM", [features], custom_name=_HOSTILE)
    workspace = Workspace(net.save(tmp_path / "source.tflite", output))
    snapshot = workspace.snapshot(
        recipe_of(target="tflm", input_type="int8", default_range=[-4, 4])
    )
    plain = workspace.export(snapshot, tmp_path / "plain.tflite", check=False)
    array = workspace.export(snapshot, tmp_path / f"2 my-model;{ending}", check=False)
    assert array.bytes == plain.bytes and "// resolver.AddCustom(" in array.path.read_text()

    is_header, main = ending == ".h", tmp_path / ("main.c" if compiler == "gcc" else "main.cc")
    declarations = f'#include "{array.path.name}"' if is_header else _EXTERN
    main.write_text(_MAIN.format(declarations=declarations))
    sources = [main] if is_header else [main, array.path]
    subprocess.run([compiler, *_STRICT, *sources, "-o", tmp_path / "main"], check=True)
    assert subprocess.check_output([tmp_path / "main"]) == plain.path.read_bytes()


@needs_compiler
@pytest.mark.parametrize("array", _COMPILERS)
@pytest.mark.parametrize("caller", _COMPILERS)
def test_the_pair_links_from_either_language(session, tmp_path, array, caller):
    plain = session.export(tmp_path / "plain.tflite", check=False)
    export = session.export(tmp_path / f"2 my-model{array}", check=False)
    assert (plain.header, export.header) == (None, tmp_path / "2 my-model.h")

    main = tmp_path / f"main{caller}"
    main.write_text(_MAIN.format(declarations='#include "2 my-model.h"\n' * 2))
    for source in main, export.path:
        subprocess.run(
            [_COMPILERS[source.suffix], *_STRICT, "-c", source], cwd=tmp_path, check=True
        )
    subprocess.run(["gcc", *tmp_path.glob("*.o"), "-o", tmp_path / "main"], check=True)
    assert subprocess.check_output([tmp_path / "main"]) == plain.path.read_bytes()


@pytest.mark.parametrize("kind", ["unrelated", "edited", "array", "folder"])
def test_another_file_of_the_headers_name_is_left(session, tmp_path, kind):
    header = tmp_path / "kws.h"
    if kind == "unrelated":
        header.write_bytes(b"// caf\xe9\nvoid listen(void);\n")
    elif kind == "edited":
        session.export(tmp_path / "kws.cc", check=False)
        header.write_text(header.read_text() + "#define ARENA 4096\n")
    elif kind == "array":
        session.export(header, check=False)
    else:
        (header := header / "inside").parent.mkdir()
        header.touch()
    before = header.read_bytes()

    export = session.export(tmp_path / "kws.cc", check=False)
    assert header.read_bytes() == before and "g_kws[] = {" in export.path.read_text()
    assert export.header is None and any("kws.h is not a header" in w for w in export.warnings)


def test_its_own_header_follows_the_language_and_is_otherwise_untouched(session, tmp_path):
    header = session.export(tmp_path / "kws.cc", check=False).header
    header.write_bytes(from_windows := header.read_bytes().replace(b"\n", b"\r\n"))
    assert session.export(tmp_path / "kws.cc", check=False).header.read_bytes() == from_windows
    assert 'extern "C"' in session.export(tmp_path / "kws.c", check=False).header.read_text()


@pytest.mark.parametrize("failing", ["kws.cc", "kws.h"])
@pytest.mark.parametrize("has_earlier", [False, True])
def test_both_files_are_written_or_neither(session, tmp_path, monkeypatch, failing, has_earlier):
    if has_earlier:
        session.export(tmp_path / "kws.c", check=False)
    before, replace = {path: path.read_bytes() for path in tmp_path.iterdir()}, Path.replace

    def refusing(draft, target):
        if target.name == failing:
            raise PermissionError(13, "Permission denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(JobError, match=failing):
        session.export(tmp_path / "kws.cc", check=False)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
