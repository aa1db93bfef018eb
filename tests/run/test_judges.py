import pytest

from support.judging import asked_of, judged, model_or_judge
from support.waiting import wait_until

pytestmark = pytest.mark.slow


def test_a_run_that_is_stopped_while_judging_asks_only_for_the_missing_verdicts(project, endpoint):
    def script(body):
        if len(asked_of(endpoint)) > 8:
            endpoint.released.wait()
        return model_or_judge(body)

    endpoint.script = script
    project.quiz(20)
    project.write(**judged(endpoint.url, judge={"concurrency": 1}))
    assert (
        "depend on answers are not counted: those of quiz" in project.run("--dry-run", output="table").stdout
    )
    process = project.start()
    wait_until(lambda: len(asked_of(endpoint)) == 9, "the ninth verdict")
    process.terminate()
    project.finish(process, expect=1)
    endpoint.released.set()

    assert project.run("--reuse").values == {("served", "quiz", "accuracy"): 75}
    assert (len(asked_of(endpoint, "served")), len(asked_of(endpoint))) == (20, 21)
