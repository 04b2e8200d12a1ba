"""The toggles of the passes."""

from dataclasses import dataclass

from quantlens.recipe.kinds import (
    Flag,
)
from quantlens.recipe.settings.declare import WITH_INTEGER_ACTIVATIONS, declare


@dataclass(frozen=True)
class PassSettings:
    fuse_lstm: bool | str = declare(
        "auto",
        Flag(("auto", True, False)),
        "Fuse LSTM",
        "Replace each LSTM cell that is written as basic operators with the runtime's own LSTM. "
        "auto does so where the target gains, and gives a large one the faster hybrid kernel.",
        group="passes",
    )
    split_lstm_weights: bool = declare(
        True,
        Flag(),
        "Split LSTM weights",
        "Rewrite a float LSTM of the basic kernel as the operator with one weight tensor a gate.",
        group="passes",
    )
    fold_constants: bool = declare(
        True,
        Flag(),
        "Fold constants",
        "Turn float16, sparse and computed weights into plain ones, and store those of a loop or "
        "branch inside it, so that they can be quantized. Integer weights keep their values.",
        group="passes",
    )
    share_weights: bool = declare(
        True,
        Flag(),
        "Share weights",
        "Store once the weights that several signatures, or a tied embedding's two layers, read. "
        "A rule for one of those layers then holds for the weights of them all.",
        group="passes",
    )
    gather_to_lookup: bool = declare(
        True,
        Flag(),
        "Gather to lookup",
        "Make the GATHER of a tied embedding an EMBEDDING_LOOKUP, which can read the output "
        "layer's scales for each row or block.",
        group="passes",
    )
    replace_custom_operators: bool = declare(
        True,
        Flag(),
        "Replace custom operators",
        "Replace MediaPipe's Convolution2DTransposeBias with the builtin TRANSPOSE_CONV.",
        group="passes",
    )
    cancel_transposes: bool = declare(
        True,
        Flag(),
        "Cancel transposes",
        "Give the operators between layers the layers' order of axes, so that the TRANSPOSEs "
        "around them cancel.",
        group="passes",
    )
    merge_reshapes: bool = declare(
        True,
        Flag(),
        "Merge reshapes",
        "Replace a chain of operators that only change a shape with one RESHAPE.",
        group="passes",
    )
    remove_redundant: bool = declare(
        True,
        Flag(),
        "Remove redundant",
        "Remove operators that are unused, repeat another, or change nothing.",
        group="passes",
    )
    div_to_mul: bool = declare(
        True,
        Flag(),
        "DIV to MUL",
        "Rewrite a DIV by a constant, which would stay float, as a MUL.",
        group="passes",
    )
    fuse_prelu: bool = declare(
        True,
        Flag(),
        "Fuse PReLU",
        "Replace a PReLU that is written as basic operators with PRELU.",
        group="passes",
    )
    fold_arithmetic: bool = declare(
        True,
        Flag(),
        "Fold arithmetic",
        "Fold a MUL, ADD or SUB with a constant into the layer beside it, where that quantizes "
        "as well.",
        group="passes",
    )
    fold_padding: bool = declare(
        True,
        Flag(),
        "Fold padding",
        "Remove a PAD before a convolution whose SAME padding adds the same zeros.",
        group="passes",
    )
    fuse_activations: bool = declare(
        True,
        Flag(),
        "Fuse activations",
        "Make a lone RELU or RELU6 part of the layer or the arithmetic before it.",
        group="passes",
    )
    rewrite_for_speed: bool = declare(
        True,
        Flag(),
        "Rewrite for speed",
        "Replace large operators that LiteRT runs slowly in 8 bits, such as HARD_SWISH and PRELU, "
        "with equal ones that XNNPACK runs fast.",
        group="passes",
        modes=("int8", "uint8"),
    )
    propagate_ranges: bool = declare(
        True,
        Flag(),
        "Propagate ranges",
        "Derive missing ranges through split, concatenation, pools and reshaping operators. Off, "
        "an operator with a tensor that has no range stays float.",
        group="passes",
        modes=WITH_INTEGER_ACTIVATIONS,
    )
    conv_to_depthwise: bool = declare(
        False,
        Flag(),
        "Conv to depthwise",
        "Rewrite a convolution over one input channel as the equal depthwise one.",
        group="passes",
    )
    equalize_channels: bool = declare(
        False,
        Flag(),
        "Equalize channels",
        "Raise the channels around each depthwise layer towards their tensor's range, and undo "
        "that in the next layer's weights. Needs data.",
        group="passes",
        modes=WITH_INTEGER_ACTIVATIONS,
        method=True,
    )
    global_pool_to_mean: bool = declare(
        False,
        Flag(),
        "Global pool to mean",
        "Rewrite an average pool over the whole image as MEAN, whose result has its own scale.",
        group="passes",
        modes=WITH_INTEGER_ACTIVATIONS,
    )
    remove_final_dequantize: bool = declare(
        False,
        Flag(),
        "Remove final dequantize",
        "Drop each DEQUANTIZE that no operator reads, inserted ones too, so that the output is "
        "integer. It wins over output_type=float32.",
        group="passes",
    )
