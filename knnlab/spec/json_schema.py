"""The spec's JSON Schema, with every registered plugin and its options."""

from typing import Any

from knnlab.plugins.options import adapter
from knnlab.plugins.plugin import Plugin
from knnlab.plugins.registry import KINDS, Registry
from knnlab.spec.schema import Spec

Schema = dict[str, Any]


def json_schema(registry: Registry) -> Schema:
    schema = Spec.model_json_schema()
    sections = schema["$defs"]
    top, data, encode = (
        part["properties"] for part in (schema, sections["Data"], sections["Encode"])
    )
    for kind in KINDS:
        sections[kind] = {"anyOf": [form for p in registry.of_kind(kind) for form in _forms(p)]}
    one = {kind: {"$ref": f"#/$defs/{kind}"} for kind in KINDS}
    several = {kind: _one_or_list(reference) for kind, reference in one.items()}
    names = _one_or_list({"type": ["string", "number"]})
    ks = _one_or_list(
        {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": r"^\d"}]}
    )
    for properties, key, allowed in [
        *((top, kind, several[kind]) for kind in ("transform", "distance", "aggregator")),
        (top, "scorers", several["scorer"]),
        (top, "split", one["splitter"]),
        (top, "k", ks),
        (top, "plugins", names),
        (data, "loader", one["loader"]),
        (data, "target", {"type": ["string", "number"]}),
        (data, "drop", names),
        (data, "features", names),
        (encode, "numeric", several["encoder"]),
        (encode, "categorical", several["encoder"]),
        (encode, "columns", {"type": "object", "additionalProperties": several["encoder"]}),
    ]:
        properties[key] = {"description": properties[key]["description"], **allowed}
    del top["name"]["default"]  # the file's stem
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "knnlab spec",
    }


def option_schema(plugin: Plugin, option: str) -> Schema:
    validator, parameter = adapter(plugin, option), plugin.parameters[option]
    try:
        schema = validator.json_schema()
        if parameter.default is not parameter.empty:
            schema["default"] = validator.dump_python(
                parameter.default, mode="json", warnings=False
            )
    except (TypeError, ValueError, RuntimeError):  # a type that JSON cannot describe
        return {}
    return {} if "$defs" in schema else schema


def _forms(plugin: Plugin) -> list[Schema]:
    """`name`, unless an option is required, and `{name: {option: value}}`."""
    required = [name for name, p in plugin.parameters.items() if p.default is p.empty]
    options = {
        name: _one_or_list(_unquoted(option_schema(plugin, name))) for name in plugin.parameters
    }
    entry = _closed(options, required) | {"description": plugin.help}
    bare = [] if required else [{"const": plugin.name, "description": plugin.help}]
    return [*bare, _closed({plugin.name: entry}, [plugin.name])]


def _unquoted(schema: Any) -> Any:
    """A spec reads 2007 or true as text where text is wanted, and an editor does not."""
    if isinstance(schema, list):
        return [_unquoted(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    text = {"type": ["string", "number", "boolean"]} if schema.get("type") == "string" else {}
    return {key: _unquoted(value) for key, value in schema.items()} | text


def _closed(properties: Schema, required: list[str]) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _one_or_list(item: Schema) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item}]}
