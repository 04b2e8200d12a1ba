"""The data dialog with recordings."""

import numpy as np
import soundfile

from support.models import Net


def test_a_recording_is_previewed_at_the_rate_that_is_typed(user, tmp_path):
    net = Net()
    user.drop(net.save(tmp_path / "model.tflite", net.dense(net.input((1, 400), "x"), 2)))
    soundfile.write(tmp_path / "a.wav", np.sin(np.arange(800) / 7) / 2, 8000)
    dialog = user.choose_data(tmp_path / "a.wav")
    assert "2 samples" in user.read(dialog) and "waveform at 8,000 Hz" in user.read(dialog)
    assert not dialog.form.editors["data.resize"].isVisible()

    user.type(dialog.form.editors["data.sample_rate"], "16000")
    assert "4 samples" in user.read(dialog) and "assumed" not in user.read(dialog)
    user.click(dialog.use)
    assert user.document.recipe.settings.data_sample_rate == 16000
