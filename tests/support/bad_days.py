"""What the tests of faults share: an endless model, a full disk, and a real command."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support.models import Net

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals or resource limits")


def endless_loop(path):
    """A WHILE whose condition always holds; and samples for it."""
    net, condition, body = Net(), Net(1), Net(2)
    x = net.input((4,), "x")
    condition.like(net, x)
    always = condition.add("LOGICAL_NOT", [condition.constant(False, dtype="bool")], dtype="bool")
    others = [condition.subgraph(always), body.subgraph(body.add("NEG", [body.like(net, x)]))]
    return net.save(path, *net.loop([x], 1, 2), others=others), net.samples()


@contextmanager
def full_disk(room=16):
    """No file can grow past `room` bytes. The kernel refuses the write, as a full disk does."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def start_quantlens(folder, *arguments, before="", **options):
    """As a user starts it, with its temporary files and its settings inside `folder`."""
    (folder / "temporary").mkdir(exist_ok=True)
    env = {"TMPDIR": str(folder / "temporary"), "XDG_CONFIG_HOME": str(folder / "config")}
    script = f"{before}\nfrom quantlens_gui.launch import main; main()"
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | env,
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    )


def leftovers(folder):
    return [*folder.glob(".quantlens-*"), *folder.glob("temporary/*")]
