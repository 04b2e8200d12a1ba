"""Every setting, declared once.

The recipe parser, the command line, the window's controls and the docs' table are made from these.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

from quantlens._util.errors import InputError
from quantlens._util.text import listing, suggestion
from quantlens.recipe.class_names import ClassNames
from quantlens.recipe.kinds import (
    Bounds,
    Choice,
    ColumnName,
    ColumnNames,
    Count,
    Flag,
    Kind,
    NamePairs,
    Percentile,
    PerChannel,
    Release,
    shown,
)
from quantlens.targets import DEFAULT_TARGET, TARGETS

T = TypeVar("T")

# The modes that quantize activations, and the type that each gives them.
INTEGER_MODES = {"int8": "int8", "uint8": "uint8", "int16x8": "int16"}
WEIGHT_MODES = ("dynamic", "weight_only")
MODES = ("int8", "dynamic", "weight_only", "float16", "uint8", "int16x8", "float")
EDGE_TYPES = Choice(("float32", "int8", "uint8", "int16"))

_EDGES = ("input_type", "output_type")
_INTEGER = tuple(INTEGER_MODES)
_INTEGER_WEIGHTS = (*_INTEGER, *WEIGHT_MODES)
_SYMMETRIC_WEIGHTS = ("int8", "int16x8", *WEIGHT_MODES)


@dataclass(frozen=True)
class Setting:
    kind: Kind
    label: str
    help: str
    group: str = "settings"  # Or "mode", "passes", "accuracy" or "data".
    modes: tuple[str, ...] = MODES  # Where it has an effect.
    per_operator: bool = False  # Whether a rule may set it.
    method: bool = False  # It turns on the accuracy method in the file of its name, in `methods`.
    attribute: str = ""
    default: Any = None

    @property
    def key(self) -> str:
        return self.attribute.replace("data_", "data.") if self.group == "data" else self.attribute

    def parse(self, value: object) -> Any:
        try:
            return self.kind.parse(value)
        except ValueError as expected:
            raise InputError(f"{self.key} cannot be {shown(value)}: give {expected}.") from None


def _declare(default: T, kind: Kind, label: str, help: str, **details: Any) -> T:
    setting = Setting(kind, label, help, default=default, **details)
    return field(default=default, metadata={"setting": setting})


@dataclass(frozen=True)
class Settings:
    mode: str = _declare(
        "int8",
        Choice(MODES),
        "Mode",
        "int8, uint8 and int16x8 quantize weights and activations, and need ranges. dynamic uses "
        "the hybrid kernels; weight_only stores integers behind DEQUANTIZE; float16 halves the "
        "constants; float runs the passes alone.",
        group="mode",
        per_operator=True,
    )
    target: str = _declare(
        DEFAULT_TARGET,
        Choice(tuple(TARGETS)),
        "Target",
        "Limits the plan to what the device runs: LiteRT, TFLite Micro, or an Ethos-U beside "
        "TFLite Micro. For an NPU, the input and output types default to the mode's integers.",
    )
    min_runtime: str = _declare(
        "auto",
        Release(),
        "Oldest runtime",
        "Limits the plan to what this release of TensorFlow Lite runs rightly, such as 2.14. With "
        "auto, a runtime that is too old for an export refuses to load it.",
    )

    fuse_lstm: bool = _declare(
        True,
        Flag(),
        "Fuse LSTM",
        "Replace each LSTM cell that is written as basic operators with the runtime's own LSTM.",
        group="passes",
    )
    split_lstm_weights: bool = _declare(
        True,
        Flag(),
        "Split LSTM weights",
        "Rewrite a float LSTM of the basic kernel as the operator with one weight tensor a gate.",
        group="passes",
    )
    fold_constants: bool = _declare(
        True,
        Flag(),
        "Fold constants",
        "Turn float16, sparse and computed weights into plain ones, and store those of a loop or "
        "branch inside it, so that they can be quantized. Integer weights keep their values.",
        group="passes",
    )
    propagate_ranges: bool = _declare(
        True,
        Flag(),
        "Propagate ranges",
        "Derive missing ranges through split, concatenation, pools and reshaping operators. Off, "
        "an operator with a tensor that has no range stays float.",
        group="passes",
        modes=_INTEGER,
    )
    conv_to_depthwise: bool = _declare(
        False,
        Flag(),
        "Conv to depthwise",
        "Rewrite a convolution over one input channel as the equal depthwise one.",
        group="passes",
    )
    equalize_channels: bool = _declare(
        False,
        Flag(),
        "Equalize channels",
        "Raise the channels around each depthwise layer towards their tensor's range, and undo "
        "that in the next layer's weights. Needs data.",
        group="passes",
        modes=_INTEGER,
        method=True,
    )
    global_pool_to_mean: bool = _declare(
        False,
        Flag(),
        "Global pool to mean",
        "Rewrite an average pool over the whole image as MEAN, whose result has its own scale.",
        group="passes",
        modes=_INTEGER,
    )
    remove_final_dequantize: bool = _declare(
        False,
        Flag(),
        "Remove final dequantize",
        "Drop each DEQUANTIZE that no operator reads, inserted ones too, so that the output is "
        "integer. It wins over output_type=float32.",
        group="passes",
    )

    per_channel: bool = _declare(
        True,
        Flag(),
        "Per-channel weights",
        "Give each output channel of a weight its own scale, where the kernel has that.",
        modes=_SYMMETRIC_WEIGHTS,
        per_operator=True,
    )
    skip_shared_weights: bool = _declare(
        False,
        Flag(),
        "Skip shared weights",
        "Leave in float the weights that more than one operator reads.",
        modes=WEIGHT_MODES,
        per_operator=True,
    )
    min_elements: int = _declare(
        1024,
        Count(),
        "Min elements",
        "Leave in float the weights with fewer elements than this.",
        modes=WEIGHT_MODES,
        per_operator=True,
    )
    weight_bits: int = _declare(
        8,
        Choice((8, 4)),
        "Weight bits",
        "4 applies to CONV_2D, FULLY_CONNECTED and embeddings; other weights stay at 8.",
        modes=_SYMMETRIC_WEIGHTS,
        per_operator=True,
    )
    block_size: int = _declare(
        0,
        Count(step=32),
        "Block size",
        "Give each run of this many 4-bit weights in a row its own scale, in FULLY_CONNECTED and "
        "EMBEDDING_LOOKUP. 0 turns it off.",
        modes=("dynamic",),
        per_operator=True,
    )
    input_type: str = _declare(
        "float32",
        EDGE_TYPES,
        "Input type",
        "The type of all float inputs. An integer type needs an integer mode.",
        modes=_INTEGER,
    )
    output_type: str = _declare(
        "float32",
        EDGE_TYPES,
        "Output type",
        "The type of all float outputs. An integer type needs an integer mode.",
        modes=_INTEGER,
    )
    default_range: tuple[float, float] | None = _declare(
        None,
        Bounds(),
        "Default range",
        "The range of tensors that have none, as [low, high]. Each use is reported.",
        modes=_INTEGER,
    )
    strict: bool = _declare(
        False,
        Flag(),
        "Strict",
        "Refuse to export, with the reasons, if any float operator would remain.",
    )

    effort: str = _declare(
        "fast",
        Choice(("fast", "best")),
        "Effort",
        "best also turns on every accuracy method that helps this model, judged on samples that "
        "it was not fitted to. Needs data.",
        group="accuracy",
        modes=_INTEGER_WEIGHTS,
    )
    range_method: str = _declare(
        "minmax",
        Choice(("minmax", "percentile", "mse")),
        "Range method",
        "How an activation's histogram becomes its range: its extremes, a percentile, or the "
        "least squared error.",
        group="accuracy",
        modes=_INTEGER,
        per_operator=True,
        method=True,
    )
    percentile: float = _declare(
        99.99,
        Percentile(),
        "Percentile",
        "What range_method=percentile keeps at each end.",
        group="accuracy",
        modes=_INTEGER,
        per_operator=True,
    )
    correct_bias: bool = _declare(
        True,
        Flag(),
        "Correct biases",
        "Remove the mean error that rounded weights leave. Acts when there is data.",
        group="accuracy",
        modes=_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    softmax_ranges: bool = _declare(
        False,
        Flag(),
        "Logits by softmax",
        "Choose the range before a softmax by the error of its probabilities. Needs data.",
        group="accuracy",
        modes=_INTEGER,
        per_operator=True,
        method=True,
    )
    refit_weights: bool = _declare(
        False,
        Flag(),
        "Refit weights",
        "Fit each layer so that the inputs which the quantized layers before it give produce the "
        "float outputs. Needs data.",
        group="accuracy",
        modes=_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    search_clipping: bool = _declare(
        False,
        Flag(),
        "Search clipping",
        "Clip each channel's weights where a finer step gains more than the clipping loses. "
        "Needs data.",
        group="accuracy",
        modes=_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    compensate_rounding: bool = _declare(
        False,
        Flag(),
        "Compensate rounding",
        "Round weights one input at a time, moving the rest to make up for each error. Needs data.",
        group="accuracy",
        modes=_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )

    data_mean: tuple[float, ...] = _declare(
        (0.0,),
        PerChannel(),
        "Mean",
        "The model's input is (sample - mean) / std. A number, or one for each channel.",
        group="data",
    )
    data_std: tuple[float, ...] = _declare(
        (1.0,),
        PerChannel(nonzero=True),
        "Std",
        "What samples are divided by: 255 turns pixels into 0 to 1.",
        group="data",
    )
    data_resize: str = _declare(
        "stretch",
        Choice(("stretch", "crop", "pad")),
        "Resize",
        "How an image file gets the input's size: stretched, cut to its middle, or framed in "
        "black. crop and pad keep its proportions.",
        group="data",
    )
    data_channel_order: str = _declare(
        "rgb",
        Choice(("rgb", "bgr")),
        "Channel order",
        "The order that the model takes. Samples count as RGB, so bgr swaps red and blue, before "
        "the mean and std.",
        group="data",
    )
    data_channels: str = _declare(
        "auto",
        Choice(("auto", "last", "first")),
        "Channels",
        "Where the model's input has its channels; auto tells by its shape. Naming it also moves "
        "the channels of arrays that have them at the other end.",
        group="data",
    )
    data_label_column: str = _declare(
        "auto",
        ColumnName(),
        "Label column",
        "The column of a CSV file that holds labels, by name or by number from 1, or none. auto "
        "takes one named label, labels, class or target, or a y that the model has no use for.",
        group="data",
    )
    data_skip_columns: tuple[str, ...] = _declare(
        (),
        ColumnNames(),
        "Skip columns",
        "Columns of a CSV file that are not for the model, such as a time, by name or number.",
        group="data",
    )
    data_input_columns: tuple[str, ...] = _declare(
        (),
        ColumnNames(),
        "Input columns",
        "The columns of a CSV file that the model takes, in its order, by name or number. With "
        "none, they are told from the header.",
        group="data",
    )
    data_class_names: tuple[str, ...] = _declare(
        (),
        ClassNames(),
        "Class names",
        "The model's classes in the order of its output, for labels that are names; or sorted. "
        "With none, the model's own label file gives the order.",
        group="data",
    )
    data_stream: str | bool = _declare(
        "auto",
        Choice(("auto", True, False)),
        "Stream",
        "Whether state carries over from one sample to the next. With auto, resource variables "
        "do and an LSTM's state does not.",
        group="data",
    )
    data_feedback: tuple[tuple[str, str], ...] = _declare(
        (),
        NamePairs(),
        "Feedback",
        "Feed outputs back as the next sample's inputs, as a table of input = output.",
        group="data",
    )

    def get(self, key: str) -> Any:
        return getattr(self, SETTINGS[key].attribute)

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with these values, each parsed by its declaration."""
        parsed = {}
        for key, value in _flattened(values):
            setting = find_setting(key)
            parsed[setting.attribute] = setting.parse(value)
        changed = replace(self, **parsed)
        # An edge that has the usual type follows the target and the mode, unless it is given too.
        usual = [key for key in _EDGES if key not in parsed and self.get(key) == self._usual_edge]
        return replace(changed, **dict.fromkeys(usual, changed._usual_edge))  # type: ignore[arg-type]

    @property
    def _usual_edge(self) -> str:
        is_integer = TARGETS[self.target].integer_edges
        return INTEGER_MODES.get(self.mode, "float32") if is_integer else "float32"

    def stated(self) -> list[Setting]:
        """What must be written down to get these settings back."""
        usual = Settings().changed({"mode": self.mode, "target": self.target})
        differing = self.differences(Settings()) + self.differences(usual)
        return [setting for setting in SETTINGS.values() if setting in differing]

    def differences(self, other: "Settings") -> list[Setting]:
        return [setting for key, setting in SETTINGS.items() if self.get(key) != other.get(key)]

    def of_group(self, group: str) -> tuple[Any, ...]:
        return tuple(self.get(key) for key, setting in SETTINGS.items() if setting.group == group)


_DECLARED = [replace(f.metadata["setting"], attribute=f.name) for f in fields(Settings)]
SETTINGS: Mapping[str, Setting] = {setting.key: setting for setting in _DECLARED}


def find_setting(key: str) -> Setting:
    for setting in SETTINGS.values():
        if key in (setting.key, setting.attribute):
            return setting
    hint = suggestion(key, SETTINGS) or " `quantlens quantize --help` lists them."
    raise InputError(f"There is no setting {shown(key)}.{hint}")


def assignments(values: Mapping[str, Any]) -> str:
    """As `--set` takes them, for a message."""
    return listing(
        f"{key}={SETTINGS[key].kind.text(SETTINGS[key].parse(value))}"
        for key, value in values.items()
    )


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key == "data" and isinstance(value, Mapping):
            yield from ((f"data.{name}", each) for name, each in value.items())
        else:
            yield key, value
