"""Full disks, wrong targets, kills and endless loops: the earlier file stays, and nothing else."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from quantlens import InputError, JobError, Session
from quantlens._util.errors import TimedOut
from quantlens._util.files import Writer
from quantlens._util.progress import Progress
from quantlens._util.temporary import sweep, temporary_folder
from quantlens.cli import commands
from quantlens.formats import read_model
from quantlens.runtime import Scratch, child
from support.bad_days import endless_loop, full_disk, leftovers, posix_only, start_quantlens
from support.models import classifier

# Prints the child's process id once it has answered, so that a draft and a scratch folder exist.
ANNOUNCE_THE_CHILD = """
import signal
from quantlens.runtime.process import Process
for number in signal.SIGINT, signal.SIGHUP:  # The tests themselves may run under nohup.
    signal.signal(number, signal.SIG_DFL)
def read(self, seconds, read=Process.read):
    if reply := read(self, seconds):
        print(self._popen.pid, flush=True)
    return reply
Process.read = read
"""


@pytest.fixture
def earlier(tmp_path, monkeypatch, own_child_processes):
    """An earlier export, which has to stay whole."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "out.tflite").write_bytes(b"earlier")
    yield tmp_path / "out.tflite"
    assert (tmp_path / "out.tflite").read_bytes() == b"earlier"
    assert not leftovers(tmp_path)


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP", "SIGKILL"])
def test_a_signal_in_mid_export(name, tmp_path, earlier):
    model, _ = endless_loop(tmp_path / "loop.tflite")
    arguments = "quantize", model, "-o", earlier, "--set", "mode=float16"
    with start_quantlens(tmp_path, *arguments, before=ANNOUNCE_THE_CHILD) as command:
        runtime = int(command.stdout.readline())
        assert leftovers(tmp_path)
        command.send_signal(signal.Signals[name])
        _, complaint = command.communicate()
    if name == "SIGKILL":  # The orphan tidies up, though its model never returns.
        patience = time.monotonic() + 60
        while leftovers(tmp_path) and time.monotonic() < patience:
            time.sleep(0.05)
    else:
        assert (command.returncode, complaint) == (1, "error: Stopped. No file is half written.\n")
        with pytest.raises(ProcessLookupError):
            os.kill(runtime, 0)


def test_a_signal_that_is_swallowed_comes_again(tmp_path):
    swallow = (
        "import contextlib, signal, time; from quantlens.cli import commands\n"
        "@commands.command()\n"
        "def deaf():\n"
        "    with contextlib.suppress(BaseException): signal.raise_signal(signal.SIGTERM)\n"
        "    for _ in range(600): time.sleep(0.1)"
    )
    assert "Stopped" in start_quantlens(tmp_path, "deaf", before=swallow).communicate()[1]


def test_the_next_write_removes_a_dead_draft_and_spares_a_living_one(tmp_path):
    die = (
        "import os, pathlib, sys; from quantlens._util.files import Writer\n"
        "with Writer(()).replacing(pathlib.Path(sys.argv[1])) as draft: draft.touch(); os._exit(0)"
    )
    with temporary_folder(tmp_path) as living:
        subprocess.run([sys.executable, "-c", die, tmp_path / "a"], check=True)
        assert len(leftovers(tmp_path)) == 2
        Writer(()).write_text(tmp_path / "b", "")
        assert leftovers(tmp_path) == [living.parent]


def test_a_sweep_spares_what_only_has_the_name(tmp_path):
    (tmp_path / ".quantlens-notes").mkdir()
    (tmp_path / ".quantlens-file").touch()
    sweep(tmp_path)
    assert len(leftovers(tmp_path)) == 2


def test_an_endless_loop_times_out_once(tmp_path, earlier, monkeypatch):
    model, samples = endless_loop(tmp_path / "loop.tflite")
    timeouts = []
    monkeypatch.setattr(child, "TimedOut", lambda text: timeouts.append(text) or TimedOut(text))
    with pytest.raises(JobError, match=r"over 0\.2 s.*WHILE"):
        Session(model, data=samples, timeout=0.2).export(earlier)
    arguments = ["quantize", model, "-o", earlier, "--set", "mode=float16", "--timeout", 0.2]
    result = CliRunner().invoke(commands, list(map(str, arguments)))
    assert result.exit_code == 1 and "--timeout SECONDS" in result.stderr
    assert len(timeouts) == 2  # Neither tried the other kernels.


@posix_only
def test_a_full_disk_keeps_the_earlier_file_and_the_tuning(tmp_path, earlier):
    session = Session(classifier(tmp_path / "model.tflite")[0])
    session.set(mode="float16")
    for save in session.export, session.save_recipe:
        with full_disk(), pytest.raises(JobError, match="earlier file is unchanged"):
            save(earlier)
    assert session.export(tmp_path / "later.tflite", check=False).path.exists()


@posix_only
def test_no_room_for_a_working_copy(tmp_path, earlier):
    graph = read_model(classifier(tmp_path / "model.tflite")[0])
    object.__setattr__(graph, "source", None)  # As any graph that a pass has rewritten.
    with pytest.raises(JobError, match="TMPDIR"), Scratch(Progress()) as scratch, full_disk():
        scratch.runnable(graph)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_and_closed_standard_streams(tmp_path):
    with Path("/dev/full").open("w") as full:
        command = start_quantlens(tmp_path, "inspect", "--example", stdout=full)
        assert command.communicate()[1].startswith("error: Cannot write to standard output")
        assert command.returncode == 1
        command = start_quantlens(tmp_path, "inspect", "absent", stderr=full)
        assert command.communicate()[0] == "" and command.returncode == 2
    arguments = "quantize", classifier(tmp_path / "m")[0], "-o", tmp_path / "q", "--no-check"
    closed = "import sys; sys.stderr = None"
    command = start_quantlens(tmp_path, *arguments, "--set", "mode=float16", before=closed)
    assert command.communicate()[0].startswith("Wrote") and command.returncode == 0


@posix_only
def test_a_source_is_refused_as_a_target_under_any_name(tmp_path):
    model, samples = classifier(tmp_path / "model.tflite")
    np.savez(tmp_path / "data.npz", **samples)
    (tmp_path / "recipe.toml").write_text('format = 1\nmode = "float"')
    (tmp_path / "soft").symlink_to(model)
    (tmp_path / "here").symlink_to(tmp_path)
    os.link(model, tmp_path / "hard")
    session = Session(model, data=tmp_path / "data.npz", recipe=tmp_path / "recipe.toml")
    for name in "soft", "hard", "here/here/model.tflite", "data.npz", "recipe.toml":
        with pytest.raises(InputError, match="would overwrite"):
            session.export(tmp_path / name)


@posix_only
def test_a_target_that_is_no_ordinary_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "circle").symlink_to("circle")
    (tmp_path / "astray").symlink_to("absent/file")
    causes = {"pipe": "a pipe", "circle": "links", "astray": "no folder", "x" * 300: "too long"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Writer(()).write_text(tmp_path / name, "")


@posix_only
def test_a_read_only_place_is_refused_before_any_work(tmp_path, earlier, monkeypatch):
    if os.geteuid() == 0:  # Root may write anywhere, so it is given the answer that others get.
        monkeypatch.setattr(os, "access", lambda path, _: Path(path).stat().st_mode & 0o200)
    (tmp_path / "shelf").mkdir(0o555)
    earlier.chmod(0o444)
    for target in earlier, tmp_path / "shelf" / "new":
        with pytest.raises(InputError, match="read-only"), Writer(()).replacing(target):
            pytest.fail("The work began.")


def test_a_model_that_changes_under_the_runtime_voids_the_result(tmp_path):
    model, _ = classifier(tmp_path / "model.tflite")
    with pytest.raises(InputError, match="changed or gone"), Scratch(Progress()) as scratch:
        os.truncate(scratch.runnable(read_model(model)), 100)


def test_the_tuning_outlives_its_model(tmp_path, earlier):
    model, _ = classifier(tmp_path / "model.tflite")
    session = Session(model)
    session.set(mode="float16")
    shutil.move(model, tmp_path / "moved.tflite")
    with pytest.raises(InputError, match="changed or gone"):
        session.export(earlier)
    session.save_recipe(tmp_path / "kept.toml")
    again = Session(tmp_path / "moved.tflite", recipe=tmp_path / "kept.toml")
    assert again.explain("middle/w").type == "float16"


def test_help_imports_nothing_heavy(tmp_path):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    shown, modules = start_quantlens(tmp_path, "--help", before=listing).communicate()
    packages = {name.partition(".")[0] for name in modules.split()}
    assert "quantize" in shown and "click" in packages
    assert not packages & {"numpy", "PySide6", "ai_edge_litert", "flatbuffers", "PIL", "tqdm"}
