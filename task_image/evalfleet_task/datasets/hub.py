"""A dataset on the Hugging Face Hub, at one commit. The local cache serves when the Hub cannot."""

import glob
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, errors, get_cached_repo_tree, snapshot_download, try_to_load_from_cache

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.text import one_line, quote
from evalfleet_task.process import hub_cache
from evalfleet_task.templating.rows import refusal

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 10.0
_KIND = "dataset"
_OR_A_COPY = "or name a local copy in path"


@dataclass(frozen=True)
class Repository:
    id: str
    commit: str
    names: Sequence[str]
    # Why the Hub could not be asked, if the cache named the commit.
    outage: Exception | None = None

    def fetch(self, names: Sequence[str]) -> Path:
        """The folder in the cache that holds these files. Those that it has cost no request."""
        folder = self._fetch(names)
        hub_cache.require_reachable(folder, names)
        return folder

    def _fetch(self, names: Sequence[str]) -> Path:
        cached = [
            try_to_load_from_cache(self.id, name, revision=self.commit, repo_type=_KIND) for name in names
        ]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parents[names[0].count("/")]
        try:
            with _in_words(self.id, self.commit):
                folder = snapshot_download(
                    self.id,
                    repo_type=_KIND,
                    revision=self.commit,
                    allow_patterns=list(map(glob.escape, names)),
                    local_files_only=self.outage is not None,
                )
                # When it cannot list the commit, it returns whatever part of it is cached.
                if absent := [name for name in names if not Path(folder, name).is_file()]:
                    raise ConnectionError(f"{absent[0]} did not arrive")
        except ConnectionError as error:
            raise self.outage or error from error.__cause__
        return Path(folder)


def pin(repo: str, revision: str) -> Repository:
    """Raises InvalidInputError where asking again is futile, and else ConnectionError."""
    api = HfApi()
    try:
        with _in_words(repo, revision):
            info = api.dataset_info(repo, revision=revision, timeout=PATIENCE_SECONDS)
            if not info.sha:
                raise ConnectionError("its answer names no commit")
    except (ConnectionError, _OfflineError) as error:
        try:
            commit = api.resolve_revision(
                repo, repo_type=_KIND, revision=revision, local_files_only=True
            ).resolved
            names = [file.path for file in get_cached_repo_tree(repo, repo_type=_KIND, revision=commit)]
        except (errors.RevisionResolutionError, errors.CachedRepoTreeNotFoundError):
            raise error from error.__cause__
        log.warning("Using commit %s of dataset %s from the local cache: %s", commit, repo, error.__cause__)
        return Repository(repo, commit, names, error)
    # This records the revision in the cache, for a later plan with no network.
    with suppress(Exception):
        api.resolve_revision(repo, repo_type=_KIND, revision=revision)
    log.info("dataset %s is pinned to commit %s", repo, info.sha)
    return Repository(repo, info.sha, [file.rfilename for file in info.siblings or ()])


class _OfflineError(InvalidInputError):
    pass


@contextmanager
def _in_words(repo: str, revision: str) -> Iterator[None]:
    try:
        yield
    except errors.OfflineModeIsEnabled as error:
        problem = "HF_HUB_OFFLINE is set, and the dataset is not whole in the local cache"
        raise _OfflineError(f"{repo}: hub: {problem}; unset that, {_OR_A_COPY}") from error
    except Exception as error:
        if words := _refusal(error, revision):
            raise refusal(repo, "hub", f"{words}, {_OR_A_COPY}") from error
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise OSError(
                f"{repo} could not be saved in the Hugging Face cache (HF_HOME): {error}"
            ) from error
        reason = one_line(str(error).strip().partition("\n")[0], 200) or type(error).__name__
        raise ConnectionError(
            f"the Hugging Face Hub cannot be reached ({reason}), and the dataset {repo} is not whole in the "
            f"local cache; try again, {_OR_A_COPY}"
        ) from error


def _refusal(error: Exception, revision: str) -> str | None:
    if isinstance(error, errors.HFValidationError):
        return "there is no such folder, and it is not the id of a dataset on the Hub; correct hub.id"
    if isinstance(error, errors.GatedRepoError):
        return "it is gated; ask for access on its page on the Hub and give the tasks a token in HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision {quote(revision)}; set hub.revision to a branch, tag or commit"
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return (
            f"there is no such folder, and the Hub shows no such dataset (HTTP {error.response.status_code})"
            "; check hub.id, and for a private dataset the token in HF_TOKEN"
        )
    return None
