import pytest

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream

SPACE = DesignSpace(
    (Parameter("r"), Parameter("n", 1, 2, "integer"), Parameter("c", kind="categorical", choices=("a", "b")))
)


def test_grid_has_no_duplicate_designs():
    grid = SPACE.build_grid(3)
    assert len(set(grid)) == len(grid) == SPACE.count_grid_points(3) == 12
    assert {theta[0] for theta in grid} == {0, 0.5, 1}


@pytest.mark.parametrize("theta", [[0.5, 1], [1.5, 1, "a"], [0.5, 1.5, "a"], [0.5, 1, "z"], ["x", 1, "a"]])
def test_design_outside_space_is_rejected(theta):
    with pytest.raises(InputError):
        SPACE.validate_design("search.theta", theta)


def test_streams_and_slices_have_distinct_seeds():
    streams = [
        RandomStream(0),
        RandomStream(0, held_out=True),
        RandomStream(0).create_substream(0),
        RandomStream(0).create_substream(0, 0),
        RandomStream(1),
    ]
    assert len({stream.take_slice(5, start).seed for stream in streams for start in (0, 1)}) == 10
