"""Tickets that the database doesn't have yet, kept as files on this machine.

Each ticket is one file, which is written atomically and never changed, so processes share the folder without
a lock. The file's name holds the time, hashes of the id and the request, and whether it is a spot check. So a
look-up opens only the file that it wants, and even a damaged file can be identified.
"""

import json
import os
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import platformdirs

from uasef_guard.core.errors import InvalidInput, QueueUnavailable
from uasef_guard.core.storage import StrPath, check_format, digest
from uasef_guard.core.threads import PerProcess
from uasef_guard.review.entries import Entry

_FORMAT, _VERSION = "uasef-spool", 1
# The suffix holds the version, so that this release ignores the files of a later one.
_WAITING, _DAMAGED, _UNFINISHED = f".v{_VERSION}", ".damaged", ".unfinished"
_MOST_IN_MEMORY, _SECONDS_TO_WRITE = 10_000, 60
# If the folder can't be listed for one of these reasons, nothing can have been written to it either.
_NO_FOLDER = (FileNotFoundError, NotADirectoryError, PermissionError)


def folder_of(identity: str, root: StrPath | None) -> Path:
    if not isinstance(root, str | os.PathLike | None):
        raise InvalidInput("spool must be the path of a folder.")
    root = root or os.environ.get("UASEF_SPOOL_DIR") or platformdirs.user_state_path("uasef") / "spool"
    return Path(root).expanduser().absolute() / identity


def name_of(entry: Entry) -> str:
    row = entry.row
    kind = "marked" if row["marked"] else "unmarked"
    return f"{entry.at:017.6f}_{digest(row['id'])}_{row['request'] or 'unkeyed'}_{kind}{_WAITING}"


class Spool:
    """Holds entries by name. They stay in memory if they can't be written, or if ``folder`` is None."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._unwritten: PerProcess[dict[str, Entry]] = PerProcess(dict)

    @property
    def in_memory(self) -> int:
        return len(self._unwritten.get())

    def put(self, entry: Entry, *, flush: bool) -> None:
        """Save the entry. Raise ``QueueUnavailable`` if it can't be written to the folder.

        Args:
            flush: Wait for the disk, so that the entry also survives a power cut.
        """
        if self.folder is None:
            self._unwritten.get()[name_of(entry)] = entry
            return
        try:
            _write(self.folder, entry, flush)
            self._unwritten.get().pop(name_of(entry), None)
        except OSError as error:
            fate = "is lost"
            if self.in_memory < _MOST_IN_MEMORY:
                self._unwritten.get()[name_of(entry)] = entry
                fate = "is held in memory, and is lost if this process ends before the database takes it"
            raise QueueUnavailable(
                f"The spool {self.folder} can't be written ({error.strerror}), so the ticket {fate}. "
                "Give spool= or UASEF_SPOOL_DIR a folder that can be written."
            ) from None

    def write_from_memory(self) -> None:
        if self.folder:
            with suppress(OSError):
                for name, entry in self._unwritten.get().copy().items():
                    _write(self.folder, entry, flush=True)
                    self._unwritten.get().pop(name, None)

    def names(self) -> list[str]:
        """The names of the waiting entries, oldest first."""
        return sorted(self._waiting())

    def _waiting(self) -> list[str]:
        # Memory first, since entries move from there to the folder.
        return [*self._unwritten.get().copy(), *self._files(_WAITING)]

    def find(self, *, ticket_id: str | None = None, request: str | None = None) -> tuple[str, Entry] | None:
        """Return the name and the entry of the oldest match for ``request``, or else for ``ticket_id``."""
        part = f"_{request or digest(ticket_id)}_"
        for name in sorted(name for name in self._waiting() if part in name):
            if entry := self.read(name):
                return name, entry
        return None

    def read(self, name: str) -> Entry | None:
        """Return None if the entry has been stored meanwhile, or is damaged. A damaged one is set aside."""
        if (entry := self._unwritten.get().get(name)) or self.folder is None:
            return entry
        try:
            data = json.loads((self.folder / name).read_bytes())
            check_format(data, _FORMAT, _VERSION)
            if data["checksum"] == digest(data["entry"]):
                return Entry(**data["entry"])
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unreadable(error) from None
        except (ValueError, KeyError, TypeError, RecursionError):
            pass
        self.set_aside(name, "It is damaged.")
        return None

    def remove(self, name: str) -> None:
        self._unwritten.get().pop(name, None)
        if self.folder:
            # If this fails, the entry is sent again, and the database ignores the repeated id.
            with suppress(OSError):
                (self.folder / name).unlink()

    def set_aside(self, name: str, cause: str) -> None:
        self._unwritten.get().pop(name, None)
        if self.folder:
            with suppress(OSError):
                (self.folder / name).rename(self.folder / f"{name}{_DAMAGED}")
        warnings.warn(f"A ticket in the spool {self.folder} can't be stored: {name}. {cause}", stacklevel=1)

    def has_damaged(self, request: str) -> bool:
        return any(f"_{request}_" in name for name in self._files(_DAMAGED))

    def damaged_spot_checks(self, since: float, until: float) -> list[str]:
        return [n for n in self._files(_DAMAGED) if "_marked." in n and since <= _time_in(n) < until]

    def purge(self, before: float) -> None:
        """Delete the text that will never be stored: old damaged entries, and what killed writers left."""
        if self.folder is None:
            return
        old = [name for name in self._files(_DAMAGED) if _time_in(name) <= before]
        old += [n for n in self._files(_UNFINISHED) if _time_in(n) <= time.time() - _SECONDS_TO_WRITE]
        try:
            for name in old:
                (self.folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise QueueUnavailable(f"The spool {self.folder} can't be purged ({error.strerror}).") from None

    def _files(self, suffix: str) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if name.endswith(suffix)] if self.folder else []
        except _NO_FOLDER:
            return []
        except OSError as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: OSError) -> QueueUnavailable:
        return QueueUnavailable(f"The spool {self.folder} can't be read ({error.strerror}).")


def _time_in(name: str) -> float:
    try:
        return float(name.partition("_")[0])
    except ValueError:
        return 0


def _write(folder: Path, entry: Entry, flush: bool) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # This fails on a folder that another user made.
    folder.chmod(0o700)
    data = {"format": _FORMAT, "version": _VERSION, "entry": vars(entry), "checksum": digest(vars(entry))}
    handle, unfinished = tempfile.mkstemp(_UNFINISHED, f"{entry.at}_", folder)
    try:
        with os.fdopen(handle, "w", encoding="ascii") as file:
            file.write(json.dumps(data))
            if flush:
                file.flush()
                os.fsync(handle)
        os.replace(unfinished, folder / name_of(entry))
    finally:
        Path(unfinished).unlink(missing_ok=True)
    if flush and os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
