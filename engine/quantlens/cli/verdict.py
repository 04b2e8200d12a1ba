"""A verdict in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from quantlens.cli.output import say, say_table

if TYPE_CHECKING:
    from quantlens.explain import Hurt
    from quantlens.metrics import Verdict

_MOST_HURT = 10


def say_verdict(verdict: "Verdict | None") -> None:
    if verdict is None:
        return
    say(verdict.sentence)
    say(verdict.task.why)
    if worst := verdict.worst:
        say(f"Worst samples: {', '.join(f'{name} ({value:.0f})' for name, value in worst)}")


def say_hurt(ranking: Sequence["Hurt"]) -> None:
    if ranking:
        say("\nWhat hurt, as each tensor's predicted share of the loss in the task:")
        rows = [(f"{each.share:.0%}", each.cause, each.name) for each in ranking[:_MOST_HURT]]
        say_table([("share", "cause", "tensor"), *rows], "  ")
