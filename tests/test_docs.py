import doctest
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from loadstone.cli import main
from loadstone.model.checks import CHECKS
from loadstone.model.source import Files
from loadstone.model.table import Declaration, Lookup
from loadstone.project import Settings

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def test_every_key_check_verb_and_flag_is_in_the_manual():
    code = " ".join(re.findall(r"`([^`\n]+)`", "\n".join(page.read_text() for page in ROOT.glob("docs/*.md"))))
    fields = (each for model in (Declaration, Lookup, Files, Settings) for each in model.model_fields.items())
    flags = (each.opts[0] for verb in main.commands.values() for each in verb.params if each.opts[0].startswith("--"))
    names = {*(field.alias or name for name, field in fields), *CHECKS, *main.commands, *flags}
    assert names - set(re.findall(r"[\w-]+", code)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readmes_project_runs(project):
    files = re.findall(r"```\w+\n((?:#|--) (tables/\S+):.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    project.write({name: text for text, name in files})
    project.run(
        {
            "landing/customers/2026-01-01.csv": "customer_id,segment\n1,retail\n",
            "landing/customers/2026-01-03.csv": "customer_id,segment\n1,gold\n",
            "landing/orders/a.csv": "order_id,customer_id,created_at,status,amount,updated_at\n"
            "7,1,2026-01-02,new,5,2026-01-04\n",
        }
    )
    assert project.rows("select order_id, segment from dds.orders") == [(7, "retail")]


def timeless(output):
    """Without the seconds that each load took, and the rule whose length depends on them."""
    return re.sub(r"(?m)( published .*) [\d.]+ *$|─+", r"\1", output)


def test_the_tutorial_goes_as_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    page, verbs, code = (ROOT / "docs/tutorial.md").read_text(), set(), 0
    for name, text in re.findall(r"(?ms)^(?:`(\S+)`\n\n)?```\w+\n(.*?)^```", page):
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
            continue
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", text):
            if command == "echo $?":
                assert code == int(shown)
                code = 0
                continue
            assert code == 0
            _, *arguments = shlex.split(command)
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            code, flags = result.exit_code, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(timeless(shown), timeless(result.stdout), flags), result.output
            verbs.add(arguments[0])
    assert (code, verbs) == (0, {"init", "run", "query", "trace", "undo"})
