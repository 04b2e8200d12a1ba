"""Runs models on a runtime in an environment of its own. It needs only NumPy and that runtime.

The argument is the runtime's module. Each line of the input is a job, and is answered with the
stage that it reached: "load", "run" or "done".
"""

import importlib
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np

STAGES = ("load", "run", "done")
_SECONDS = 60


def interpreter_for(runtime, model, kernels):
    types = runtime.OpResolverType
    resolver = types.AUTO if kernels == "xnnpack" else types.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = runtime.Interpreter(model, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()

    def run(inputs):
        interpreter.reset_all_variables()
        for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    return run


def session_for(runtime, model, kernels):
    # A session cannot reset its state, so each sample gets a new one.
    runtime.session(model, kernels)
    return lambda inputs: [each.copy() for each in runtime.session(model, kernels).infer(inputs)]


def attempt(runtime, job):
    """Gives the index of the stage that it reached."""
    stage = 0
    try:
        load = session_for if hasattr(runtime, "session") else interpreter_for
        run = load(runtime, job["model"], job["kernels"])
        stage = 1
        columns = np.load(job["inputs"]).values()
        results = [run(list(sample)) for sample in zip(*columns, strict=True)]
        outputs = zip(*results, strict=True)
        np.savez(job["outputs"], *(np.concatenate([*map(np.ravel, each)]) for each in outputs))
        stage = 2
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
    return stage


def main():
    runtime = importlib.import_module(sys.argv[1])
    for line in sys.stdin:
        job = json.loads(line)
        # Kernels abort and corrupt memory, so each job has a process of its own.
        if os.fork() == 0:
            with Path(job["log"]).open("w") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            signal.alarm(_SECONDS)
            os._exit(attempt(runtime, job))
        code = os.waitstatus_to_exitcode(os.wait()[1])
        print(STAGES[code] if code in range(len(STAGES)) else "run", flush=True)


if __name__ == "__main__":
    main()
