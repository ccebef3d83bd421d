"""Reads a project's TOML, INI and YAML files."""

import configparser
import sys
from pathlib import Path

import yaml

from opgate.model import UsageError
from opgate.run.project.sources import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def read_settings(path: Path) -> object:
    """Return a file's content as nested tables."""
    text = read_text(path)
    try:
        if path.suffix == ".toml":
            return tomllib.loads(text)
        if path.suffix in (".yml", ".yaml"):
            return yaml.safe_load(text)
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text, path.name)
        return {name: dict(section) for name, section in parser.items()}
    except (ValueError, RecursionError, yaml.YAMLError, configparser.Error) as error:
        reason = " ".join(str(error).split())
        raise UsageError(f"{path} cannot be read ({reason}); correct it, and run `opgate init` again") from None


def value_at(settings: object, *keys: str) -> object:
    """Return the value under some keys, or None if there is none."""
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings


def texts_at(settings: object, *keys: str) -> list[str]:
    """Return the texts of a list, or the lines of a text."""
    value = value_at(settings, *keys)
    items = value.splitlines() if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return []
    return [item.strip() for item in items if isinstance(item, str) and item.strip()]
