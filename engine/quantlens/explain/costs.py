"""A profile in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from quantlens._util import text
from quantlens.cost import Arena, Cut, Latency, Profile, estimated_time
from quantlens.cost.estimate import kernel_of
from quantlens.targets import DEFAULT_TARGET, TARGETS
from quantlens.targets.micro.memory import tensor_bytes

_NO_FASTER, _SLOWER = 0.97, 1.05  # Ratios of latency.
_MUCH = 0.2  # Of an export's estimated time.
_INTEGER = ("int8", "uint8", "int16", "hybrid")


def cost_lines(profile: Profile) -> Iterator[str]:
    """For an export's summary, which gives the bytes and a device's arena elsewhere."""
    reference, other = profile.reference, profile.other
    yield f"Multiply-accumulates: {reference.macs:,} -> {other.macs:,}"
    if not TARGETS[other.target].is_device:
        left = f", with {text.count(len(other.cuts), 'operator')} left to the builtin kernels"
        partitions = f"XNNPACK partitions: {reference.partitions:,} -> {other.partitions:,}"
        yield partitions + left if other.cuts else partitions
    yield from latency_lines(profile)


def latency_lines(profile: Profile) -> Iterator[str]:
    if latency := profile.latency:
        low, high = latency.spread
        yield (
            f"Latency: {milliseconds(latency.reference_ms)} -> {milliseconds(latency.other_ms)}, "
            f"a ratio of {latency.ratio:.2f} ({low:.2f} to {high:.2f}), on one thread of the "
            f"{latency.kernels} kernels"
        )
        yield from _why_no_faster(profile, latency)


def milliseconds(value: float) -> str:
    return f"{text.number(value, 3)} ms"


def _why_no_faster(profile: Profile, latency: Latency) -> Iterator[str]:
    graph = profile.other.graph
    is_integer = any(kernel_of(each, graph) in _INTEGER for each in graph.operators.values())
    if latency.ratio < _NO_FASTER or not is_integer or TARGETS[profile.other.target].is_device:
        return
    before, after = (estimated_time(g, DEFAULT_TARGET) for g in (profile.reference.graph, graph))
    if before == after:  # It was quantized already, and computes as it did.
        return
    verdict = "It is slower" if latency.ratio > _SLOWER else "It is no faster"
    cuts = [each for each in profile.other.cuts if kernel_of(each.operator, graph) in _INTEGER]
    groups = [each for each in alike(cuts) if sum(cut.time for cut in each) > _MUCH * after]
    if groups:
        kinds = text.listing(dict.fromkeys(each[0].operator.display_kind for each in groups))
        yield f"{verdict} than its source: the runtime has no faster integer form of {kinds}."
        for first, *_ in groups:
            yield f"  {first.remedy or first.message}"
    else:
        yield (
            f"{verdict} than its source: on this processor the runtime has no faster integer form "
            "of its layers. XNNPACK's 8-bit kernels gain where a processor has 8-bit dot products "
            "(VNNI, or Arm's dotprod), and little on small layers."
        )


def alike(cuts: Sequence[Cut]) -> list[list[Cut]]:
    """Those of one kind and cause together, with the group that takes longest first."""
    groups = defaultdict(list)
    for cut in cuts:
        groups[cut.operator.display_kind, cut.reason.facts["why"]].append(cut)
    return sorted(groups.values(), key=lambda group: -sum(cut.time for cut in group))


def cut_line(group: Sequence[Cut]) -> str:
    first = group[0]
    more = f"The same holds for {len(group) - 1:,} more." if len(group) > 1 else ""
    return " ".join(filter(None, (first.message, more, first.remedy)))


def peak_lines(arena: Arena) -> Iterator[str]:
    yield f"It needs {arena.description}; {arena.persistent_bytes:,} hold records and states."
    if arena.peak_operator:
        yield f"The most is live at {arena.peak_operator.label}:"
        for each in arena.peak_tensors:
            form = f"{each.dtype} {text.shape(each.shape)}"
            yield f"  {tensor_bytes(each):>10,}  {each.name or each.id} ({form})"
        if arena.peak_scratch_bytes:
            yield f"  {arena.peak_scratch_bytes:>10,}  the kernel's scratch memory"
