import numpy as np
import pandas as pd
import pytest

from emdcli.domains.fpa import FirstPriceAuction
from emdcli.domains.multi_item import MultiItem
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.csv_values import CsvValues


@pytest.fixture
def write_csv(tmp_path):
    def save(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "data.csv", index=False)
        return str(tmp_path / "data.csv")

    return save


def draw_all_values(model, held_out):
    return model.draw_values(
        RandomStream(0, held_out=held_out).take_slice(model.count_available_samples(held_out))
    )


def draw_both_partitions(model):
    return np.concatenate([draw_all_values(model, False), draw_all_values(model, True)])


def find_best_reserve(domain):
    draws = RandomStream(0).take_slice(domain.distribution.count_available_samples(False))
    grid = domain.spec.space.build_grid(101)
    return max(grid, key=lambda theta: domain.simulate(theta, np.array([[2]]), draws).objective.mean())[0]


def certify_reserve(domain, reserve):
    evaluator = DesignEvaluator(domain, EvaluationConfig(), SccConcept())
    return evaluator.measure_design(
        (reserve,), RandomStream(0, held_out=True), 10**9, ExecutionContext()
    ).value


def test_a_sorted_sample_is_shuffled_and_no_row_is_used_twice(write_csv):
    model = CsvValues(path=write_csv(value=np.arange(1200.0)), held_out=0.25, cap=2000).build_distribution(
        3, 2
    )
    assert (model.count_available_samples(False), model.count_available_samples(True)) == (150, 50)
    assert sorted(draw_both_partitions(model).ravel()) == list(range(1200))
    assert draw_all_values(model, True).mean() == pytest.approx(600, abs=60)
    assert np.ptp(draw_all_values(model, True), axis=(1, 2)).mean() > 600


def test_nothing_that_a_search_sees_depends_on_held_out_rows(write_csv):
    values = np.arange(1000.0)
    held_out = draw_all_values(
        CsvValues(path=write_csv(value=values), cap=1e9).build_distribution(2, 1), True
    ).astype(int)
    before = CsvValues(path=write_csv(value=values)).build_distribution(2, 1)
    values[held_out] *= 1000
    after = CsvValues(path=write_csv(value=values)).build_distribution(2, 1)
    levels = np.random.default_rng(0).random((50, 2, 1))
    assert np.array_equal(before.high, after.high)
    assert np.array_equal(before.compute_quantiles(levels), after.compute_quantiles(levels))
    assert np.array_equal(*(m.sample_training_values(np.random.default_rng(0), 50) for m in (before, after)))
    assert draw_all_values(after, True).max() == after.high.max() < 1000


def test_profiles_stay_whole_and_each_item_has_its_cap(write_csv):
    first = np.arange(1.0, 201)
    path = write_csv(v_0_0=first, v_0_1=100 * first, v_1_0=first / 2, v_1_1=first)
    setting = MultiItem(values=CsvValues(path=path))
    profiles = setting.sample_training_profiles(np.random.default_rng(0), 100)
    assert np.array_equal(profiles[:, 1, 1], 2 * profiles[:, 1, 0])
    assert setting.shape.high[0, 1] == 100 * setting.shape.high[0, 0]
    assert not setting.item_values.independent and not setting.item_values.symmetric_bidders


@pytest.mark.parametrize("content", ["wtp\n1\n2\n3\n4\n", "1\n2\n3\n4\n"])
def test_single_column_needs_no_particular_name(tmp_path, content):
    (tmp_path / "lone.csv").write_text(content)
    model = CsvValues(path=str(tmp_path / "lone.csv"), cap=9).build_distribution(2, 1)
    assert sorted(draw_both_partitions(model).ravel()) == [1, 2, 3, 4]


@pytest.mark.parametrize("start", ["5 kg", "n/a", "wtp\nunknown"])
def test_malformed_first_value_is_not_a_header(tmp_path, start):
    (tmp_path / "lone.csv").write_text(f"{start}\n1\n2\n3\n4\n")
    with pytest.raises(InputError, match="no column 'value'"):
        CsvValues(path=str(tmp_path / "lone.csv")).build_distribution(2, 1)


@pytest.mark.parametrize(
    "names", [["auction", "bidder", "bid"], ["Auction ID", "value"], ["Max Bid"], ["bids"]]
)
def test_a_bid_log_is_never_taken_for_values(write_csv, names):
    with pytest.raises(InputError, match="looks like a bid log"):
        CsvValues(path=write_csv(**dict.fromkeys(names, range(9)))).build_distribution(2, 1)


def test_heavy_tails_give_a_narrow_interval_that_holds(write_csv):
    rng = np.random.default_rng(101)
    domain = FirstPriceAuction(values=CsvValues(path=write_csv(value=rng.lognormal(0, 1.5, 20_000))))
    reserve = find_best_reserve(domain)
    fresh = np.minimum(rng.lognormal(0, 1.5, (2, 1_000_000)), domain.distribution.high.max())
    truth = np.mean((fresh.max(0) >= reserve) * np.maximum(fresh.min(0), reserve))
    interval = certify_reserve(domain, reserve)
    assert 0.8 * truth < interval.low <= truth <= interval.high < 1.2 * truth


def read_values(path, content, encoding="utf-8", **keys):
    path.write_bytes(content.encode(encoding))
    return draw_both_partitions(CsvValues(path=str(path), **keys).build_distribution(2, 1)).tolist()


@pytest.mark.parametrize(
    ("header", "template", "separator", "encoding", "footer"),
    [
        ("value", "{}", ".", "utf-8", ""),
        ("lot;value", "1.1;{}", ".", "utf-8", ""),
        ("id,value", '7,"{}"', ",", "utf-8", ""),
        ("name;value", "Müller;{} €", ".", "cp1252", ""),
        ("name\tvalue", "Müller\t${}", ",", "utf-16", ""),
        ("id,name,value", "7,a,{}", "", "utf-8", ",Total,{}"),
    ],
)
def test_spreadsheet_exports_give_the_clean_result(tmp_path, header, template, separator, encoding, footer):
    values = np.random.default_rng(0).integers(300, 3000, 400).tolist()
    rows = [template.format(f"{value:,}".replace(",", separator)) for value in values]
    export = "\r\n".join([header, *rows, footer.format(sum(values))])
    expected = read_values(tmp_path / "clean.csv", "\n".join(map(str, ["value", *values])))
    assert read_values(tmp_path / "export.csv", export, encoding) == expected


def test_an_ambiguous_column_needs_the_decimal_mark(tmp_path):
    path, content = tmp_path / "a.csv", "id,value\n" + 'a,"1,821"\n' * 4
    with pytest.raises(InputError, match=r"values\.decimal_mark"):
        read_values(path, content)
    assert np.unique(read_values(path, content, decimal_mark="point")) == [1821]
    assert np.unique(read_values(path, content, decimal_mark=",")) == [1.821]


def test_an_unlabelled_total_is_rejected(write_csv):
    with pytest.raises(InputError, match=r"row 22, .* row of totals"):
        CsvValues(path=write_csv(value=[*range(20), 190])).build_distribution(2, 1)


@pytest.mark.parametrize("names", [["value"], ["v_0_0", "v_1_0"]])
def test_a_frequency_column_gives_the_result_of_the_expanded_file(write_csv, names):
    values, counts = [10, 20, 30, 40], [9, 5, 0, 2]
    expected = draw_both_partitions(
        CsvValues(path=write_csv(**dict.fromkeys(names, np.repeat(values, counts)))).build_distribution(2, 1)
    )
    path = write_csv(**dict.fromkeys(names, values), Count=counts)
    with pytest.raises(InputError, match=r"values\.weight_column=count"):
        CsvValues(path=path).build_distribution(2, 1)
    assert np.array_equal(
        draw_both_partitions(CsvValues(path=path, weight_column="count").build_distribution(2, 1)), expected
    )
    assert (
        np.unique(
            draw_both_partitions(CsvValues(path=path, weight_column=False, cap=99).build_distribution(2, 1))
        ).tolist()
        == values
    )


@pytest.mark.parametrize(("count", "message"), [(0.5, "not an integer"), (-1, "negative"), (1e12, "limit")])
def test_an_invalid_frequency_is_rejected(write_csv, count, message):
    with pytest.raises(InputError, match=message):
        CsvValues(path=write_csv(value=[1, 2], n=[9, count]), weight_column="n").build_distribution(2, 1)
