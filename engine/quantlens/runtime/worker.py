"""The other end of `Child`."""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
import warnings
from typing import Any


def _listen(requests: "queue.SimpleQueue[Any]") -> None:
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    except Exception:
        traceback.print_exc()  # Its last line becomes the parent's message.
    finally:
        os._exit(1)  # The parent is gone; a model may be running, and might never return.


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    warnings.simplefilter("ignore")
    # Native code prints to standard output, which must not mix with the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    served = None
    while True:
        target, arguments = requests.get()
        try:
            if isinstance(target, str):
                reply = True, getattr(served, target)(*arguments)
            else:
                served, reply = target(*arguments), (True, None)
        except Exception as error:
            reply = False, " ".join(str(error).split()).rstrip(".") or type(error).__name__
        pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


if __name__ == "__main__":
    main()
