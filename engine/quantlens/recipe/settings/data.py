"""How samples are read."""

from contextlib import suppress
from dataclasses import dataclass

from quantlens.recipe.class_names import ClassNames
from quantlens.recipe.kinds import (
    Choice,
    ColumnName,
    ColumnNames,
    Count,
    FilePath,
    NamePairs,
    PerChannel,
)
from quantlens.recipe.settings.declare import declare


class PixelValue(Count):
    def parse(self, value: object) -> int:
        with suppress(ValueError):
            if (level := super().parse(value)) <= 255:
                return level
        raise ValueError("a whole number from 0 to 255")


class SampleRate(Count):
    """It is 0 for auto."""

    def parse(self, value: object) -> int:
        with suppress(ValueError):
            rate = 0 if str(value).strip().lower() == "auto" else super().parse(value)
            if rate == 0 or 1000 <= rate <= 768_000:  # Below that, it was meant as kHz.
                return rate
        raise ValueError("a rate in Hz from 1000 to 768000, such as 16000, or auto")

    def dump(self, value: int) -> int | str:
        return value or "auto"


@dataclass(frozen=True)
class DataSettings:
    data_mean: tuple[float, ...] = declare(
        (0.0,),
        PerChannel(),
        "Mean",
        "The model's input is (sample - mean) / std. A number, or one for each channel.",
        group="data",
    )
    data_std: tuple[float, ...] = declare(
        (1.0,),
        PerChannel(nonzero=True),
        "Std",
        "What samples are divided by: 255 turns pixels into 0 to 1.",
        group="data",
    )
    data_resize: str = declare(
        "stretch",
        Choice(("stretch", "crop", "pad")),
        "Resize",
        "How an image file gets the input's size: stretched, cut to its middle, or letterboxed. "
        "crop and pad keep its proportions.",
        group="data",
    )
    data_pad_value: int = declare(
        0,
        PixelValue(),
        "Pad value",
        "The grey that fills a letterbox, from 0 to 255, before the mean and std. YOLO uses 114.",
        group="data",
    )
    data_pad_position: str = declare(
        "center",
        Choice(("center", "top_left")),
        "Pad position",
        "Where the picture sits in a letterbox: center as in YOLOv5, or top_left as in YOLOX.",
        group="data",
    )
    data_channel_order: str = declare(
        "rgb",
        Choice(("rgb", "bgr")),
        "Channel order",
        "The order that the model takes. Samples count as RGB, so bgr swaps red and blue, before "
        "the mean and std.",
        group="data",
    )
    data_channels: str = declare(
        "auto",
        Choice(("auto", "last", "first")),
        "Channels",
        "Where the model's input has its channels; auto tells by its shape. Naming it also moves "
        "the channels of arrays that have them at the other end.",
        group="data",
    )
    data_sample_rate: int = declare(
        0,
        SampleRate(),
        "Sample rate",
        "The rate in Hz that recordings are resampled to, where the model's metadata has none. "
        "With auto, they keep their own.",
        group="data",
    )
    data_tokenizer: str = declare(
        "",
        FilePath(),
        "Tokenizer",
        "The path of the model's tokenizer.json or SentencePiece model. With it, a .txt file is "
        "read as lines of text. A model in a bundle has that bundle's.",
        group="data",
    )
    data_label_column: str = declare(
        "auto",
        ColumnName(),
        "Label column",
        "The column of a CSV file that holds labels, by name or by number from 1, or none. auto "
        "takes one named label, labels, class or target, or a y that the model has no use for.",
        group="data",
    )
    data_skip_columns: tuple[str, ...] = declare(
        (),
        ColumnNames(),
        "Skip columns",
        "Columns of a CSV file that are not for the model, such as a time, by name or number.",
        group="data",
    )
    data_input_columns: tuple[str, ...] = declare(
        (),
        ColumnNames(),
        "Input columns",
        "The columns of a CSV file that the model takes, in its order, by name or number. With "
        "none, they are told from the header.",
        group="data",
    )
    data_class_names: tuple[str, ...] = declare(
        (),
        ClassNames(),
        "Class names",
        "The model's classes in the order of its output, for labels that are names; or sorted. "
        "With none, the model's own label file gives the order.",
        group="data",
    )
    data_stream: str | bool = declare(
        "auto",
        Choice(("auto", True, False)),
        "Stream",
        "Whether state carries over from one sample to the next. With auto, resource variables "
        "do and an LSTM's state does not.",
        group="data",
    )
    data_feedback: tuple[tuple[str, str], ...] = declare(
        (),
        NamePairs(),
        "Feedback",
        "Feed outputs back as the next sample's inputs, as a table of input = output.",
        group="data",
    )
