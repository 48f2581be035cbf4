"""The cache folder: where it lies, which of its files are in use, and keeping it within its limit."""

import os
import secrets
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from relightlab.errors import RelightError

DEFAULT_LIMIT_GB = 20
#: Nothing else is ever removed, since RELIGHTLAB_CACHE may name a folder with other things in it.
_OURS = ("captures/{}*.safetensors", "captures/.{}*.partial", "digests/{}.json")


def cache_folder() -> Path:
    return Path(os.environ.get("RELIGHTLAB_CACHE") or platformdirs.user_cache_dir("relightlab")).expanduser()


def cache_limit() -> int:
    """Return how many bytes the cache may keep."""
    text = os.environ.get("RELIGHTLAB_CACHE_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return round(float(text) * 1e9)
    raise RelightError(f"RELIGHTLAB_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 50.")


class Lease:
    """While it lives, no process removes these files. A lock tells that, so a killed process holds nothing."""

    def __init__(self, files: Iterable[Path]) -> None:
        listing = _leases() / f"{secrets.token_hex(8)}.txt"
        lock = FileLock(listing.with_suffix(".lock"), thread_local=False)
        with FileLock(_leases() / "all.lock"):
            lock.acquire()
            weakref.finalize(self, _release, listing, lock, os.getpid())
            listing.write_text("\n".join(_key(path) for path in files), "ascii")


def _release(listing: Path, lock: FileLock, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            listing.unlink(missing_ok=True)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)


@dataclass(frozen=True)
class Usage:
    """The bytes that the cache holds, those of them that are in use, and those that were just removed."""

    total: int
    in_use: int
    removed: int


def trim_cache(limit: float) -> Usage:
    """Remove the files that were used longest ago until `limit` bytes are left, or only files in use."""
    with FileLock(_leases() / "all.lock"):
        leased, files = _leased(), {}
        for pattern in _OURS:
            for path in cache_folder().glob(pattern.format("[0-9a-f]" * 20)):
                with suppress(FileNotFoundError):
                    files[path] = path.stat()
        total = before = sum(stat.st_size for stat in files.values())
        for path in sorted(files, key=lambda path: files[path].st_atime_ns):
            if total > limit and _key(path) not in leased:
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
                total -= files[path].st_size
    in_use = sum(stat.st_size for path, stat in files.items() if _key(path) in leased)
    return Usage(total, in_use, before - total)


def _leased() -> set[str]:
    keys: set[str] = set()
    for listing in _leases().glob("[0-9a-f]" * 16 + ".txt"):
        lock = FileLock(listing.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            with suppress(FileNotFoundError):
                keys.update(listing.read_text("ascii").split())
        else:
            _release(listing, lock, os.getpid())
    return keys


def _key(path: Path) -> str:
    """Return the part of the name that a file shares with its scratch file."""
    return path.name.lstrip(".").partition(".")[0]


def _leases() -> Path:
    (folder := cache_folder() / "leases").mkdir(parents=True, exist_ok=True)
    return folder
