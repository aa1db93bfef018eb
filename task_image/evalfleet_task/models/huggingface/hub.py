"""A model on the Hugging Face Hub is known by its commit. The local cache serves when the Hub cannot."""

import glob
import logging
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from huggingface_hub import HfApi, errors, get_cached_repo_tree, snapshot_download, try_to_load_from_cache

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.models.huggingface import checkpoints
from evalfleet_task.models.huggingface.checkpoints import Kind
from evalfleet_task.process import hub_cache

log = logging.getLogger(__name__)
T = TypeVar("T")

PATIENCE_SECONDS = 10.0


class HubUnreachableError(ConnectionError):
    pass


def resolve(kind: Kind, repo: str, revision: str) -> tuple[str, set[str]]:
    """The commit that a revision names, and its files."""
    try:
        commit, names = _ask_hub(kind, repo, revision)
    except HubUnreachableError as error:
        cached = _ask_cache(kind, repo, revision)
        if cached is None:
            raise
        log.warning("Using commit %s of %s from the local cache: %s", cached[0], repo, error.__cause__)
        return cached
    # This records the revision in the cache, for a later plan with no network.
    with suppress(Exception):
        _promptly(lambda: HfApi().resolve_revision(repo, revision=revision))
    return commit, names


def fetch(kind: Kind, repo: str, commit: str, names: Collection[str]) -> Path:
    """The folder in the cache that holds these files. If it has them all, the Hub is not asked."""
    folder = _fetch(kind, repo, commit, names)
    hub_cache.require_reachable(folder, {*names, *checkpoints.list_files(folder)})
    return folder


def _fetch(kind: Kind, repo: str, commit: str, names: Collection[str]) -> Path:
    folder = _snapshot(kind, repo, commit)
    if folder and all((folder / name).is_file() for name in names):
        return folder
    # A download waits very long for a Hub that does not answer.
    _ask_hub(kind, repo, commit)
    with _in_words(kind, repo, commit):
        folder = Path(snapshot_download(repo, revision=commit, allow_patterns=list(map(glob.escape, names))))
        # When it cannot list the commit, it returns whatever part of it is cached.
        if absent := [name for name in names if not (folder / name).is_file()]:
            raise ConnectionError(f"{absent[0]} did not arrive")
    return folder


def _ask_hub(kind: Kind, repo: str, revision: str) -> tuple[str, set[str]]:
    with _in_words(kind, repo, revision):
        info = _promptly(lambda: HfApi().model_info(repo, revision=revision, timeout=PATIENCE_SECONDS))
        if not info.sha:
            raise ConnectionError("its answer names no commit")
        return info.sha, {file.rfilename for file in info.siblings or ()}


def _ask_cache(kind: Kind, repo: str, revision: str) -> tuple[str, set[str]] | None:
    folder = _snapshot(kind, repo, revision)
    if folder is None:
        return None
    with suppress(errors.CachedRepoTreeNotFoundError):
        return folder.name, {file.path for file in get_cached_repo_tree(repo, revision=folder.name)}
    # With no listing, a file that is absent may only not have been downloaded, which is not the user's fault.
    names = checkpoints.list_files(folder)
    try:
        kind.files(folder, names)
    except InvalidInputError:
        return None
    return folder.name, names


def _snapshot(kind: Kind, repo: str, revision: str) -> Path | None:
    config = try_to_load_from_cache(repo, kind.config, revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _promptly(call: Callable[[], T]) -> T:
    """The client's own time limits leave out name look-ups, and some of its calls have none."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    if not outcome.done():
        raise TimeoutError(f"no answer in {PATIENCE_SECONDS:g} s")
    return outcome.result()


@contextmanager
def _in_words(kind: Kind, repo: str, revision: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if refusal := _refusal(kind, error, revision):
            raise InvalidInputError(refusal) from error
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise OSError(
                f"{repo} could not be saved in the Hugging Face cache (HF_HOME): {error}"
            ) from error
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise HubUnreachableError(
            f"the Hugging Face Hub cannot be reached ({reason}), and {repo} is neither a folder "
            "nor whole in the local cache"
        ) from error


def _refusal(kind: Kind, error: Exception, revision: str) -> str | None:
    if isinstance(error, errors.HFValidationError):
        return f"there is no such folder, and it is not the id of a model on the Hub; check {kind.field}.path"
    if isinstance(error, errors.GatedRepoError):
        return "it is gated; ask for access on its page on the Hub, and give the tasks a token in HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"it has no revision {revision!r}; set {kind.field}.revision to a branch, tag or commit"
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return (
            f"there is no such folder, and the Hub shows no such model (HTTP {error.response.status_code}); "
            f"check {kind.field}.path, and for a private model the token in HF_TOKEN"
        )
    return None
