"""The `quantlens` entry point. Qt is imported only once it is clear that the window is wanted."""

from quantlens.cli.group import run


def main() -> None:
    run()
