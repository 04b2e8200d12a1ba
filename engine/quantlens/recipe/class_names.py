"""The kind of the setting data.class_names."""

from quantlens.recipe.kinds import ColumnNames, parse_list

SORTED = "sorted"


class ClassNames(ColumnNames):
    """A list of names. As text, it has commas between them or, like a label file, one a line."""

    def parse(self, value: object) -> tuple[str, ...]:
        if value is None or str(value).strip().lower() in ("none", "", "[]"):
            return ()
        if isinstance(value, str) and "\n" in value.strip():
            value = value.strip().splitlines()
        names = parse_list(value)
        if not all(isinstance(name, str | int) and str(name).strip() for name in names):
            raise ValueError(f"a list of class names, {SORTED}, or none")
        return tuple(str(name).strip() for name in names)

    def text(self, value: tuple[str, ...]) -> str:
        separator = "\n" if any("," in name for name in value) else ", "
        return separator.join(value) or "none"
