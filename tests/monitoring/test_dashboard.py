"""What can be said of the dashboard with no Grafana. A real Prometheus gets its queries in other tests."""

import json
import re
from itertools import combinations

import pytest

from support.prometheus import dashboard, panels, promtool, substitute


def expressions():
    return [target["expr"] for panel in panels() for target in panel["targets"]]


def test_ids_and_titles_are_unique():
    everything = dashboard()["panels"]
    assert len({item["id"] for item in everything}) == len({item["title"] for item in everything})
    assert len({item["id"] for item in everything}) == len(everything)
    for panel in panels():
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"]) > 0


def test_the_panels_tile_the_grid_with_no_overlap_and_no_hole():
    def cells(x, y, w, h, **_):
        return {(column, line) for column in range(x, x + w) for line in range(y, y + h)}

    areas = [cells(**item["gridPos"]) for item in dashboard()["panels"]]
    covered = set().union(*areas)

    assert not any(one & other for one, other in combinations(areas, 2))
    assert covered == cells(0, 0, 24, 1 + max(line for _, line in covered))


def test_every_panel_has_a_unit_a_description_and_the_chosen_data_source():
    source, *others = dashboard()["templating"]["list"]
    assert (source["name"], source["type"], source["query"]) == ("datasource", "datasource", "prometheus")
    for item in [*others, *panels()]:
        assert item["datasource"] == {"type": "prometheus", "uid": "${datasource}"}
    for panel in panels():
        assert panel["fieldConfig"]["defaults"]["unit"]
        assert panel["description"]


def test_queries_use_the_variables_that_are_declared():
    declared = {item["name"] for item in dashboard()["templating"]["list"]} - {"datasource"}
    assert set(re.findall(r"\$(\w+)", " ".join(expressions()))) == declared | {"__rate_interval", "__range"}


def test_queries_use_only_metrics_that_exist(measured):
    seen = measured().scrape()
    known = {item.name for item in seen.samples} | {family.name for family in seen.families}
    assert set(re.findall(r"evalfleet_\w+", " ".join(expressions()))) - known == set()


@pytest.mark.slow
def test_scores_over_time_follow_the_run_that_ended_last_while_earlier_ones_remain(tmp_path):
    (panel,) = [panel for panel in panels() if panel["title"] == "Scores over time"]
    query = substitute(panel["targets"][0]["expr"], {"namespace": "a"})
    subject = 'dataset="quiz", dataset_version="v", metric="accuracy", model="{}"'.format
    series = {
        f'evalfleet_run_score{{namespace="a", run="monday", {subject("m")}}}': "80 80",
        f'evalfleet_run_score{{namespace="a", run="monday", {subject("other")}}}': "5 5",
        f'evalfleet_run_score{{namespace="a", run="tuesday", {subject("m")}}}': "_ 70",
        'evalfleet_run_completion_timestamp_seconds{namespace="a", run="monday"}': "1 1",
        'evalfleet_run_completion_timestamp_seconds{namespace="a", run="tuesday"}': "_ 2",
    }
    checks = [
        {
            "expr": query,
            "eval_time": time,
            "exp_samples": [{"labels": f"{{{subject(model)}}}", "value": value} for model, value in values],
        }
        for time, values in (("0m", [("m", 80), ("other", 5)]), ("1m", [("m", 70), ("other", 5)]))
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    file = tmp_path / "test.yaml"
    file.write_text(
        json.dumps({"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]})
    )

    assert "SUCCESS" in promtool("test", "rules", file).stdout


@pytest.mark.slow
def test_only_percentages_of_which_more_is_better_share_an_axis_from_0_to_100(tmp_path):
    scales = {
        "accuracy": ("Percent", "higher"),
        "errors": ("Percent", "lower"),
        "length": ("Plain", "higher"),
    }
    run = 'namespace="a", run="r"'
    series = [f"evalfleet_run_completion_timestamp_seconds{{{run}}}"] + [
        f'evalfleet_run_score{{{run}, metric="{metric}", unit="{unit}", better="{better}"}}'
        for metric, (unit, better) in scales.items()
    ]
    percents, others = (
        ['{metric="accuracy"}'],
        ['{metric="errors", better="lower"}', '{metric="length", better="higher"}'],
    )
    shown = {"Scores over time": percents, "Run's scores": percents}
    shown |= {"Other scores over time": others, "Run's other scores": others}
    queries = {panel["title"]: panel["targets"][0]["expr"] for panel in panels()}
    checks = [
        {
            "expr": substitute(queries[title], {"namespace": "a", "run": "r"}),
            "exp_samples": [{"labels": labels, "value": 7} for labels in expected],
        }
        for title, expected in shown.items()
    ]
    inputs = [{"series": name, "values": "7"} for name in series]
    file = tmp_path / "test.yaml"
    file.write_text(json.dumps({"tests": [{"input_series": inputs, "promql_expr_test": checks}]}))

    assert "SUCCESS" in promtool("test", "rules", file).stdout
