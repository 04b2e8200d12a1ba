"""Finding each signature's task from a few runs of the float model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

from quantlens.data import Sample, Samples, spread
from quantlens.data.decoder import Decoder, find_decoder
from quantlens.graph import Graph
from quantlens.metrics.runner import Runner
from quantlens.metrics.tasks import Evidence, Task, TaskOptions, choose_task
from quantlens.recipe import Settings
from quantlens.recipe.feedback import is_stream
from quantlens.runtime import on_first_that_runs
from quantlens.runtime.model import Streaming

Tasks = Mapping[int, Task]  # By the subgraph of a signature.

_EXAMPLES = 8


def recognize(source: Graph, samples: Samples, settings: Settings, runner: Runner) -> Tasks:
    """Raises RuntimeFailure if the model does not run, and InputError for an unfit task."""
    count = _EXAMPLES * len(source.entries)
    # Signatures take turns, so their first samples reach them all.
    in_order = is_stream(source, settings) or len(source.entries) > 1
    examples = list(islice(samples, count) if in_order else spread(samples, count))
    if examples and examples[0].passage and (decoder := find_decoder(source)):
        return _decoder_tasks(source, decoder, settings)
    file = runner.written(source)
    outputs = on_first_that_runs(
        lambda kernels: list(runner.run(file, source, kernels, examples, settings))
    )
    feedback, tasks = Streaming.of(source, settings).feedback, {}
    for entry in dict.fromkeys(each.entry for each in examples):
        own = [pair for pair in zip(examples, outputs, strict=True) if pair[0].entry == entry][
            :_EXAMPLES
        ]
        evidence = Evidence(
            source,
            entry,
            [(sample.inputs, results) for sample, results in own],
            _options(settings),
            state_outputs=set(feedback[entry].values()),
            has_class_labels=_have_classes([sample for sample, _ in own]),
        )
        tasks[entry] = task = choose_task(settings.task, evidence)
        if task.ignores_padding and any(sample.tokens for sample, _ in own):
            unpadded = [(each.inputs, each.without_padding(results)) for each, results in own]
            tasks[entry] = choose_task(task.name, replace(evidence, examples=unpadded))
            tasks[entry].clue = task.clue
    return tasks


def _decoder_tasks(source: Graph, decoder: Decoder, settings: Settings) -> Tasks:
    """Its signatures say what it is, so nothing needs to be run."""
    tasks = {}
    for entry in decoder.decode, *decoder.prefills:
        if entry.logits is not None:
            others = set(range(len(source.subgraphs[entry.subgraph].outputs))) - {entry.logits}
            options = replace(_options(settings), output=None)
            evidence = Evidence(source, entry.subgraph, (), options, state_outputs=others)
            tasks[entry.subgraph] = choose_task(settings.task, evidence)
    return tasks


def _options(settings: Settings) -> TaskOptions:
    threshold = settings.task_threshold
    return TaskOptions(
        output=None if settings.task_output == "auto" else settings.task_output,
        threshold=None if isinstance(threshold, str) else threshold,
        strides=tuple(map(int, settings.task_strides)),
        anchors_per_cell=tuple(map(int, settings.task_anchors_per_cell)),
        anchors=settings.task_anchors,
    )


def _have_classes(samples: Sequence[Sample]) -> bool:
    labels = [each.labels for each in samples if each.labels is not None]
    return bool(labels) and all(
        each.dtype.kind in "biuf" and not (each % 1).any() for each in labels
    )
