"""The pod settings that a run may set."""

from typing import Any, Literal

from pydantic import Field

from evalfleet_api.endpoints import without_keys
from evalfleet_api.headers import concealed
from evalfleet_api.schema import Line, Native, Settings

# The merge key of each list: an item replaces one in a lower layer that has the same key.
_ITEM_KEYS = {"env": "name", "volumes": "name", "volumeMounts": "mountPath", "imagePullSecrets": "name"}


class PodSettings(Settings):
    """Settings of task pods, in Kubernetes' own shapes. Other runners ignore them."""

    image: Line | None = Field(None, description="The task image. Default: the one the chart names.")
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = Field(
        None, description="When to pull the image."
    )
    image_pull_secrets: list[Native] | None = Field(None, max_length=16, description="As in a pod.")
    resources: Native | None = Field(
        None, description="Requests and limits of the container. GPUs come from the model's `gpus`."
    )
    gpu_resource_name: str | None = Field(
        None,
        max_length=253,
        pattern=r"^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-._A-Za-z0-9]*$",
        description="What a model's `gpus` ask for, such as amd.com/gpu. Default: nvidia.com/gpu.",
    )
    queue: str | None = Field(
        None,
        max_length=63,
        pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$",
        description="A LocalQueue of Kueue in the run's namespace, which admits each Job.",
    )
    env: list[Native] | None = Field(None, max_length=128, description="As in a container.")
    env_from: list[Native] | None = Field(None, max_length=32, description="As in a container.")
    node_selector: dict[str, str] | None = Field(None, max_length=64, description="As in a pod.")
    affinity: Native | None = Field(None, description="As in a pod.")
    tolerations: list[Native] | None = Field(None, max_length=64, description="As in a pod.")
    priority_class_name: Line | None = Field(None, description="As in a pod.")
    runtime_class_name: Line | None = Field(None, description="As in a pod.")
    service_account_name: Line | None = Field(
        None, description="For a cloud's workload identity. Its API token is not mounted."
    )
    security_context: Native | None = Field(
        None, description="Laid over the pod's security context, for instance to set runAsUser or fsGroup."
    )
    read_only_root_filesystem: bool | None = Field(
        None,
        description="False lets a server write beside its own code, where the image's permissions allow it. "
        "It needs the administrator's allowLaunch. Default: true.",
    )
    volumes: list[Native] | None = Field(None, max_length=32, description="More volumes, as in a pod.")
    volume_mounts: list[Native] | None = Field(None, max_length=32, description="As in a container.")
    labels: dict[str, str] | None = Field(None, max_length=64, description="Labels of the Job and its pod.")
    annotations: dict[str, str] | None = Field(None, max_length=64, description="Annotations of the pod.")


def layer_pods(*layers: PodSettings | None) -> PodSettings:
    """Later layers override earlier ones: maps merge, lists are joined, and other values are replaced."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for field, value in (layer.dump() if layer else {}).items():
            if isinstance(value, list):
                merged[field] = _layer_items(merged.get(field, []), value, _ITEM_KEYS.get(field))
            else:
                merged[field] = layer_maps(merged.get(field), value)
    # The result is not validated, because the size limits apply to each layer separately.
    return PodSettings.model_construct(**merged)


def layer_maps(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: layer_maps(under.get(key), value) for key, value in over.items()}


def _layer_items(under: list[Any], over: list[Any], key: str | None) -> list[Any]:
    if key is None:
        return under + [item for item in over if item not in under]
    replaced = [item.get(key) for item in over]
    return [item for item in under if item.get(key) not in replaced] + over


def without_env_values(value: Any, under: str = "") -> Any:
    """Hides the values of variables and headers, which may be secrets, before a spec is stored."""
    if under == "openAI" and isinstance(value, dict):
        if isinstance(headers := value.get("headers"), dict):
            hashes = {name: concealed(item) for name, item in headers.items() if isinstance(item, str)}
            value = value | {"headers": headers | hashes}
        return without_keys(value)
    if under == "custom":
        return value
    if under == "extraEnvs" and isinstance(value, str):
        return f"{value.partition('=')[0]}=***"
    if under == "rjob" and isinstance(value, dict) and isinstance(value.get("env"), dict):
        value = value | {"env": dict.fromkeys(value["env"], "***")}
    if isinstance(value, list):
        return [without_env_values(item, under) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: without_env_values(item, key) for key, item in value.items()}
    return kept | {"value": "***"} if under == "env" and "value" in kept else kept
