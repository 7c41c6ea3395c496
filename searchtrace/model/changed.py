"""Does what `dataclasses.replace` does, several times as fast. A short flow would spend a tenth of its time there."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataclasses import replace as changed  # So that names and types are checked
else:

    def changed(original, /, **changes):
        """Use this only for a class with no cached property, and no check that the new values could fail."""
        new = object.__new__(type(original))
        vars(new).update(vars(original), **changes)
        return new


__all__ = ["changed"]
