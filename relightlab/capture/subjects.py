"""The manifest's names of people and captures, matched with the folders, so that nobody is in two splits."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import PurePosixPath
from typing import Any

from relightlab.capture.filenames import casefold
from relightlab.capture.manifest import Manifest
from relightlab.errors import RelightError, suggest


class Subjects:
    """Whom each capture shows, its groups, and the split.

    `folders` gives, for each capture's name, the subject that its path names. `others` are the names of the
    folders that are there, be they captures or not.
    """

    def __init__(self, manifest: Manifest, folders: Mapping[str, str], others: Collection[str]) -> None:
        self._others = others
        self._aliases = {name: _aliases(name, folder) for name, folder in folders.items()}
        #: What the manifest names and the folder lacks, as in a copy of a part of the data.
        self.absent: list[str] = []
        #: By capture. Names that differ only in letter case or Unicode form are one person.
        self.person = self._people(manifest.subjects, folders)
        people = set(map(_key, self.person.values()))
        for name, aliases in self._aliases.items():  # from here on, a person's name means that person
            wider = [alias for alias in aliases if _key(alias) not in people or alias == name]
            self._aliases[name] = [self.person[name], *wider]
        #: By capture. Its own labels override its subject's.
        self.groups = self._groups(manifest.groups)
        #: The people of each list in the manifest's split. A folder's name stands for whom it shows.
        self.split = self._split(vars(manifest.split) if manifest.split else {})

    def _people(self, table: dict[str, str], folders: Mapping[str, str]) -> dict[str, str]:
        named = self._entries("subjects", table)
        unnamed = {folders[name] for name in folders if not named[name]}
        for key in self._unmatched("subjects", table):
            if unnamed:  # however unlike their names are, any of these may be the one that was meant
                raise _unknown("subjects", key, unnamed)
        people = {name: named[name][-1] if named[name] else folders[name] for name in folders}
        spelling = {_key(person): person for person in sorted(people.values(), reverse=True)}
        return {name: spelling[_key(person)] for name, person in people.items()}

    def _groups(self, table: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        keys = set(map(_key, table))
        unlabelled = {alias for own in self._aliases.values() for alias in own if _key(alias) not in keys}
        for key in self._unmatched("groups", table):
            _refuse_if_near("groups", key, [p for p in unlabelled if p.count("/") == key.count("/")])
        return {
            name: {group: label for labels in entries for group, label in labels.items()}
            for name, entries in self._entries("groups", table).items()
        }

    def _split(self, lists: dict[str, list[str]]) -> dict[str, set[str]]:
        shown: dict[str, set[str]] = {}
        for name, aliases in self._aliases.items():
            for alias in aliases:
                shown.setdefault(_key(alias), set()).add(self.person[name])
        shown |= {_key(person): {person} for person in self.person.values()}
        split = {
            part: {person for name in names for person in shown.get(_key(name), ())}
            for part, names in lists.items()
        }
        unlisted = set(self.person.values()).difference(*split.values())
        for part, names in lists.items():
            for key in self._unmatched(f"split.{part}", names):
                _refuse_if_near(f"split.{part}", key, unlisted)
        return split

    def _entries(self, section: str, table: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Look up each capture's aliases in `table`, under that very name or in another letter case."""
        spellings: dict[str, list[str]] = {}
        for key in table:
            spellings.setdefault(_key(key), []).append(key)
        found: dict[str, list[Any]] = {name: [] for name in self._aliases}
        for name, aliases in self._aliases.items():
            for alias in aliases:
                keys = [alias] if alias in table else spellings.get(_key(alias), [])
                if any(table[key] != table[keys[0]] for key in keys):
                    raise RelightError(f"`{section}` has both `{keys[0]}` and `{keys[1]}`. Keep one.")
                found[name] += [table[key] for key in keys[:1]]
        return found

    def _unmatched(self, section: str, keys: Iterable[str]) -> list[str]:
        """The keys that name no capture, nor a folder that was passed over."""
        known = {_key(alias) for aliases in self._aliases.values() for alias in aliases}
        missing = [key for key in keys if _key(key) not in known]
        self.absent += missing
        return [key for key in missing if key not in self._others]


def _key(name: str) -> str:
    return casefold(name).replace("\\", "/").strip("/ ")


def _aliases(name: str, folder: str) -> list[str]:
    """The names under which a manifest may list a capture, from the widest to its own."""
    above = [str(parent) for parent in reversed(PurePosixPath(name).parents[:-1])]
    return list(dict.fromkeys([*above[:1], folder, *above[1:], name]))


def _refuse_if_near(section: str, key: str, candidates: Collection[str]) -> None:
    if get_close_matches(_key(key), map(_key, candidates), n=1):
        raise _unknown(section, key, candidates)


def _unknown(section: str, key: str, candidates: Collection[str]) -> RelightError:
    return RelightError(
        f"`{section}` names `{key}`, which is not in the folder. {suggest(key, candidates)} "
        "Correct the name, or remove it."
    )
