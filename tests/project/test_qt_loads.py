"""Where Qt cannot load, this test stands for all of tests/gui, and says what is missing."""


def test_qt_starts_with_no_display(needs_qt, request):
    assert request.getfixturevalue("qapp").platformName() == "offscreen"
