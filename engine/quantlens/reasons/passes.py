"""Why a pass rewrote a tensor, or left it alone."""

from quantlens.reasons.reason import Cause

FOLDED = Cause(
    "folded",
    "Folded",
    "{operator} turned this constant into plain values on every load, so fold_constants did it "
    "once.",
    "Turn fold_constants off to keep it as it is stored.",
    "fold_constants",
)

LSTM_FUSED = Cause(
    "lstm_fused",
    "Fused",
    "fuse_lstm replaced the {operators} operators of this LSTM with the runtime's own, which "
    "makes a smaller file and keeps an integer cell's state in 16 bits.",
    "Turn fuse_lstm off to keep the cell's operators.",
    "fuse_lstm",
)
LSTM_SPLIT = Cause(
    "lstm_split",
    "Split by gate",
    "split_lstm_weights rewrote {operator}, of the basic kernel, with one weight tensor a gate.",
    "Turn split_lstm_weights off to keep the basic kernel.",
    "split_lstm_weights",
)

# Near misses: no recipe makes these fuse.
GRU = Cause(
    "gru_not_fused",
    "GRU, not fused",
    "This cell is a GRU, which is not fused: the runtime has a kernel for LSTMs only.",
)
LSTM_READ_INSIDE = Cause(
    "lstm_read_inside",
    "Gate read from outside",
    "This LSTM is left as it is: the model reads {causes} outside the cell, and the fused "
    "operator gives only each step's output and the last cell state, not its gates.",
    "Export the model without that reader.",
)
LSTM_OTHER_ACTIVATION = Cause(
    "lstm_other_activation",
    "Other activation",
    "This LSTM is not fused: the activation of its {part} is {found}, where the fused kernel has "
    "{wanted}.",
)
LSTM_GATE_NOT_AFFINE = Cause(
    "lstm_gate_not_affine",
    "Gate does more",
    "This LSTM is not fused: its {gate} gate goes through {through}, and only sums of matrix "
    "products and biases are fused.",
)
LSTM_GATES_DIFFER = Cause(
    "lstm_gates_differ",
    "Gates differ",
    "This LSTM is not fused: its gates do not all multiply the same input and state.",
)
LSTM_SHAPES_DIFFER = Cause(
    "lstm_shapes_differ",
    "Shapes differ",
    "This LSTM is not fused: its gates and states are not all plain float tensors with one row "
    "for each sequence.",
)
LSTM_WEIGHTS_NOT_PLAIN = Cause(
    "lstm_weights_not_plain",
    "Weights not plain",
    "This LSTM is left as it is: {causes} is {form}, and only plain float constants can be split "
    "by gate.",
    "fold_constants makes float16 and sparse weights plain, and those handed into a loop.",
    "fold_constants",
)
LSTM_SKIPS_FRAMES = Cause(
    "lstm_skips_frames",
    "Part of a sequence",
    "This LSTM is not fused: it multiplies a whole sequence by its input weights, but does not "
    "step through all of it in order.",
)
LSTM_LOOP_IRREGULAR = Cause(
    "lstm_loop_irregular",
    "Irregular loop",
    "This LSTM is not fused: {loop} cannot be shown to step once through a whole sequence of a "
    "fixed length, forwards or backwards.",
)
LSTM_LOOP_DOES_MORE = Cause(
    "lstm_loop_does_more",
    "Loop does more",
    "This LSTM is not fused: {loop} also {what}.",
)
LSTM_STATE_OVERWRITTEN = Cause(
    "lstm_state_overwritten",
    "State overwritten",
    "{operator} is not split by gate: the basic kernel writes its new state over {causes}, and "
    "the model relies on that.",
)

# Objections: the recipe rules these out.
LSTM_NO_KERNEL = Cause(
    "lstm_no_fused_kernel",
    "No fused kernel",
    "This LSTM is not fused: the fused operator has no {mode} kernel, so it would be float.",
    "Use mode=int8 or mode=dynamic to fuse it.",
    "mode",
)
LSTM_NO_INT4 = Cause(
    "lstm_no_int4",
    "No 4-bit fused kernel",
    "This LSTM is not fused: the fused operator takes no 4-bit weights.",
    "Use weight_bits=8 to fuse it.",
    "weight_bits",
)
LSTM_STATE_LOST = Cause(
    "lstm_state_lost",
    "State lost on the target",
    "This LSTM is not fused: the model gives it a state or reads its cell state, and {why}. "
    "Its own operators get 16-bit activations, as the fused kernel's gates and cell state have.",
    "A rule can give them another mode.",
    setting="target",
)
LSTM_FLOAT_WEIGHTS = Cause(
    "lstm_float_weights",
    "Float weights on the target",
    "This LSTM is not fused: its weights would then stay float, since {why}.",
    setting="target",
)
LSTM_RULE_INSIDE = Cause(
    "lstm_rule_inside",
    "Rule inside the cell",
    "This LSTM is left as it is: rule {rule} selects {causes}, which the fused operator would "
    "hide.",
    "Remove rule {rule} to fuse it.",
)
LSTM_MIXED_SETTINGS = Cause(
    "lstm_mixed_settings",
    "Settings differ in the cell",
    "This LSTM is left as it is: a rule gives {operator} {key}={value}, which the fused operator "
    "would lose.",
    "Remove that rule, or make it one for op UNIDIRECTIONAL_SEQUENCE_LSTM.",
)
LSTM_GATES_TOO_SMALL = Cause(
    "lstm_gates_too_small",
    "Gates too small",
    "This LSTM is left as it is: {causes} is quantized whole, but would stay float once split, "
    "since a gate has {elements} weights and min_elements is {min_elements}.",
    "Lower min_elements to {elements} to fuse it.",
    "min_elements",
)

DEPTHWISE = Cause(
    "depthwise",
    "Made depthwise",
    "{operator} reads one channel, so conv_to_depthwise made it the equal depthwise convolution.",
    "Turn conv_to_depthwise off to keep the convolution.",
    "conv_to_depthwise",
)
DEPTHWISE_UNFIT = Cause(
    "depthwise_unfit",
    "Not made depthwise",
    "{operator} is not made depthwise: that needs a bias, and weights that are plain float "
    "constants.",
)
DEPTHWISE_RULE = Cause(
    "depthwise_rule",
    "Rule for the convolution",
    "{operator} is not made depthwise: rule {rule} would no longer select it.",
    "Select it by its output tensor instead.",
)
DEPTHWISE_NO_INT4 = Cause(
    "depthwise_no_int4",
    "No 4-bit depthwise kernel",
    "{operator} is not made depthwise: its 4-bit weights would then have 8 bits.",
    "Use weight_bits=8 to rewrite it.",
    "weight_bits",
)
