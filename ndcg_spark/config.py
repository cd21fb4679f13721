"""Settings from a TOML file. Its keys are the flags' names."""

import difflib
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ndcg_spark.errors import InputError, printable, quoted

COMMANDS = ("evaluate", "calc", "explain", "compare", "gate", "report", "export", "warehouse")


def with_config(given: Mapping[str, Any], command: str, known: Collection[str]) -> dict[str, Any]:
    """Lay what was given over the file that its `config` names, if it names one.

    A table named for a command, such as `[gate]`, is for that command alone.
    """
    given = dict(given)
    if (path := given.pop("config", None)) is None:
        return given
    origin = printable(str(path))
    try:
        file = tomllib.loads(Path(str(path)).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}. Check the path after --config.") from None
    except UnicodeError:
        raise InputError(f"{origin}: this is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{origin}: this is not valid TOML. {error}.") from None

    sections = {name: file.pop(name) for name in COMMANDS if isinstance(file.get(name), dict)}
    merged: dict[str, Any] = {}
    for section in (file, sections.get(command, {})):
        values = {key.strip().lower().replace("-", "_"): value for key, value in section.items()}
        if len(values) < len(section):
            raise InputError(f"{origin}: a key is given twice, in two spellings. Remove one.")
        check_keys(values, known, f"{origin}: ")
        merged |= values
    flags = {key: value for key, value in given.items() if value is not None}
    if "column" in merged and "column" in flags:  # a flag overrides only the role that it names
        own = column_pairs(flags["column"])
        kept = [
            (key, name)
            for key, name in column_pairs(merged["column"])
            if not {key, key.rpartition(".")[2]} & dict(own).keys()
        ]
        flags["column"] = [{role: name} for role, name in (*kept, *own)]
    return given | merged | flags


def column_pairs(column: Any) -> list[tuple[str, Any]]:
    """Each `role=name` or `{role: name}` in a `column` setting. A role may start with a table."""
    if isinstance(column, list | tuple):
        return [pair for item in column for pair in column_pairs(item)]
    if not isinstance(column, Mapping):
        role, equals, name = str(column).partition("=")
        if not equals:
            raise InputError(f"--column: cannot read {quoted(column)}. Write it like score=model.")
        column = {role: name}
    pairs = []
    for role, name in column.items():
        if isinstance(name, Mapping):  # TOML nests a dotted key
            pairs += column_pairs({f"{role}.{inner}": value for inner, value in name.items()})
        else:
            pairs.append((str(role).strip().lower(), name))
    return pairs


def check_keys(keys: Iterable[str], known: Collection[str], place: str = "") -> None:
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            way_out = f"Did you mean {close[0]}?" if close else "The keys are the flags' names."
            raise InputError(f"{place}{quoted(key)} is not a setting. {way_out}")
