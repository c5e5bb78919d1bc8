"""A study file's keys, and its JSON Schema for editors. Both come from the settings' fields."""

from typing import Any

from pydantic import create_model

from hpsearch.study.objective_specs import FILE_KINDS, OBJECTIVE_OPTIONS
from hpsearch.study.options import Validated
from hpsearch.study.settings import RunOptions, Settings

_SEARCH_OPTIONS = {key: option for key, option in Settings.options().items() if key not in RunOptions.options()}
OPTIONS = OBJECTIVE_OPTIONS | _SEARCH_OPTIONS | RunOptions.options()  # by key, in the order that `--help` lists them

_NUMBER = {"type": "number"}
_PARAMETER = {
    "description": "A range or choice in long form, a list of choices, or a fixed value.",
    "properties": {
        "min": _NUMBER,
        "max": _NUMBER,
        "log": {"type": "boolean", "description": "Search the range on a log scale."},
        "step": _NUMBER | {"exclusiveMinimum": 0},
        "type": {"enum": ["int", "float"]},
        "values": {"type": "array", "minItems": 1, "description": "The choices."},
        "value": {"description": "A fixed value."},
        "default": {"description": "Its value in the first trial, and in hand-picked trials that leave it out."},
        "when": {"type": "object", "description": "It is active only when other parameters have these values."},
    },
    "additionalProperties": False,
}


def json_schema() -> dict[str, Any]:
    """A study file is flat: the objective's keys stand beside the others, and none is required."""
    fields: dict[str, Any] = {
        name: (field.annotation, field)
        for model in (Settings, *FILE_KINDS)
        for name, field in model.model_fields.items()
        if (field.alias or name) in model.options()
    }
    schema = create_model("StudyFile", __base__=Validated, **fields).model_json_schema()
    del schema["required"]
    properties = schema["properties"]
    for key, field in properties.items():
        field.pop("default", None)  # most depend on the kind of objective
        field |= {"title": key, "description": OPTIONS[key].help}

    # Three keys take more forms in a file than their fields store.
    goal, name = properties["goal"], {"type": "string"}
    with_goal = {"type": "object", "properties": {"name": name, "goal": goal}, "additionalProperties": False}
    properties["metric"]["anyOf"].append(with_goal)
    properties["parameters"]["additionalProperties"] = _PARAMETER
    properties["command"]["items"] = {"type": ["string", "number", "boolean", "null"]}
    return schema | {"$schema": "http://json-schema.org/draft-07/schema#", "title": "An hpsearch study file"}
