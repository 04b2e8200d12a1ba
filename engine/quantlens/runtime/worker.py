"""The other end of `Child`."""

import os
import pickle
import queue
import tempfile
import threading
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from quantlens._util.progress import collect_garbage_rarely
from quantlens._util.temporary import sweep

_STDIN, _STDOUT, _STDERR = range(3)
_SECONDS_TO_UNLOCK = 0.1  # A dying process closes its pipes and its locks in no set order.


def _listen(pipe: BinaryIO, requests: "queue.SimpleQueue[Any]") -> None:
    parents: set[Path] = set()  # Of the job's temporary folders.
    try:
        while True:
            if isinstance(request := pickle.load(pipe), set):
                parents = request
            else:
                requests.put(request)
    except (EOFError, pickle.UnpicklingError):  # The parent was killed, and could not tidy up.
        time.sleep(_SECONDS_TO_UNLOCK)
        for parent in {*parents, Path(tempfile.gettempdir())}:
            sweep(parent)
    except Exception:
        traceback.print_exc()  # Its last line becomes the parent's message.
    finally:
        os._exit(1)  # A model may be running, and might never return.


def main() -> None:
    warnings.simplefilter("ignore")
    collect_garbage_rarely()
    # The pipes move out of native code's way. It prints to standard output; and on Windows,
    # loading a library waits for any read of standard input to end.
    incoming, replies = os.fdopen(os.dup(_STDIN), "rb"), os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    os.dup2(_STDERR, _STDOUT)

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    served = None
    while True:
        target, arguments = requests.get()
        try:
            if isinstance(target, str):
                reply = True, getattr(served, target)(*arguments)
            else:
                served = None  # Its memory is free before the next one is made.
                served, reply = target(*arguments), (True, None)
        except Exception as error:
            reply = False, " ".join(str(error).split()).rstrip(".") or type(error).__name__
        with suppress(OSError):  # The parent is gone, which the listener sees to.
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()


if __name__ == "__main__":
    main()
