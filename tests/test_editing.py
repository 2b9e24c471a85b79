"""The JSON Schemas, and completion in the shell."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

import loadstone
from loadstone.cli import main
from loadstone.model.table import Declaration
from loadstone.project.document import parse
from loadstone.project.validation import validate

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """Judges YAML as an editor would in a new project."""
    root = tmp_path_factory.mktemp("new")
    loadstone.init(root)
    mapping = json.loads((root / ".vscode/settings.json").read_text())["yaml.schemas"]
    schemas = {globs[0]: json.loads((root / file).read_text()) for file, globs in mapping.items()}
    for schema in schemas.values():
        jsonschema.Draft7Validator.check_schema(schema)

    def judge(text, file="tables/a/t.yml"):
        (schema,) = (schema for pattern, schema in schemas.items() if Path(file).match(pattern))
        # To an editor, a date is text.
        return jsonschema.Draft7Validator(schema).is_valid(json.loads(json.dumps(yaml.safe_load(text), default=str)))

    return judge


def test_the_examples_fit(fits):
    texts = {path: path.read_text() for path in EXAMPLES.rglob("*") if path.suffix in (".yml", ".sql")}
    headers = [text.split("/*---")[1].split("---*/")[0] for text in texts.values() if "/*---" in text]
    assert [path for path, text in texts.items() if path.suffix == ".yml" and not fits(text, path)] == []
    assert {fits(header) for header in headers} == {True}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{from: t.csv, key: id, version: [a, 2], indexes: [a, [b, c]], grants: {select: bi}, owner: 7}",
        "{from: {files: t.csv, null_text: NA, trim: 'true'}, columns: {a: int, b: null, c: {aliases: x}}}",
        "{from: {connection: c, table: t, cursor: id, overlap: 100}, max_rejects: 3, max_deletes: 80%}",
        "{from: {python: 'f.py:f', args: {a: [1]}, retries: '3'}, schedule: {cron: '@daily', start: 2026-01-01}}",
        "lookups: {a: {table: a.b, by: c, unknown: -1}, b: {table: a.b, by: [c]}, c: {table: a.b, by: {c: d}}}",
        "{unknown_row: {a: 0, b: null}, open_end: 9999-12-31, computed: {one: 1, yes: true}}",
        "checks: [unique: a, accepted_values: {a: [1, null], b: x}, count: {equals: 3}, {assert: true, else: warn}]",
        "checks: [fresh: {a.b: 1 day}, spike: {measure: m, per: d, factor: 2}, reconcile: {with: a.b, version: v}]",
    ],
)
def test_a_short_form_that_loadstone_takes_fits(fits, text):
    validate(parse(text, "t.yml"), Declaration)
    assert fits(text)
    assert fits(json.dumps({"defaults": {"*": yaml.safe_load(text)}}, default=str), "loadstone.yml")


def test_placeholders_and_parts_fit(fits):
    assert fits("{for_each: [a, {name: b, k: view}], kind: '{k}', checks: ['{c}'], from: {table: t}, key: null}")
    assert fits("environments: {a: , b: {connections: {c: url}, defaults: {'*': {key: id}}}}", "loadstone.yml")


@pytest.mark.parametrize(
    "text",
    ["kee: id", "kind: histroy", "from: {fils: a}", "checks: [uniq: a]", "columns: {a: {typ: int}}", "key: {a: b}"],
)
def test_a_slip_does_not_fit(fits, text):
    assert not fits(text)
    assert not fits(json.dumps({"environments": {"dev": {"defaults": {"*": yaml.safe_load(text)}}}}), "loadstone.yml")


@pytest.mark.only("duckdb")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("--select +ods.", ["+ods.a", "+ods.b"]), ("--accept d", ["dm.q"]), ("--env d", ["dev"])],
)
def test_the_shell_completes_names_even_in_a_broken_project(project, typed, offered):
    project.write({"loadstone.yml": "environments: {dev: , prod: }", "tables/ods/{name}.yml": "for_each: [a, b]"})
    project.write({"tables/dm/q.sql": "selec", "tables/dm/a; b.sql": "select 1", "tables/dm/{name}.yml": "["})
    words = f"loadstone run --project {project.root} {typed}"
    variables = {"_LOADSTONE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": "5"}
    output = CliRunner().invoke(main, prog_name="loadstone", env=variables).output
    assert output.split() == [f"plain,{name}" for name in offered]
