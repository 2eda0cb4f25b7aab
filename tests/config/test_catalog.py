import dataclasses

import pytest

from emdcli.config import catalog
from emdcli.config.composer import Composer, convert_to_dict
from emdcli.runtime.imports import import_object
from emdcli.storage.component_ids import get_builtin_directories

DIRECTORIES = get_builtin_directories()
CHOICES = [(group, name) for group in catalog.GROUPS for name in catalog.list_choices(group, DIRECTORIES)]


@pytest.fixture(scope="module")
def composer():
    return Composer()


@pytest.mark.parametrize(("group", "name"), CHOICES)
def test_each_choice_is_described_and_agrees_with_its_class(composer, group, name):
    file = catalog.list_choices(group, DIRECTORIES)[name]
    assert catalog.read_description(file)
    node = convert_to_dict(composer.compose_config([f"{group}={name}"])).get(group) or {}
    if not node.get("_target_", "").startswith("emdcli."):
        return
    fields = {f.name: f for f in dataclasses.fields(import_object(node.pop("_target_"))) if f.init}
    node.pop("_domain_", None)
    assert node.keys() == fields.keys() - {"values"}
    if "_target_: emdcli" in file.read_text():
        for key, value in node.items():
            field = fields[key]
            default = (
                field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            )
            assert value in (default, "???", {"_target_": None}), key
