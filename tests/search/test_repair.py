"""The search's result as single steps."""

from quantlens.recipe import Recipe, Rule
from quantlens.search.repair import as_steps
from quantlens.workspace import Choice
from support.models import Net
from support.quantizing import measured


def test_the_last_step_plans_what_the_search_chose_and_alike_rules_are_one_step(tmp_path):
    net = Net()
    x = net.input((1, 8), "x")
    for number in range(12):
        x = net.dense(x, 8, f"layer{number}")
    workspace = measured(tmp_path, net, x)
    modes = {"*": "dynamic", "layer0": "float16"}
    modes |= {f"layer{number}": "weight_only" for number in range(1, 11)}
    rules = tuple(Rule.parse({"tensor": name, "mode": mode}) for name, mode in modes.items())
    choice = Choice({"min_elements": 0}, rules)
    start = Recipe().with_rule(Rule.parse({"tensor": "layer5", "mode": "float"}))

    steps = as_steps(choice, start)
    assert [len(each.rules) for each in steps] == [1, 1, 2, 3, 4]
    chosen, stepped = (
        workspace.snapshot(each).plan for each in (choice.applied_to(start), steps[-1])
    )
    assert [each.mode for each in stepped.operators.values()] == [
        *("float16", *["weight_only"] * 4, "float", *["weight_only"] * 5, "dynamic")
    ]
    assert [each.encoding for each in chosen.reads.values()] == [
        each.encoding for each in stepped.reads.values()
    ]
    assert as_steps(Choice(), start) == []
