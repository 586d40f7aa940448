"""The folder of a run: what it is, its log and its checkpoint. Only rank 0 touches it."""

import hashlib
import json
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from pysleep.errors import InputError
from pysleep.files import check_folder, replacing
from pysleep.format1 import migrate_run
from pysleep.training import ranks
from pysleep.training.distributed import on_first_rank

Record = dict[str, float]
FORMAT = 2
# These change how a run proceeds and not what it learns, so they may differ when it resumes.
FREE_SETTINGS = {
    "compile",
    "cuda_graphs",
    "backend",
    "log_every",
    "validations",
    "checkpoint_minutes",
    "activation_checkpointing",
}
_UNREADABLE = ("cohort", "initial_model")
_DAMAGE = (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError, SafetensorError)


@dataclass(frozen=True)
class Checkpoint:
    step: int
    log: list[Record]
    state: dict[str, Tensor]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = path / "run.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.log = path / "metrics.jsonl"
        self.curves = path / "curves.png"
        self.model = path / "config.json"  # marks a finished run

    def refuse_strangers(self) -> None:
        """Raise if the folder holds anything but a run, or cannot be made. This comes before the long work."""
        if self.description.is_file():
            self._stored_identity()
        elif self.path.is_file() or any(self.path.glob("[!.]*")):
            raise InputError(f"{self.path} already exists and is not a pysleep run. Choose another `out`.")
        check_folder(self.path)

    @contextmanager
    def claim(self, identity: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this run. A folder with another run in it is refused, and left as it is."""
        with ExitStack() as locks:
            on_first_rank(lambda: self._claim(identity, locks))
            yield

    def _claim(self, identity: dict[str, Any], locks: ExitStack) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            locks.enter_context(FileLock(self.path / ".lock", timeout=0))
        except Timeout:
            raise InputError(f"Another process is training in {self.path}.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written ({error.strerror}). Choose another `out`.") from error
        if not self._has_begun():
            # Not one step is recorded, so a run that ran out of memory can be tried again with other settings.
            with replacing(self.description) as partial:
                partial.write_text(json.dumps({"format": FORMAT, "run": identity, "versions": _versions()}, indent=2))
            return
        stored, identity = self._stored_identity(), json.loads(json.dumps(identity))
        changed = [name for name in identity if name not in FREE_SETTINGS and stored.get(name) != identity[name]]
        if changed:
            name = changed[0]
            values = "" if name in _UNREADABLE else f" ({stored.get(name)!r}, now {identity[name]!r})"
            what = "different modalities" if name == "modalities" else f"a different {name}{values}"
            raise InputError(f"{self.path} holds a run with {what}. Choose another `out`.")
        for left_by_a_kill in self.path.glob(".partial-*"):
            left_by_a_kill.unlink()

    def _has_begun(self) -> bool:
        return self.checkpoint.exists() or self.model.exists() or (self.log.exists() and self.log.stat().st_size > 0)

    def kept_settings(self, recipe: str) -> dict[str, Any]:
        """What a run of an earlier format keeps in place of today's defaults, so that its call still resumes it."""
        stored = self._stored_identity() if self._has_begun() else {}
        kept = stored.get("kept", {}) if stored.get("recipe") == recipe else {}
        return {name: value for name, value in kept.items() if name not in FREE_SETTINGS}

    def _stored_identity(self) -> dict[str, Any]:
        try:
            stored = json.loads(self.description.read_bytes())
            version, identity = int(stored["format"]), dict(stored["run"])
            identity = migrate_run(identity) if version == 1 else identity
        except _DAMAGE as error:
            raise InputError(f"{self.description} is damaged, or does not describe a pysleep run.") from error
        if version > FORMAT:
            raise InputError(f"{self.path} has run format {version}, from a newer pysleep. Upgrade to resume it.")
        return identity

    def read_checkpoint(self) -> Checkpoint | None:
        """The latest checkpoint, on every rank. The log is cut back to it."""
        return on_first_rank(self._read_checkpoint)

    def _read_checkpoint(self) -> Checkpoint | None:
        checkpoint = None
        if self.checkpoint.exists():
            try:
                with safe_open(self.checkpoint, "pt") as file:
                    state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                    notes = file.metadata()
                if notes["sha256"] != _digest(notes["progress"], state):
                    raise ValueError("it does not match its checksum")
                checkpoint = Checkpoint(**json.loads(notes["progress"]), state=state)
            except _DAMAGE as error:
                raise InputError(
                    f"{self.checkpoint} is damaged ({str(error)[:100]}). Delete it to start again."
                ) from error
        self.log.write_text("".join(json.dumps(record) + "\n" for record in (checkpoint.log if checkpoint else [])))
        return checkpoint

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Every rank waits for it: were one to exit first, torchrun would kill the writer."""
        on_first_rank(lambda: self._write_checkpoint(checkpoint))

    def _write_checkpoint(self, checkpoint: Checkpoint) -> None:
        progress = json.dumps({"step": checkpoint.step, "log": checkpoint.log})
        state = {name: tensor.cpu() for name, tensor in checkpoint.state.items()}
        with replacing(self.checkpoint) as partial:
            partial.write_bytes(serialised(state, {"progress": progress, "sha256": _digest(progress, state)}))

    def read_log(self) -> list[Record]:
        try:
            lines = self.log.read_bytes().splitlines() if self.log.exists() else []
            return [dict(json.loads(line)) for line in lines]
        except _DAMAGE as error:
            raise InputError(f"{self.log} is damaged. Delete it: the model does not need it.") from error

    def append_to_log(self, record: Record) -> None:
        if ranks.rank() == 0:
            with self.log.open("a") as file:
                file.write(json.dumps(record) + "\n")


def serialised(state: dict[str, Tensor], notes: dict[str, str] | None = None) -> bytes:
    """As safetensors, from copies: it refuses tensors that share memory, as the weights of a shared module do."""
    return save(
        {name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, tensor in state.items()},
        notes,
    )


def _digest(progress: str, state: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(progress.encode())
    for name, tensor in sorted(state.items()):
        digest.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
        digest.update(tensor.detach().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _versions() -> dict[str, str]:
    names = ("pysleep-fm", "torch", "triton", "numpy")
    found = {name: package.version for name in names for package in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}
