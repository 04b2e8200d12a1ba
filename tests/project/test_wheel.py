"""The wheel holds the whole product, and nothing else."""

import os
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

SCRIPT = """
import quantlens
from quantlens_resources import EXAMPLE_DATA, EXAMPLE_MODEL

with quantlens.Session(EXAMPLE_MODEL, data=EXAMPLE_DATA) as session:
    session.export("int8.tflite")
print(quantlens.__file__, EXAMPLE_MODEL, sep="\\n")
"""


@pytest.fixture(scope="module")
def unpacked(pytestconfig, tmp_path_factory):
    builder = WheelBuilder(str(pytestconfig.rootpath))
    (wheel,) = builder.build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    folder = tmp_path_factory.mktemp("installed")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def test_it_holds_the_three_packages_and_the_example(unpacked):
    packages = {path.name for path in unpacked.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"quantlens", "quantlens_gui", "quantlens_resources"}
    example = unpacked / "quantlens_resources" / "example"
    assert {path.name for path in example.iterdir()} == {"signals.npz", "signals.tflite"}
    detector = example.with_name("detector")
    assert {path.name for path in detector.iterdir()} == {"parts.tflite", "images", "labels"}


def test_a_plain_script_quantizes_the_example_with_it(unpacked, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": str(unpacked)}
    command = [sys.executable, "script.py"]
    lines = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()
    assert [line.startswith(str(unpacked)) for line in lines] == [True, True]
    assert (tmp_path / "int8.tflite").read_bytes()[4:8] == b"TFL3"
