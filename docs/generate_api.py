"""Rewrites the reference section of `api.md` from the docstrings of the names that `emdcli` exports."""

import ast
import inspect
import re
from pathlib import Path

import emdcli

PAGE = Path(__file__).with_name("api.md")
MARKER = "<!-- The rest is generated from the docstrings by `make api-docs`. -->\n"


def format_docstring(docstring: str) -> str:
    """Convert Google-style sections to Markdown lists."""
    text = re.sub(r"^(Args|Raises|Attributes):$", r"\1:\n", docstring, flags=re.MULTILINE)
    text = re.sub(r"^ {4}(\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE)


def format_signature(function: object) -> str:
    (definition,) = ast.parse(inspect.getsource(function)).body
    parameters = [
        re.sub(r"=", " = ", parameter, count=1)
        for parameter in re.split(r", (?=\*|\w+: )", ast.unparse(definition.args))
    ]
    lines = "".join(f"    {parameter},\n" for parameter in parameters)
    return f"{definition.name}(\n{lines}) -> {ast.unparse(definition.returns)}"


def format_entry(name: str) -> str:
    member = getattr(emdcli, name)
    blocks = [f"### `{name}`", format_docstring(inspect.getdoc(member))]
    if inspect.isfunction(member):
        blocks.insert(1, f"```text\n{format_signature(member)}\n```")
    elif issubclass(member, Exception):
        blocks.append(
            f"A subclass of `{member.__base__.__name__}`. The command exits with status {member.exit_status}."
        )
    else:
        properties = inspect.getmembers(
            member, lambda value: hasattr(value, "fget") or hasattr(value, "attrname")
        )
        blocks[-1] += "".join(
            f"\n- `{key}`: {value.__doc__[0].lower()}{value.__doc__[1:]}" for key, value in properties
        )
    return "\n\n".join(blocks)


def get_source_position(name: str) -> tuple[bool, str, int]:
    """Order functions before classes, and each module's names as it defines them."""
    member = getattr(emdcli, name)
    return inspect.isclass(member), member.__module__, inspect.getsourcelines(member)[1]


def format_page() -> str:
    introduction, _ = PAGE.read_text("utf-8").split(MARKER)
    names = sorted(emdcli.__all__, key=get_source_position)
    return f"{introduction}{MARKER}\n" + "\n\n".join(map(format_entry, names)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page(), "utf-8")
