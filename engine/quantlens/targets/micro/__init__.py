"""TFLite Micro, with its reference kernels or with CMSIS-NN's, which Cortex-M firmware runs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from quantlens.graph import Graph
from quantlens.targets.micro import layers, moves
from quantlens.targets.micro.faults import LOSES_LSTM_STATE, has_unset_state, keeps_state
from quantlens.targets.micro.kernels import restrict
from quantlens.targets.micro.operators import SEQUENCE_LSTM, registration
from quantlens.targets.micro.refusals import refusal
from quantlens.targets.target import Firmware, Target

if TYPE_CHECKING:
    from quantlens.recipe import Recipe

# An NPU's compiler needs the first of these too.
FOR_ANY_KERNELS = (layers.with_every_lstm_slot, moves.as_select_v2, moves.padded_apart)
FOR_CPU_KERNELS = (
    layers.with_true_multiplier,
    layers.clamped_apart,
    layers.cropped_apart,
    layers.split_by_group,
    layers.fitted_to_its_windows,
    layers.on_rows,
    moves.transposed_in_steps,
    moves.padded_in_steps,
    moves.on_fewer_axes,
    moves.joined_in_steps,
)


def mode_warnings(target: Target, recipe: "Recipe") -> Iterator[str]:
    for mode in sorted(recipe.modes & target.modes.keys()):
        yield f"TFLite Micro has no {mode} kernels, so mode={target.modes[mode]} is used instead."
    if "dynamic" in recipe.modes:
        yield (
            "TFLite Micro has no hybrid kernels, so mode=dynamic stores weights as weight_only "
            "does: each is unpacked into working memory on every run. mode=int8 needs less of it."
        )


def _warnings(target: Target, recipe: "Recipe", graph: Graph) -> Iterator[str]:
    yield from mode_warnings(target, recipe)
    settings = recipe.settings
    lstms = [each for each in graph.operators.values() if each.kind == SEQUENCE_LSTM]
    unset = [each for each in lstms if has_unset_state(each, graph)]
    if settings.data_stream == "auto" and target.mode(SEQUENCE_LSTM, settings.mode) == "int8":
        yield from (
            f"{each.label} is taken to read a whole sequence in one call: {LOSES_LSTM_STATE}. If "
            "its state must last from call to call, set data_stream=true, which keeps it float."
            for each in unset
            if not keeps_state(each, graph, settings)
        )


def _file_refusal(format: str, is_large: bool) -> str | None:
    if format != "tflite":
        return "TFLite Micro reads no Circle files. Start from the .tflite model."
    return "TFLite Micro cannot read the weights of a model of over 2 GB." if is_large else None


FIRMWARE = Firmware(
    resolver=lambda count: f"tflite::MicroMutableOpResolver<{count}> resolver;",
    registration=registration,
    file_refusal=_file_refusal,
    runs_on_micro=True,
)
MICRO = Target(
    modes={"uint8": "int8", "float16": "float"},
    restrict=restrict,
    same_scale={"RELU6"},
    fixed_shapes=True,
    rewrites=(*FOR_ANY_KERNELS, *FOR_CPU_KERNELS),
    loses_lstm_state=LOSES_LSTM_STATE,
    refusal=refusal,
    warnings=_warnings,
    firmware=FIRMWARE,
)
