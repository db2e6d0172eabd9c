"""The result of teaching or correcting an object."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class TeachResult:
    """The views that a call added, dropped and moved. `str` gives a message for the user.

    Augmented copies are not included in any attribute.

    Attributes
    ----------
    label : str
    kept, blurred, duplicates : int
        The numbers of views that were added, and that were dropped for each reason.
    forgotten : tuple of str
        The labels that a correction left with no views.
    session : int or None
        The session of the new views, or else the last that was moved. None if there is neither.
    views : tuple of int
        The ids of the views that `label` gained.
    moved : int
        The number of views that a correction took from the labels in `moved_from`.
    """

    label: str
    kept: int
    blurred: int = 0
    duplicates: int = 0
    forgotten: tuple[str, ...] = ()
    session: int | None = field(default=None, compare=False)
    views: tuple[int, ...] = field(default=(), compare=False)
    moved: int = 0
    moved_from: tuple[str, ...] = ()

    def __str__(self) -> str:
        sentences = []
        if self.moved:
            sources = format_labels(self.moved_from)
            sentences.append(f"Moved {format_views(self.moved)} from {sources} to '{self.label}'.")
        if self.kept:
            counts = {"blurred": self.blurred, "repeated": self.duplicates}
            dropped = " and ".join(f"{count} {reason}" for reason, count in counts.items() if count)
            note = f" (skipped {dropped})" if dropped else ""
            sentences.append(f"Taught '{self.label}' from {format_views(self.kept, 'new ')}{note}.")
        elif not self.moved:
            sentences.append(f"'{self.label}' already has these views; turn it to teach others.")
        sentences += [f"Forgot '{label}', which had no other views." for label in self.forgotten]
        return " ".join(sentences)


def format_views(count: int, adjective: str = "") -> str:
    """Return "1 view" or "2 views", with `adjective` before the noun."""
    return f"{count} {adjective}view{'s' * (count != 1)}"


def format_labels(labels: tuple[str, ...]) -> str:
    """Return a few quoted `labels`, or their number if there are many."""
    return (
        " and ".join(f"'{label}'" for label in labels)
        if len(labels) < 4
        else f"{len(labels)} objects"
    )
