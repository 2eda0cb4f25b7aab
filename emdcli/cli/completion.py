"""Tab completion for bash."""

import contextlib
from collections.abc import Sequence

from emdcli import api

INSTALL_SCRIPT = "complete -o default -o nospace -C 'emd -sc query=bash' emd"
UNINSTALL_SCRIPT = "complete -r emd"
FLAGS = ("--multirun", "--config-dir", "--config-name", "--cfg", "--info", "--help")


def list_completions(line: str, commands: Sequence[str]) -> list[str]:
    """Return completions of the last word of `line`; bash splits words at `=`, and defaults to file names."""
    *previous_words, word = line.split(" ")[1:] or [""]
    previous_words = [argument for argument in previous_words if argument]
    key, equals, value = word.partition("=")
    if not previous_words:
        options = [f"{command} " for command in commands]
    elif previous_words[0] == "list":
        options = [f"{group} " for group in api.CONFIG_GROUPS]
    elif previous_words[0] not in ("run", "plan"):
        options = []
    elif equals:
        prefix = value[: value.rfind(",") + 1]
        names = api.list_choice_names(key) if key in api.CONFIG_GROUPS else []
        options, word = [f"{prefix}{name} " for name in names], value
    elif word.startswith("-"):
        options = [f"{flag} " for flag in FLAGS]
    else:
        options = [f"{name}=" for name in [*api.CONFIG_GROUPS, *_list_keys(previous_words)]]
    return [option for option in options if option.startswith(word)]


def _list_keys(arguments: Sequence[str]) -> list[str]:
    """Return the config keys of the choices in `arguments`."""
    choices = [a.split(",")[0] for a in arguments if a.partition("=")[0] in api.CONFIG_GROUPS and "=" in a]
    with contextlib.suppress(api.InputError):
        keys = api.list_config_keys(choices)
        return [key for key in keys if "._" not in key and not key.startswith("study")]
    return []
