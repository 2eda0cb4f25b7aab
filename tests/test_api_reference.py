import dataclasses
import inspect

import pytest

import emdcli
from docs.generate_api import PAGE, format_page


def test_page_matches_the_docstrings():
    assert PAGE.read_text("utf-8") == format_page(), "run make api-docs"


@pytest.mark.parametrize("name", emdcli.__all__)
def test_docstring_names_every_parameter_and_field(name):
    member = getattr(emdcli, name)
    docstring = inspect.getdoc(member)
    if "The arguments are those of `run_experiment`" in docstring:
        docstring += inspect.getdoc(emdcli.run_experiment)
    if inspect.isfunction(member) or dataclasses.is_dataclass(member):
        assert not [key for key in inspect.signature(member).parameters if f"    {key}: " not in docstring]
    assert docstring
