"""Identifies a model on the Hugging Face Hub by its commit. The local cache is the fallback."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import HfApi, errors, get_cached_repo_tree, hf_hub_download, try_to_load_from_cache

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.models.huggingface import checkpoints
from evalfleet_task.models.huggingface.checkpoints import Kind
from evalfleet_task.process import hub_client

log = logging.getLogger(__name__)

# The statuses with which a mirror that serves only files answers an API call.
_NO_API = (400, 401, 403, 404, 405, 501)


def resolve(kind: Kind, repo: str, revision: str) -> tuple[str, set[str]]:
    """The commit that a revision names, and its files."""
    try:
        with _explaining_errors(kind, repo, revision):
            commit, names = _look_up(kind, repo, revision)
    except hub_client.HubUnreachableError as error:
        cached = _ask_cache(kind, repo, revision)
        if cached is None:
            raise
        log.warning("Using commit %s of %s from the local cache: %s", cached[0], repo, error.__cause__)
        return cached
    return commit, set(names)


def _look_up(kind: Kind, repo: str, revision: str) -> tuple[str, Collection[str]]:
    try:
        commit, names = hub_client.look_up("model", repo, revision)
    except errors.HfHubHTTPError as error:
        if error.response.status_code not in _NO_API:
            raise
        try:
            commit = hub_client.commit_with(repo, revision, kind.config)
        except errors.HfHubHTTPError:
            raise error from None
        # This records the revision in the cache.
        hf_hub_download(repo, kind.config, revision=revision)
        return commit, _find_unlisted(kind, repo, commit, hub_client.exchange(error))
    hub_client.remember("model", repo, revision)
    return commit, names or _find_unlisted(kind, repo, commit, "its answer names none")


def _find_unlisted(kind: Kind, repo: str, commit: str, why: str) -> set[str]:
    """For a mirror that serves files but cannot list them: tries each usual name, as transformers does."""
    if not kind.usual_names:
        raise InvalidInputError(
            f"the Hub does not list its files ({why}), so those of its own code cannot be found; "
            "turn off huggingFace.trustRemoteCode, or download it and name the folder"
        )
    names = hub_client.present(repo, commit, kind.usual_names)
    for index in [name for name in names if name.endswith(".index.json")]:
        shards = checkpoints.shards(hub_client.download("model", repo, commit, [index]) / index)
        names |= hub_client.present(repo, commit, [name for name in shards if "/" not in name])
    return names


def fetch(kind: Kind, repo: str, commit: str, names: Collection[str]) -> Path:
    """The cache folder that holds these files. If all are cached, the Hub is not contacted."""
    folder = _snapshot(kind, repo, commit)
    if not folder or not all((folder / name).is_file() for name in names):
        with _explaining_errors(kind, repo, commit):
            # Probe first, because a download waits very long for a Hub that does not answer.
            hub_client.commit_with(repo, commit, kind.config)
            folder = hub_client.download("model", repo, commit, names)
    hub_client.require_reachable(folder, {*names, *checkpoints.list_files(folder)})
    return folder


def sizes(repo: str, commit: str, name: str) -> dict[str, int]:
    """How many numbers of each type a safetensors file holds. Only its header is downloaded."""
    with _explaining_errors(checkpoints.MODEL, repo, commit):
        header = HfApi().parse_safetensors_file_metadata(repo, name, revision=commit)
    return {str(kind): size for kind, size in header.parameter_count.items()}


def _ask_cache(kind: Kind, repo: str, revision: str) -> tuple[str, set[str]] | None:
    folder = _snapshot(kind, repo, revision)
    if folder is None:
        return None
    with suppress(errors.CachedRepoTreeNotFoundError):
        return folder.name, {file.path for file in get_cached_repo_tree(repo, revision=folder.name)}
    # Without a listing, a missing file may just not have been downloaded, which is not the user's fault.
    names = checkpoints.list_files(folder)
    try:
        kind.files(folder, names)
    except InvalidInputError:
        return None
    return folder.name, names


def _snapshot(kind: Kind, repo: str, revision: str) -> Path | None:
    config = try_to_load_from_cache(repo, kind.config, revision=revision)
    return Path(config).parent if isinstance(config, str) else None


@contextmanager
def _explaining_errors(kind: Kind, repo: str, revision: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError:
        raise
    except Exception as error:
        if words := hub_client.why_refused(
            error, "model", revision, id_field=f"{kind.field}.path", revision_field=f"{kind.field}.revision"
        ):
            raise InvalidInputError(words) from error
        consequence = f"{repo} is neither a folder nor whole in the local cache"
        raise hub_client.failure(error, repo, consequence) from error
