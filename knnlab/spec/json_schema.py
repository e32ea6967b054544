"""The spec's JSON Schema, with every registered plugin and its options."""

from typing import Any

from knnlab.plugins.options import adapter
from knnlab.plugins.plugin import Plugin
from knnlab.plugins.registry import KINDS, Registry
from knnlab.spec.schema import SWEPT_KINDS, Encode, Spec

Schema = dict[str, Any]


def json_schema(registry: Registry) -> Schema:
    schema = Spec.model_json_schema()
    sections = schema["$defs"]
    for kind in KINDS:
        plugins = registry.of_kind(kind)
        sections[kind] = {"anyOf": [form for plugin in plugins for form in _forms(plugin)]}
    name = {"type": ["string", "number"]}
    k = {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": r"^\d"}]}
    probability = {"type": "number", "minimum": 0, "maximum": 1}
    encoders = _one_or_list(_reference("encoder"))
    _allow(
        schema,
        **{key: _one_or_list(_reference(kind)) for key, kind in SWEPT_KINDS.items()},
        split=_reference("splitter"),
        threshold={"anyOf": [probability, _reference("scorer")]},
        k=_one_or_list(k),
        plugins=_one_or_list(name),
    )
    _allow(
        sections["Data"],
        loader=_reference("loader"),
        target=name,
        id=name,
        positive={"type": ["string", "number", "boolean"]},
        drop=_one_or_list(name),
        features=_one_or_list(name),
    )
    _allow(sections["Encode"], **dict.fromkeys(Encode.model_fields, encoders))
    _allow(sections["Encode"], columns={"type": "object", "additionalProperties": encoders})
    _allow_studies(schema, name)
    del schema["properties"]["name"]["default"]  # the file's stem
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


def _allow(section: Schema, **allowed: Schema) -> None:
    """Describe keys of a section as users write them, where the model has them converted."""
    properties = section["properties"]
    for key, values in allowed.items():
        properties[key] = {"description": properties[key]["description"], **values}


def _allow_studies(schema: Schema, name: Schema) -> None:
    data = schema["$defs"]["Data"]
    table = _closed({"name": name, **data["properties"]}, ["name", *data["required"]])
    seed = {"type": "integer", "minimum": 0, "exclusiveMaximum": 2**32}
    _allow(
        schema,
        data={"anyOf": [_reference("Data"), {"type": "array", "items": table, "minItems": 1}]},
        seed=_one_or_list({"anyOf": [seed, {"type": "string", "pattern": r"^\d"}]}),
    )


def _reference(kind: str) -> Schema:
    return {"$ref": f"#/$defs/{kind}"}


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
    """Allow numbers and booleans where text is wanted, since a spec reads 2007 or true as text."""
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
