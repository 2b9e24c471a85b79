"""Hold written keys to a model, and say in plain words where they do not fit."""

from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from loadstone.model.checks import CHECKS
from loadstone.model.errors import ProjectError, nearest
from loadstone.model.written import Written

Model = TypeVar("Model", bound=BaseModel)

_MOST_TOLD = 20
_FROM_OTHER_TOOLS = {
    "unique_key": "key",
    "primary_key": "key",
    "materialized": "kind",
    "updated_at": "version",
    "source": "from",
    "tests": "checks",
    "data_tests": "checks",
}
_EXPECTED = {
    "dict_type": "a mapping, such as {name: value}",
    "model_type": "a mapping, such as {name: value}",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "text; put it in quotes if it has brackets or a colon",
}


def validate(written: Written, model: type[Model], table: str = "") -> Model:
    try:
        return model.model_validate(written.values)
    except ValidationError as error:
        raise _refusal(written, model, error.errors(), table) from None


def require_known_keys(written: Written, model: type[BaseModel]) -> None:
    """For a part of a declaration, whose values can be judged only along with the rest."""
    try:
        model.model_validate(written.values)
    except ValidationError as error:
        if unknown := [detail for detail in error.errors() if detail["type"] == "extra_forbidden"]:
            raise _refusal(written, model, unknown) from None


def _refusal(written: Written, model: type[BaseModel], details: list[ErrorDetails], table: str = "") -> ProjectError:
    first = {written.place(detail["loc"], table): detail for detail in reversed(details[:_MOST_TOLD])}
    return ProjectError("\n".join(f"{at}: {_explain(detail, model)}" for at, detail in reversed(first.items())))


def _explain(detail: ErrorDetails, model: type[BaseModel]) -> str:
    path = [part for part in detail["loc"] if isinstance(part, str)]
    name = ".".join(path)
    if detail["input"] is None and ("connections" in path[:1] or "@" in name) and detail["type"] != "missing":
        # What looks like a key may be the second half of a password.
        return "a key has no value here, or a comma splits a value. Put quotes around URLs and passwords."
    if detail["type"] == "extra_forbidden":
        valid = _keys_beside(model, path)
        meant = _FROM_OTHER_TOOLS.get(path[-1], "")
        return f"unknown key {name}. {nearest(meant if meant in valid else path[-1], valid)}"
    if detail["type"] == "missing":
        return f"{name} is missing."
    if detail["type"] == "literal_error":
        options = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{name} cannot be {detail['input']}. {nearest(str(detail['input']), options)}"
    if isinstance(given := detail["input"], dict) and list(given.values()) == [None] and detail["type"] in _EXPECTED:
        return f'{name} cannot be a mapping. Put quotes around it: "{{{next(iter(given))}}}".'
    if detail["type"] in _EXPECTED:
        return f"{name} must be {_EXPECTED[detail['type']]}."
    return f"{name}: {detail['msg'].removeprefix('Value error, ').rstrip('.')}.".replace("?.", "?")


def _keys_beside(model: type[BaseModel], path: list[str]) -> set[str]:
    """The keys that are valid where an unknown one stands."""
    models: list[type[BaseModel]] = [model]
    for part in path[:-1]:
        fields = [info for model in models for name, info in model.model_fields.items() if part in (name, info.alias)]
        inner = [inner for info in fields for inner in _models_in(info.annotation)]
        models = list(CHECKS.values()) if part == "checks" else inner or models
    return {info.alias or name for model in models for name, info in model.model_fields.items()} - {"written"}


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
