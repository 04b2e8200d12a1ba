"""Ranges go out of the window, and come back as rules."""

import json


def test_an_import_names_unknown_tensors_and_is_undone_at_once(user, classifier, tmp_path):
    path, commands = tmp_path / "ranges.json", user.window.commands
    user.drop(*classifier)
    user.will_choose(path)
    commands.export_ranges.trigger()
    user.wait()
    assert user.banner("export") == "Wrote 7 ranges to ranges.json."

    path.write_text(json.dumps(json.loads(path.read_text()) | {"image": [-9, 9], "<b>": [0, 1]}))
    commands.import_ranges.trigger()
    user.wait()
    assert "lacks: '<b>'" in user.banner("error") and not user.document.recipe.rules

    user.click(user.button("Import the others"))
    assert user.snapshot.decision(user.snapshot.find("image")).range == (-9, 9)
    assert user.banner("export").startswith("Imported 6 ranges") and not user.banner("error")
    user.press("Ctrl+Z")
    assert not user.document.recipe.rules
