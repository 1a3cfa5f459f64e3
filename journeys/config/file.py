"""Reads and writes the config's YAML, and words its mistakes."""

import inspect
import tempfile
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml
from pydantic import ValidationError

from journeys.config.actions import Action, Option
from journeys.config.schema import Config
from journeys.config.scope import ActionRule, part_names_in
from journeys.config.section import Range, Section, as_list
from journeys.config.source import ConfigLike, ConfigSource, InMemoryConfig, as_source, as_yaml
from journeys.config.urls import DatabaseUrl, whole_path
from journeys.errors import InputError, quoted, suggestion

MAX_BYTES = 1_000_000  # of a config file
_MERGE = "tag:yaml.org,2002:merge"


class _TextLoader(yaml.SafeLoader):
    """Leaves every scalar as text, so `no` and `010` stay names; the schema casts the numbers."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        "<": yaml.SafeLoader.yaml_implicit_resolvers["<"]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    problem = f"{quoted(key.value)} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(path: ConfigSource) -> Config:
    return _anchored(validated(read_keys(path), str(path)), path)


def with_tables(config: ConfigLike, **tables: Any) -> ConfigSource:
    """Each table that is not None replaces a file under `data`, which then need not be named."""
    source = as_source(config)
    if not (given := {key: each for key, each in tables.items() if each is not None}):
        return source
    keys = read_keys(source)
    if isinstance(data := keys.get("data"), dict):
        if data.get("world"):
            raise InputError(f"{source} names a world, which takes no `{min(given)}=`. Remove one.")
        for key, table in given.items():
            if (key == "decisions") == bool(data.get("events") or "events" in given):
                raise InputError(
                    f"{source}: `{key}=` does not fit its `data`. Pass `decisions=` for a decision "
                    "table, or `events=` and `customers=` for an event log."
                )
            blank: Any = [{}] * len(table) if isinstance(table, list | tuple) else {}
            name = f"the {key} passed in"
            data[key] = _with_file(data.get(key) or (name if key == "decisions" else blank), name)
    return InMemoryConfig(as_yaml(keys), str(source), source.parent, given)


def _with_file(entry: Any, name: str) -> Any:
    if isinstance(entry, list):
        return [_with_file(each, name) for each in entry]
    return {"file": name} | entry if isinstance(entry, dict) else entry


def with_policy(trained: Config, path: ConfigSource, text: str) -> Config:
    """A model's config with the `policy` of a file, which may hold that alone or a whole config."""
    content = _keys_in(text, path)
    if "data" in content:
        given = validated(content, str(path))
        if given.actions and (
            with_counted_values(given.actions, trained) != trained.actions
            or given.default_action != trained.default_action
        ):
            raise InputError(
                f"{path}: `actions` or `default_action` differs from the model's, and only "
                "`policy` can change without training. Train again, or restore them and put new "
                "conditions under `policy.eligible`."
            )
        content = {"policy": content["policy"]} if "policy" in content else {}
    elif others := sorted(map(str, content.keys() - {"policy"})):
        raise InputError(
            f"{path}: {quoted(others[0])} is at the top level. Put the rules under `policy:`, "
            "alone or in a whole config."
        )
    settings = trained.model_dump(mode="json", exclude_none=True)
    return _anchored(validated(settings | content, str(path)), path)


def with_counted_values(actions: dict[str, Action], trained: Config) -> dict[str, Action]:
    """A retired action or value that the model's features count stays listed, but closed."""
    history = (trained.features.history or {}).values()
    named = [of for each in history for of in (each.action, each.after) if isinstance(of, dict)]
    counted = {(part, value) for of in named for part, values in of.items() for value in values}
    actions = dict(actions)
    for name in actions.keys() & trained.actions.keys():
        for part, options in trained.actions[name].parts.items():
            action = actions[name]
            gone = {value for value in options if (part, value) in counted}
            if retired := tuple(sorted(gone - action.parts.get(part, options).keys())):
                parts = action.parts | {part: action.parts[part] | dict.fromkeys(retired, Option())}
                forbidden = (*action.forbidden, {part: retired})
                actions[name] = action.model_copy(update={"parts": parts, "forbidden": forbidden})
    for feature, each in (trained.features.history or {}).items():
        for name in each.action if each.count and not isinstance(each.action, dict) else ():
            never = {feature: Range(max=-1)}  # a count
            actions.setdefault(name, trained.actions[name].model_copy(update={"eligible": never}))
    return actions


def changed_config(trained: Config, path: ConfigSource) -> Config:
    """A whole config, or the model's with a new `policy` where the file holds that alone."""
    text = read_text(path)
    return load_config(path) if "data" in _keys_in(text, path) else with_policy(trained, path, text)


def load_event_roles(path: ConfigSource) -> Config:
    """Only what a config's events are worth, for all time. It needs no schedule and no actions."""
    data = read_keys(path).get("data")
    if not isinstance(data, dict) or not data.get("events"):
        raise InputError(
            f"{path} has no `data.events`. Describe the export there, as for `prepare`. For a "
            "table of outcomes, leave --config out."
        )
    unused = ("customers", "action", "propensity", "attribution_window")
    data = {key: value for key, value in data.items() if key not in unused}
    # A table of campaigns may give the sends their times and their costs.
    sends = as_list((data.get("campaigns") and data.get("sends")) or "-")
    data |= {"sends": sends, "schedule": {"at": ["1900-01-01"], "until": "2199-01-01"}}
    content = {
        "data": data,
        "features": {"history": {}},
        "actions": {name: {} for name in map(str, ["-", *sends])},
        "default_action": "-",
    }
    if data.get("bonuses"):
        raise InputError(f"{path}: `record` cannot work out `bonuses`. Record them as outcomes.")
    config = validated(content, str(path))
    worths = {key: getattr(config.data, key) for key in ("rewards", "costs", "refunds")}
    worths |= {f"metrics.{name}": each for name, each in config.data.metric_events.items()}
    for key, moneys in worths.items():
        if any(money.once for money in moneys.values()):
            raise InputError(
                f"{path}: `record` takes each event alone, so it cannot apply `once` in `{key}`. "
                "Record such rewards as outcomes, with the decision's id as their `outcome_id`."
            )
    return _anchored(config, path)


def _anchored(config: Config, path: ConfigSource) -> Config:
    if table := config.data.campaigns:  # scoring reads it again, from wherever it runs
        table = table.model_copy(update={"file": whole_path(table.file, path.parent)})
        data = config.data.model_copy(update={"campaigns": table})
        config = config.model_copy(update={"data": data})
    if url := config.data.database:
        data = config.data.model_copy(update={"database": str(DatabaseUrl.parse(url, path.parent))})
        config = config.model_copy(update={"data": data})
    if not (config.policy.suppress or config.policy.shared):
        return config
    return config.model_copy(update={"policy": config.policy.anchored(path.parent)})


def read_text(path: ConfigSource) -> str:
    if isinstance(path, InMemoryConfig):
        return path.text
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a config. Pass the YAML file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML config.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the config as UTF-8.") from None


def read_keys(path: ConfigSource) -> dict[str, Any]:
    return _keys_in(read_text(path), path)


def _keys_in(text: str, path: ConfigSource) -> dict[str, Any]:
    try:
        content = yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path}{line}: {error.problem}. Mend the YAML there: give each key once, indent with "
            "spaces, and quote text that holds : # [ or {."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not YAML. Save the config as plain UTF-8 text.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no keys. A config starts with `data:`.")
    return content


def validated(content: dict[str, Any], source: str) -> Config:
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        # A misspelt key causes other complaints, so it goes first.
        first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        raise InputError(f"{source}: {_explain(first, part_names_in(content))}") from None


def save_config(config: Config, path: Path) -> None:
    content = config.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    write_text(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def write_text(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as beside:
            Path(beside, path.name).write_text(text, "utf-8")
            Path(beside, path.name).replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Choose another path.") from None


def _explain(error: Any, parts: list[str]) -> str:
    keys = [str(key) for key in error["loc"] if key not in ("<mapping>", "<plain>")]
    place = ".".join(keys)
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key `{place}`. {_nearest_key(keys, parts)}"
        case "missing":
            return f"add the key `{place}`."
        case "value_error":
            message = str(error["ctx"]["error"])
            message += "" if message.endswith((".", "?")) else "."
            return f"{place}: {message}" if place else message
        case "model_type" | "dict_type":
            return f"{place}: write this as keys with values, as in `{{key: value}}`."
        case "tuple_type":
            return f"{place}: write this as a list, as in `[a, b]`."
    given = f", not {quoted(error['input'])}" if isinstance(error["input"], str) else ""
    return f"{place}: {error['msg']}{given}."


def _nearest_key(keys: list[str], parts: list[str]) -> str:
    *parents, key = keys
    section: type[Section] = Config
    for parent in parents:  # positions in lists and users' own names are passed over
        if parent in section.model_fields:
            section = _section_in(section.model_fields[parent].annotation) or section
    if len(parents) <= 1:
        if key in Config.known_keys():
            return "It belongs at the top level."
        for name, field in Config.model_fields.items():
            if name != "actions" and key in (_section_in(field.annotation) or Section).known_keys():
                return f"It belongs under `{name}`."
    return suggestion(key, section.known_keys() + parts * issubclass(section, ActionRule))


def _section_in(annotation: Any) -> type[Section] | None:
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
