"""How the operator and a bridge end."""

import asyncio
import signal

import yaml

from evalfleet.control.cluster.api import RUNS, Api, load_configuration
from evalfleet.control.cluster.cache import Cache
from evalfleet.control.cluster.lifecycle import until_one_ends
from evalfleet.control.cluster.reflector import Watched
from evalfleet.control.cluster.watching import Watches


async def test_sigterm_is_no_failure_and_kopf_leaves_the_other_parts_to_stop_in_order(tmp_path):
    asked, stopped = asyncio.Event(), []

    async def silent_server(reader, writer):
        asked.set()
        await reader.read()
        writer.close()

    async def part_with_a_task_of_its_own():
        await asked.wait()
        # kopf has begun, and has the signal.
        while signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            await asyncio.sleep(0.01)
        signal.raise_signal(signal.SIGTERM)
        try:
            await asyncio.create_task(asyncio.Event().wait())
        finally:
            stopped.append("by its owner" if asyncio.current_task().cancelling() else "by kopf")

    async with await asyncio.start_server(silent_server, "127.0.0.1", 0) as server:
        address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        kubeconfig = tmp_path / "kubeconfig"
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": address}}],
        }
        kubeconfig.write_text(yaml.safe_dump(config))
        async with Api(await load_configuration(str(kubeconfig))) as api:
            watches = Watches(api, [Watched(RUNS, Cache(dict, id, print))], str(kubeconfig), None)
            await until_one_ends([*watches.parts(), part_with_a_task_of_its_own()])
    assert stopped == ["by its owner"]
