import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emdcli.config.composer import Composer
from emdcli.config.planning import plan_launch
from emdcli.experiment.factory import open_pipeline
from emdcli.experiment.user_objects import NO_OBJECTS
from emdcli.runtime.errors import InputError

COMPOSER = Composer()
KEYS = [
    "measure", "measure.delta", "measure.samples", "limits", "baseline", "baseline.theta", "seed", "label",
    "quick", "study", "study.jobs", "out", "search", "search.grid", "search._target_", "domain", "values",
    "values.high", "certifier", "equilibrium", "workers", "hydra.launcher.n_jobs", "measure.delta.x", "",
]  # fmt: skip
FRAGMENTS = [*"[]{}:,'\"\\ =$.-@", "${", "null", "???", "007", "1e4", "0.5", "nan", "true", "delta", "seed"]


def plan_jobs(*arguments, multirun=False):
    return plan_launch(COMPOSER, arguments, multirun, "").jobs


@pytest.mark.parametrize("text", ["007", "1e3", "1_000", "true", "Price ${high}", "${", r"a\${b}", "a\\"])
def test_labels_and_paths_keep_their_text(text):
    (job,) = plan_jobs(f"label={text}", "values=csv", f"values.path={text}")
    assert job["label"] == text
    assert job["values"]["path"].endswith(f"/{text}")
    assert [job["label"] for job in plan_jobs(f"label={text},08", multirun=True)] == [text, "08"]
    assert str(plan_launch(COMPOSER, [f"out={text}"], False, "").output_directory) == text


def test_names_that_look_like_numbers_keep_their_text():
    (job,) = plan_jobs("values=csv", "values.path=a", "values.value_column=007", "values.bidder_column=null")
    assert (job["values"]["value_column"], job["values"]["bidder_column"]) == ("007", None)
    (job,) = plan_jobs("domain=command", "domain.command=[./sim,007, 1.10,'a,01,b']")
    assert job["domain"]["command"] == ["./sim", "007", "1.10", "a,01,b"]


def test_overrides_apply_in_order_and_dictionaries_merge():
    (job,) = plan_jobs("measure={delta:0.01}", "measure={epsilon:0.05}")
    assert (job["measure"]["delta"], job["measure"]["epsilon"]) == (0.01, 0.05)
    (job,) = plan_jobs("measure.delta=0.1", "measure={delta:0.2}", "measure.delta=0.3")
    assert job["measure"]["delta"] == 0.3
    assert len(plan_jobs("seed=0,1,2", "seed=5", multirun=True)) == 1


@pytest.mark.parametrize(
    "argument", ["measure=0.01", "~measure", "~seed", "limits=null", "~search", "study=1", "search=1"]
)
def test_override_that_removes_a_section_is_rejected(argument):
    with pytest.raises(InputError, match=argument.strip("~").partition("=")[0]):
        plan_jobs(argument)


@settings(max_examples=100)
@given(st.text(st.characters(exclude_categories=["C"]), min_size=1))
def test_any_unquoted_label_round_trips(text):
    if text != "null" and text[0] not in "'\"":
        assert plan_jobs(f"label={text}")[0]["label"] == text


@settings(max_examples=150)
@given(
    st.sampled_from(["", "", "+", "++", "~"]),
    st.sampled_from(KEYS),
    st.lists(st.sampled_from(FRAGMENTS), max_size=5).map("".join),
    st.booleans(),
)
def test_any_override_builds_a_run_or_raises_input_error(prefix, key, value, multirun):
    try:
        jobs = plan_jobs(f"{prefix}{key}" + (f"={value}" if value else ""), multirun=multirun)
        for job in jobs:
            with open_pipeline(job, NO_OBJECTS) as (pipeline, _):
                assert pipeline.pipeline_id == "parameters"
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert jobs
