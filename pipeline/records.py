"""What runs and sweeps share: a folder with a versioned record, a lock, and ways to name it."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from filelock import FileLock, Timeout

from vae_tf.errors import InputError

from .folders import read_json, whole_folder, write_json

FORMAT_VERSION = 1
# Leads the id of a record that MLflow has not yet given one.
NEW = "new-"


class Recorded:
    """`<store>/<kind>s/<id>/<kind>.json`, where the id is that of its MLflow run."""

    kind: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.record: dict[str, Any] = read_json(folder / f"{self.kind}.json")

    @classmethod
    def create(cls, store: Path, name: str | None, **record: Any) -> Self:
        """Comes before all else, so that there is something to resume whenever the work stops."""
        if store.exists() and not store.is_dir():
            raise InputError(f"the store {store} is a file; give --store a folder")
        token = uuid.uuid4().hex[:12]
        final = store.resolve() / f"{cls.kind}s" / f"{NEW}{token}"
        basics = {"format_version": FORMAT_VERSION, "token": token, "name": name}
        with whole_folder(final) as folder:
            write_json(folder / f"{cls.kind}.json", basics | {"created": time.time()} | record)
        return cls(final)

    @classmethod
    def all(cls, store: Path) -> list[Self]:
        """Oldest first."""
        found = []
        for file in store.resolve().glob(f"{cls.kind}s/[!.]*/{cls.kind}.json"):
            try:
                found.append(cls(file.parent))
            except FileNotFoundError:
                continue  # Another process has just renamed or removed it.
            except ValueError as error:
                raise InputError(f"{file} is damaged ({error}); remove its folder") from None
        return sorted(found, key=lambda each: each.record["created"])

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def name(self) -> str:
        return self.record["name"] or self.id

    @property
    def store(self) -> Path:
        return self.folder.parent.parent

    @property
    def is_new(self) -> bool:
        return self.id.startswith(NEW)

    @property
    def is_readable(self) -> bool:
        return self.record["format_version"] <= FORMAT_VERSION

    def check_format(self) -> None:
        if not self.is_readable:
            raise InputError(
                f"{self.kind} {self.name} has format version {self.record['format_version']}, but "
                f"this vae-tf reads up to {FORMAT_VERSION}; upgrade vae-tf"
            )

    def update(self, **fields: Any) -> None:
        write_json(self.folder / f"{self.kind}.json", self.record | fields)
        self.record |= fields

    def take_id(self, id: str, **fields: Any) -> None:
        self.update(**fields)
        self.folder = self.folder.rename(self.folder.with_name(id))

    @property
    def lock_file(self) -> Path:
        return self.store / "locks" / self.record["token"]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock however its holder ends."""
        lock = FileLock(self.lock_file)
        try:
            # Long enough to outlast another process's `is_busy`.
            lock.acquire(timeout=2)
        except Timeout:
            raise InputError(
                f"another process is working on {self.kind} {self.name}; wait for it, or stop it"
            ) from None
        try:
            yield
        finally:
            lock.release()

    @property
    def is_busy(self) -> bool:
        if not self.lock_file.exists():
            return False
        try:
            with FileLock(self.lock_file, blocking=False):
                return False
        except OSError as error:  # A store that cannot be written to has nothing running.
            return isinstance(error, Timeout)


Found = TypeVar("Found", bound=Recorded)


def pick(candidates: Sequence[Found], reference: str, store: Path) -> Found:
    """By id, unique prefix of an id, name (the newest of that name) or `latest`."""
    if not candidates:
        raise InputError(f"there are no runs in {store} yet; start one with `vae-tf train`")
    named = [each for each in candidates if reference in (each.name, "latest")]
    matching = named[-1:] or [each for each in candidates if each.id.startswith(reference or " ")]
    if len(matching) != 1:
        problem = f"{len(matching)} runs start with" if matching else "no run matches"
        raise InputError(f"{problem} {reference!r} in {store}; `vae-tf runs` lists them")
    matching[0].check_format()
    return matching[0]
