"""A dataset on the Hugging Face Hub, at one commit. In an outage, the local cache is used."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, errors, get_cached_repo_tree, try_to_load_from_cache

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.process import hub_client
from evalfleet_task.templating.rows import refusal

log = logging.getLogger(__name__)

_KIND: hub_client.RepoType = "dataset"
_OR_A_COPY = "or name a local copy in path"


@dataclass(frozen=True)
class Repository:
    id: str
    commit: str
    names: Sequence[str]
    # Why the Hub could not be asked, if the cache named the commit.
    outage: Exception | None = None

    def fetch(self, names: Sequence[str]) -> Path:
        """Returns the cache's folder with these files. Files that are cached cost no request."""
        folder = self._fetch(names)
        hub_client.require_reachable(folder, names)
        return folder

    def _fetch(self, names: Sequence[str]) -> Path:
        cached = [
            try_to_load_from_cache(self.id, name, revision=self.commit, repo_type=_KIND) for name in names
        ]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parents[names[0].count("/")]
        try:
            with _translating_errors(self.id, self.commit):
                return hub_client.download(
                    _KIND, self.id, self.commit, names, cached_only=self.outage is not None
                )
        except ConnectionError as error:
            raise self.outage or error from error.__cause__


def pin(repo: str, revision: str) -> Repository:
    """Raises InvalidInputError for a permanent refusal, and ConnectionError if a retry may help."""
    try:
        with _translating_errors(repo, revision):
            commit, names = hub_client.look_up(_KIND, repo, revision)
    except (ConnectionError, _OfflineError) as error:
        try:
            cached = HfApi().resolve_revision(repo, repo_type=_KIND, revision=revision, local_files_only=True)
            commit = cached.resolved
            names = [file.path for file in get_cached_repo_tree(repo, repo_type=_KIND, revision=commit)]
        except (errors.RevisionResolutionError, errors.CachedRepoTreeNotFoundError):
            raise error from error.__cause__
        log.warning("Using commit %s of dataset %s from the local cache: %s", commit, repo, error.__cause__)
        return Repository(repo, commit, names, error)
    hub_client.remember(_KIND, repo, revision)
    log.info("dataset %s is pinned to commit %s", repo, commit)
    return Repository(repo, commit, names)


class _OfflineError(InvalidInputError):
    pass


@contextmanager
def _translating_errors(repo: str, revision: str) -> Iterator[None]:
    try:
        yield
    except errors.OfflineModeIsEnabled as error:
        problem = "HF_HUB_OFFLINE is set, and the dataset is not whole in the local cache"
        raise _OfflineError(f"{repo}: hub: {problem}; unset that, {_OR_A_COPY}") from error
    except Exception as error:
        if words := hub_client.why_refused(
            error, _KIND, revision, id_field="hub.id", revision_field="hub.revision"
        ):
            raise refusal(repo, "hub", f"{words}, {_OR_A_COPY}") from error
        consequence = f"the dataset {repo} is not whole in the local cache; try again, {_OR_A_COPY}"
        raise hub_client.failure(error, repo, consequence) from error
