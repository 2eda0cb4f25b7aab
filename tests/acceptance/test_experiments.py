import pytest

from emdcli.config import catalog
from emdcli.storage.component_ids import get_builtin_directories
from tests.acceptance.commands import run_command


@pytest.mark.parametrize("name", catalog.list_choices("experiment", get_builtin_directories()))
def test_the_quick_variant_ends_in_a_figure_and_a_table(tmp_path, name):
    run_command(f"run experiment={name} quick=true workers=1 out=quick", tmp_path)
    assert list((tmp_path / "quick").glob("*.pdf"))
    table = (tmp_path / "quick/table.md").read_text()
    file = catalog.list_choices("experiment", get_builtin_directories())[name]
    assert ("published" in table) == ("published:" in file.read_text())
