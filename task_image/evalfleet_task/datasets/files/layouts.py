"""Choosing, by their names alone, the files of a folder or a Hub repository that hold a subset's split.

The `datasets` library is not used for this. It takes half a set of shards, or one of two candidate files,
without a word, follows a README's paths out of the folder, and knows no subsets but a README's configs.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

from evalfleet_api.text import listing, quote
from evalfleet_task.datasets.files.cards import DEFAULT, Config, LayoutError, default_config, matching

# The Hub recognises a file's split by these words in its name.
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "dev", "val"},
    "test": {"test", "testing", "eval", "evaluation"},
}
_ANY_SPLIT_WORD = {word for words in _SPLIT_WORDS.values() for word in words}
# The other words are also parts of subjects' names, such as web_dev and personal_training.
_SURE_SPLIT_WORDS = {"train", "val", "valid"}
_FILLER_WORDS = {"", "data", "dataset", "set", "split", "part", "v"}
_NOT_ROWS = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_COUNTED_SHARD = re.compile(r"(.*)-(\d+)-of-(\d+)(?:-[0-9a-f]+)?\.")
_NUMBERED_SHARD = re.compile(r"(.*[-_/]|)\d{3,}(?<!\D(?:19|20)\d\d)(\..*)")


@dataclass(frozen=True)
class Layout:
    # The paths of all files, relative to the top, with slashes.
    names: Sequence[str]
    endings: Sequence[str]
    # The split that a file such as astronomy.csv holds, which is named only after its subset.
    main_split: str
    # The config to read when no subset is named.
    config: str | None = None
    # The configs that a README declares.
    configs: Mapping[str, Config] = field(default_factory=dict)
    # True if the manifest names subsets. They are then read even beside a file for the whole dataset.
    by_subset: bool = False
    # True for a Hub repository or a copy of one, where piqa_valid.parquet is the split validation.
    is_of_hub: bool = False
    # True for a local copy, which may keep its only config at the top.
    is_copy: bool = True

    def subsets(self, split: str) -> list[str]:
        if not self.by_subset and (self.config or self._candidates(None, split)):
            return []
        if self.configs:
            if not self.by_subset and default_config(self.configs):
                return []
            return sorted(name for name in self.configs if self._candidates(name, split))
        names = {folder.partition("/")[0] for folder in self._folders if folder}
        top = self._folders.get("", {})
        # Beside train.csv, valid.csv is a split and no subset.
        if self.by_subset or (self.is_copy and not any(map(_has_split_word, top))):
            names |= set(top)
        return sorted(name for name in names if self._candidates(name, split))

    def files(self, subset: str | None, split: str) -> list[str]:
        """Raises LayoutError if the split's files are missing, incomplete or ambiguous."""
        found = self._candidates(subset, split)
        if self.configs:
            found = self._checked_against_card(found, subset, split)
        elif not found:
            raise LayoutError(self._why_missing(subset or self.config, split))
        elif len(found) > 1 and len(set(map(_shard_set, found))) > 1:
            raise _ambiguity(found, split)
        _require_all_shards(found)
        return found

    def unused(
        self, scored: Set[str], split: str, shot_split: str | None, *, is_split_named: bool
    ) -> list[str]:
        """The files of rows that are not among `scored`, and that no name marks as another split."""
        is_whole = not self.subsets(split)
        if self.configs or (is_whole and is_split_named):
            return []
        others = (_ANY_SPLIT_WORD | _words(shot_split or "")) - _words(split.lower()) - {""}
        tops = {name.partition("/")[0] for name in scored}
        plain = _FILLER_WORDS.union(*(_words(name.lower().replace("/", "-")) for name in scored))
        left = []
        for folder, stems in self._folders.items():
            top = folder.partition("/")[0]
            # Whatever its files are named, such a folder may be a subset that lacks the split.
            lacks_split = not is_whole and top and top not in tops and top.lower() not in others
            is_beside_named_split = is_split_named and top in tops
            for stem, names in stems.items():
                is_other = any(_names_a_split(part, others, plain) for part in [*folder.split("/"), stem])
                if lacks_split or not (is_other or is_beside_named_split):
                    left += [name for name in names if name not in scored]
        return left

    @cached_property
    def _folders(self) -> dict[str, dict[str, list[str]]]:
        """The files of rows, by folder and by name without the ending."""
        folders: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        for name in sorted(self.names):
            folder, file = posixpath.split(name)
            ending = self._ending(file)
            # ~$ starts the lock of a workbook that is open.
            if ending and file not in _NOT_ROWS and not re.search(r"(^|/)(\.|__|~\$)", name):
                folders[folder].setdefault(file[: -len(ending)], []).append(name)
        return dict(folders)

    def _ending(self, name: str) -> str | None:
        return next((ending for ending in self.endings if name.lower().endswith(ending)), None)

    def _in(self, *folder: str) -> dict[str, list[str]]:
        return self._folders.get(posixpath.join(*folder).rstrip("/"), {})

    def _candidates(self, subset: str | None, split: str) -> list[str]:
        if self.configs:
            config = self.configs.get(subset or self.config or default_config(self.configs) or "")
            return self._declared(config, split) if config else []
        if name := subset or self.config:
            alone = self._in("").get(name, []) if split == self.main_split else []
            found = self._named(name, split) + alone
            if found or subset or not (self.is_copy or name == DEFAULT):
                return found
        found = self._named("", split) + self._named(DEFAULT, split)
        return found or (self._guessed("", split) if self.is_of_hub else [])

    def _named(self, folder: str, split: str) -> list[str]:
        shard = re.compile(rf"{re.escape(split)}-\d.*")
        found = list(self._in(folder).get(split, []))
        for stems in (self._in(folder), self._in(folder, "data")):
            found += [name for stem, names in stems.items() if shard.fullmatch(stem) for name in names]
        return found + [name for names in self._in(folder, split).values() for name in names]

    def _guessed(self, folder: str, split: str) -> list[str]:
        stems = [*self._in(folder).items(), *self._in(folder, "data").items()]
        if split == self.main_split == "train" and not any(_has_split_word(stem) for stem, _ in stems):
            return [name for _, names in stems for name in names]
        words = _SPLIT_WORDS.get(split, {split})
        return [name for stem, names in stems if words & _words(stem) for name in names]

    def _declared(self, config: Config, split: str) -> list[str]:
        if config.patterns is None:
            return self._named(config.folder, split) or self._guessed(config.folder, split)
        found = (name for pattern in config.patterns.get(split, ()) for name in matching(pattern, self.names))
        return [name for name in dict.fromkeys(found) if self._ending(name)]

    def _checked_against_card(self, found: list[str], subset: str | None, split: str) -> list[str]:
        name = subset or self.config or default_config(self.configs)
        if name is None:
            raise LayoutError(f"no config has the split {quote(split)} for all; name one in hub.config")
        if name not in self.configs:
            raise LayoutError(f"there is no config {quote(name)}; use one of {listing(self.configs)}")
        patterns = self.configs[name].patterns
        if patterns is not None and split not in patterns:
            raise LayoutError(f"config {quote(name)} has no split {quote(split)}; use {listing(patterns)}")
        for pattern in patterns[split] if patterns else ():
            if not any(map(self._ending, matching(pattern, self.names))):
                raise LayoutError(f"README.md names {quote(pattern)}, but no file of rows matches; add it")
        if not found:
            raise LayoutError(self._why_missing(self.configs[name].folder, split))
        if len(set(map(self._ending if patterns else _shard_set, found))) > 1:
            raise _ambiguity(found, split)
        return found

    def _why_missing(self, folder: str | None, split: str) -> str:
        if not self._folders and any(name.endswith(".py") for name in self.names):
            return (
                "its rows come from a script, which is never run; set hub.revision to refs/convert/parquet, "
                "or name a copy of the rows in path"
            )
        inside = [name for name in self.names if folder and name.startswith(f"{folder}/")]
        there = inside or {name.partition("/")[0] for name in self.names if not name.startswith(".")}
        wanted = quote(posixpath.join(folder or "", f"{split}.jsonl"))
        remedy = "add it, or set split or subsets to what is there"
        return f"there is no {wanted} or the like, only {listing(sorted(there))}; {remedy}"


def _words(stem: str) -> set[str]:
    return set(re.split(r"[-._ 0-9]+", stem))


def _has_split_word(stem: str) -> bool:
    return not _ANY_SPLIT_WORD.isdisjoint(_words(stem))


def _names_a_split(name: str, splits: Set[str], plain: Set[str]) -> bool:
    """`plain` holds the words that may stand beside a split's, without making a subject's name of it."""
    words = _words(re.sub(r"-\d+-of-\d+.*", "", name.lower()))
    found = words & splits
    return bool(found & _SURE_SPLIT_WORDS or (found and words - found <= plain))


def _shard_set(name: str) -> object:
    """A key that the shards of one split share, and no other two files do."""
    if found := _COUNTED_SHARD.match(name):
        return found[1], found[3], name[found.end() :]
    found = _NUMBERED_SHARD.fullmatch(name)
    return found.groups() if found else name


def _ambiguity(names: Iterable[str], split: str) -> LayoutError:
    return LayoutError(
        f"the split {quote(split)} could be any of {listing(names)}; keep one, or name it in path"
    )


def _require_all_shards(names: Iterable[str]) -> None:
    numbers: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for found in filter(None, map(_COUNTED_SHARD.match, names)):
        numbers[found[1], int(found[3])].append(int(found[2]))
    stems = [stem for stem, _ in numbers]
    for (stem, total), there in numbers.items():
        if not len(there) == len(set(there)) == total or stems.count(stem) > 1:
            problem = f"{quote(stem)} is in {total} shard(s), but {len(there)} of that set are there"
            raise LayoutError(f"{problem}, or others beside them; keep exactly one whole set")
