"""A bundle opens on its largest model, offers the others, and is exported whole."""

from support.bundles import task_bytes, task_members
from support.models import Net


def test_one_model_or_all_go_back_into_the_bundle(user, new_user, classifier, tmp_path):
    net = Net()
    small = net.save(tmp_path / "small.tflite", net.dense(net.input((1, 40)), 40)).read_bytes()
    members = {"<b>small": small, "large.tflite": classifier[0].read_bytes()}
    (path := tmp_path / "both.task").write_bytes(task_bytes(members))

    def changed(export):
        found = task_members(export.read_bytes())
        return [name for name, content in members.items() if found[name][0] != content]

    user.drop(path, classifier[1])
    assert "holds 2 models, and this is large.tflite" in user.banner("bundle")
    user.export(tmp_path / "one.task")
    assert changed(tmp_path / "one.task") == ["large.tflite"] and "bundle of" in user.banner(
        "export"
    )

    user.window.commands.bundle_models.actions()[0].trigger()
    user.wait()
    assert user.document.sources.model == path / "<b>small"
    assert new_user().window.store.recent[0].model == path / "<b>small"
    user.document.set("mode", "dynamic")
    user.press("Ctrl+E")
    user.click(user.window.exporter.dialog.whole_bundle)
    user.will_choose(tmp_path / "all.task")
    user.click(user.window.exporter.dialog.save)
    assert changed(tmp_path / "all.task") == list(members)
