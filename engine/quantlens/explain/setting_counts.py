"""How many things each setting bears on, whether it is on or off."""

from collections import Counter

from quantlens._util.progress import Progress
from quantlens.explain import hand_tuning
from quantlens.graph import TensorId
from quantlens.ops import spec_for
from quantlens.plan import Status
from quantlens.plan.known_ranges import known_ranges
from quantlens.reasons import Cause, ranges, weights
from quantlens.reasons.operators import NO_RANGE
from quantlens.recipe.settings import WEIGHT_MODES
from quantlens.workspace import Snapshot


def affected(snapshot: Snapshot, progress: Progress | None = None) -> dict[str, int]:
    """For a pass, how many places it matches; for other settings, how many tensors they affect."""
    counts = Counter({outcome.setting: outcome.found for outcome in snapshot.prepared.outcomes})
    del counts["target"]  # Its passes are the least of what it does.
    graph = snapshot.graph
    edges = {
        "input_type": [id for entry in graph.entries for id in entry.inputs],
        "output_type": [id for entry in graph.entries for id in entry.outputs],
    }
    return {
        **counts,
        **{key: sum(graph.tensors[id].is_float for id in ids) for key, ids in edges.items()},
        **{key: len(ids) for key, ids in _weights(snapshot, progress or Progress()).items()},
        "propagate_ranges": _derivable(snapshot),
        "remove_final_dequantize": sum(
            _is_dequantized(snapshot, id) for id in edges["output_type"]
        ),
        "default_range": len(_having(snapshot, ranges.DEFAULT) | _without_range(snapshot)),
        "range_method": sum(
            hand_tuning.leader(snapshot, id) == id and not hand_tuning.range_lock(snapshot, id)
            for id in snapshot.plan.tensors.keys() & (snapshot.stats or {})
        ),
        "strict": snapshot.summary.float_operators,
    }


def _having(snapshot: Snapshot, cause: Cause) -> set[TensorId]:
    decisions = snapshot.plan.tensors.items()
    return {id for id, each in decisions if any(reason.cause is cause for reason in each.reasons)}


def _without_range(snapshot: Snapshot) -> set[TensorId]:
    reasons = (reason for each in snapshot.plan.operators.values() for reason in each.reasons)
    return {id for reason in reasons if reason.cause is NO_RANGE for id in reason.caused_by}


def _derivable(snapshot: Snapshot) -> int:
    recipe = snapshot.recipe
    if not recipe.needs_ranges:
        return 0
    found, _ = known_ranges(
        snapshot.graph,
        snapshot.prepared.selection(recipe.with_settings({"propagate_ranges": True})),
        snapshot.stats,
    )
    firsts = ((id, own.reasons[0]) for id, own in found.items())
    return sum(first.cause is ranges.DERIVED and id not in first.caused_by for id, first in firsts)


def _is_dequantized(snapshot: Snapshot, output: TensorId) -> bool:
    writer = snapshot.graph.writers.get(output)
    if writer and writer.kind == "DEQUANTIZE":
        return not snapshot.graph.stored_form(output).data
    return output in snapshot.plan.written


def _weights(snapshot: Snapshot, progress: Progress) -> dict[str, set[TensorId]]:
    graph, plan = snapshot.graph, snapshot.plan
    keys = "per_channel", "skip_shared_weights", "weight_bits", "block_size", "correct_bias"
    found: dict[str, set[TensorId]] = {key: set() for key in keys}
    found["min_elements"] = _having(snapshot, weights.TOO_FEW_ELEMENTS)
    for operator in graph.operators.values():
        progress.raise_if_cancelled()
        spec, decision = spec_for(operator), plan.operators[operator.id]
        kernel = spec.kernels.get(decision.kernel)
        # Behind DEQUANTIZE, any weights with a channel axis can have a scale for each channel.
        per_channel = kernel.per_channel if kernel else spec.weight_axis is not None
        int4 = kernel.int4 if kernel else spec.takes_int4
        for slot in spec.weight_slots(operator, graph):
            id = str(operator.inputs[slot])
            is_shared = graph.tensors[id].data and len(graph.readers(id)) > 1
            if is_shared and decision.mode in WEIGHT_MODES:
                found["skip_shared_weights"].add(id)
            if plan.tensors[id].status is Status.QUANTIZED and plan.tensors[id].encoding.params:
                able = {
                    "per_channel": per_channel,
                    "weight_bits": int4,
                    "block_size": kernel and kernel.blockwise,
                    "correct_bias": len(spec.biases) == 1,
                }
                for key in filter(able.get, able):
                    found[key].add(id)
    return found
