"""The error of a resumed run whose user code no longer reproduces its checkpoints."""

from emdcli.runtime.errors import InputError


class ReplayMismatch(InputError):
    """Raised before any work, so the run keeps its status and its results."""

    def __init__(self, subject: str, evidence: str) -> None:
        super().__init__(subject, evidence)

    def __str__(self) -> str:
        subject, evidence = self.args
        return (
            f"the {subject} has changed since the run began: {evidence}. Resuming would mix two experiments; "
            f"restore the {subject}, or start a new run"
        )
