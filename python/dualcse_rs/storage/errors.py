"""The error for a damaged index."""

from pathlib import Path


class DamagedError(OSError):
    """A file of an index is not as it was written."""

    def __init__(self, path: Path, problem: object) -> None:
        self.problem = f"{path} is damaged: {problem}."
        advice = "Restore the index from a backup, or index the original files into a new folder."
        if path.suffix != ".sqlite":
            advice = (
                "The texts are kept apart, so `dualcse index DIR NEW_DIR` can rebuild the index."
            )
        super().__init__(f"{self.problem} {advice}")
        self._arguments = (path, str(problem))

    def __reduce__(self) -> tuple[type["DamagedError"], tuple[Path, str]]:
        return type(self), self._arguments
