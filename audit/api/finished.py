"""A folder that a run has finished, opened by the workflow that wrote it. It does not import torch."""

from collections.abc import Iterator
from contextlib import contextmanager

from fourworld._audit.api.workflows import WORKFLOWS, Result
from fourworld._audit.runs.changes import Changes, alpha_warnings
from fourworld._audit.runs.editions import Editions
from fourworld._audit.runs.folder import RunFolder
from fourworld._audit.runs.frozen import Frozen
from fourworld._audit.verification.consistency import Inconsistent, check_exhibits, require
from fourworld._audit.verification.reports import check_not_newer

# What reading JSON that does not fit its purpose can raise.
MISFITS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


@contextmanager
def blaming_the_manifest(folder: RunFolder) -> Iterator[None]:
    """The checks name most faults. The other side may have written the manifest, so any other is bad input too."""
    try:
        yield
    except Inconsistent as error:
        raise folder.damaged(str(error)) from error
    except MISFITS as error:
        raise folder.damaged(f"its parts do not fit together: {error!r}") from error


class FinishedRun:
    """A folder whose manifest agrees with itself and with its observations."""

    def __init__(self, folder: RunFolder) -> None:
        if (kind := folder.kind()) not in WORKFLOWS:
            raise folder.damaged(f"kind: {kind!r} is unknown to this version")
        self.folder, self.workflow = folder, WORKFLOWS[kind]
        self.manifest = self.workflow.read(folder)
        observations = folder.observations(self.manifest)
        with blaming_the_manifest(folder):
            check_not_newer(Editions.of(self.manifest.versions), folder.manifest_path)
            folder.check_plan_is_intact()
            check_exhibits(self.manifest)
            self.workflow.check(self.manifest, observations)
        folder.check_outcomes_are_intact()

    def analyse(self, changes: Changes) -> Result:
        with blaming_the_manifest(self.folder):
            require(changes.keys() <= set(self.workflow.changeable), "changes", "its report has ones that none can")
            result: Result = self.workflow.analyse(self.folder, **changes)
        return result.model_copy(update={"warnings": (*alpha_warnings(self.manifest, changes), *result.warnings)})

    def page(self, result: Frozen) -> dict[str, bytes]:
        with blaming_the_manifest(self.folder):
            return self.workflow.page(result)
