"""Versioned files: written whole and atomically, or appended to line by line."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

from pydantic import BaseModel, ValidationError

from uasef_guard.core.errors import GuardError, InvalidInput

StrPath: TypeAlias = str | os.PathLike[str]
Model = TypeVar("Model", bound=BaseModel)


def digest(data: Any) -> str:
    """A short, stable fingerprint of JSON-like data."""
    text = json.dumps(data, sort_keys=True, default=lambda value: type(value).__name__)
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def write_atomically(path: Path, text: str) -> None:
    """Leave either the old file or the whole new one, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def check_format(header: Any, name: str, version: int) -> None:
    """Raise ValueError unless the header is of this format, in a version that can be read."""
    if not isinstance(header, dict) or header.get("format") != name:
        raise ValueError(f'it is not a "{name}" file')
    found = header.get("version")
    if type(found) is not int or found < 1:
        raise ValueError("it has no valid format version")
    if found > version:
        raise ValueError(f"it has format version {found}; upgrade uasef-guard, which reads up to {version}")


def cause_of(error: Exception) -> str:
    """Why a file could not be read, quoting none of it."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        return f"{'.'.join(map(str, first['loc']))}: {message}".removeprefix(": ")
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON at line {error.lineno} ({error.msg})"
    return str(error)


def validated(kind: type[Model], data: Any, what: str) -> Model:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise InvalidInput(f"Can't use {what}: {cause_of(error)}.") from None


class Journal:
    """A JSON Lines file with a header line. Write to it within ``held``, and from one thread at a time."""

    def __init__(self, path: StrPath, name: str, version: int) -> None:
        self.path = Path(path)
        self._format = {"format": name, "version": version}
        self._name, self._version = name, version

    @contextmanager
    def held(self, seconds: float = 0) -> Iterator[None]:
        """Keep other writers out. The operating system lets go of the lock if the process is killed."""
        from filelock import FileLock, Timeout

        path = self.path.resolve()
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            yield
            return
        lock = FileLock(path.with_name(f".{path.name}.lock"), seconds, mode=0o600, thread_local=False)
        try:
            acquired = lock.acquire()
        except Timeout:
            raise GuardError(
                f"{self.path} is in use by another writer. Wait for it to finish, or use another file."
            ) from None
        with acquired:
            yield

    def read(self) -> tuple[dict[str, Any] | None, list[Any]]:
        """The header (None for a new file) and the entries. Raises ValueError for any other file."""
        lines = (self.path.read_bytes() if self.path.exists() else b"").split(b"\n")
        entries = []
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                entries.append(json.loads(line))
            except ValueError:
                if not entries:
                    raise ValueError(f'it is not a "{self._name}" file') from None
                # A crash or a full disk leaves the beginning of an entry, which was never counted as written.
                if number < len(lines) and not b'{"'.startswith(line[:2]):
                    raise ValueError(f"line {number} is damaged; delete that line to go on") from None
        if not entries:
            return None, []
        check_format(entries[0], self._name, self._version)
        return entries[0], entries[1:]

    def start(self, header: Mapping[str, Any]) -> None:
        """Create the file with this header."""
        write_atomically(self.path.resolve(), json.dumps({**self._format, **header}) + "\n")

    def upgrade(self) -> None:
        """State this version in the header of an older file, so that an older release refuses it."""
        header, entries = self.read()
        if header is not None and header["version"] < self._version:
            lines = [json.dumps(header | self._format), *map(_compact, entries)]
            write_atomically(self.path.resolve(), "\n".join(lines) + "\n")

    def append(self, entry: Mapping[str, Any]) -> None:
        """Add an entry, which is with the operating system when this returns."""
        line = _compact(entry).encode() + b"\n"
        with self.path.open("r+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                _end_last_line(file)
            file.write(line)


def _compact(entry: Any) -> str:
    return json.dumps(entry, separators=(",", ":"))


def _end_last_line(file: BinaryIO) -> None:
    """Give it its line end if it is whole, and remove it if a write was cut short."""
    file.seek(0)
    whole, end, last = file.read().rpartition(b"\n")
    try:
        json.loads(last)
    except ValueError:
        file.seek(file.truncate(len(whole) + len(end)))
    else:
        file.write(b"\n")
