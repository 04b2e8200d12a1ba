"""An export as C or C++ source, compiled and linked."""

import os
import shutil
import subprocess

import pytest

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


@pytest.mark.skipif(not shutil.which("g++") and not os.environ.get("CI"), reason="g++ is absent")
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
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"]
    subprocess.run([compiler, *strict, *sources, "-o", tmp_path / "main"], check=True)
    assert subprocess.check_output([tmp_path / "main"]) == plain.path.read_bytes()
