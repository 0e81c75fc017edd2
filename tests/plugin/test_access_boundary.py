"""Only `plugin/access/` names the columns that determine who may see a document or a collection."""

import ast
from pathlib import Path

import pytest
from jinja2 import Environment, nodes

ROOT = Path(__file__).parents[2]
ACCESS_COLUMNS = {
    "audience",
    "audience_limit",
    "audience_overrides",
    "in_review",
    "is_audience_suspended",
    "public_token",
}
# Variables whose `audience` is a request field or a value object, not a database column.
NON_ROW_VARIABLES = {"body", "form", "note", "options", "values"}
# Calls whose keyword arguments are column names.
COLUMN_KEYWORD_CALLS = {"Collection", "CollectionMember", "StoredDocument", "filter_by", "values"}
# Calls and template filters that take the name of an attribute or a column as a string.
ATTRIBUTE_NAME_CALLS = {
    *("attrgetter", "column", "getattr", "literal_column", "order_by", "setattr", "text"),
    *("attr", "groupby", "map", "rejectattr", "selectattr", "sort"),
}
# `SourcePage.audience` is the audience that the platform reported. Only `plugin.access` may set
# that column, but any module may read it.
SOURCE_VARIABLES = {"source_page"}


def split_identifiers(text):
    return set("".join(char if char.isalnum() or char == "_" else " " for char in text).split())


def find_python_violations(source):
    """Return the line numbers at which the Python `source` names an access column."""
    line_numbers = set()
    for node in ast.walk(ast.parse(source)):
        names = set()
        match node:
            case ast.Attribute(value=ast.Name(id=variable), attr="audience", ctx=ast.Load()) if (
                variable in NON_ROW_VARIABLES | SOURCE_VARIABLES
            ):
                pass
            case ast.Attribute(attr=name):
                names = {name}
            case ast.MatchClass(kwd_attrs=attribute_names):
                names = set(attribute_names)
            case ast.Call(func=ast.Name(id=function) | ast.Attribute(attr=function)):
                if function in COLUMN_KEYWORD_CALLS:
                    names = {keyword.arg for keyword in node.keywords}
                elif function in ATTRIBUTE_NAME_CALLS:
                    for argument in node.args:
                        if isinstance(argument, ast.Constant):
                            names |= split_identifiers(str(argument.value))
        if names & ACCESS_COLUMNS:
            line_numbers.add(node.lineno)
    return sorted(line_numbers)


def find_template_violations(source):
    """Return the line numbers at which the Jinja `source` names an access column."""
    line_numbers = set()
    for node in Environment().parse(source).find_all((nodes.Getattr, nodes.Getitem, nodes.Filter)):
        names = set()
        match node:
            case nodes.Getattr(node=nodes.Name(name=variable), attr="audience") if (
                variable in NON_ROW_VARIABLES
            ):
                pass
            case nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=name)):
                names = {name}
            case nodes.Filter(name=function) if function in ATTRIBUTE_NAME_CALLS:
                for argument in (*node.args, *(keyword.value for keyword in node.kwargs)):
                    if isinstance(argument, nodes.Const):
                        names |= split_identifiers(str(argument.value))
        if names & ACCESS_COLUMNS:
            line_numbers.add(node.lineno)
    return sorted(line_numbers)


@pytest.mark.parametrize(
    ("pattern", "find_violations"),
    [("*.py", find_python_violations), ("*.html", find_template_violations)],
)
def test_no_other_module_names_an_access_column(pattern, find_violations):
    """Column definitions are allowed. Packages other than `plugin` cannot import the tables."""
    paths = [
        path
        for path in (*ROOT.glob(pattern), *(ROOT / "plugin").rglob(pattern))
        if not path.is_relative_to(ROOT / "plugin" / "access")
    ]
    assert len(paths) > 40
    violations = [
        f"{path.relative_to(ROOT)}:{line_number}"
        for path in paths
        for line_number in find_violations(path.read_text())
    ]
    assert not violations, "Use a function of plugin.access instead."


@pytest.mark.parametrize(
    "source",
    [
        "document.audience = Audience.PUBLIC",
        "note.audience = Audience.PUBLIC",
        "item.document.in_review",
        "collection.public_token",
        "select(Entry).where(StoredDocument.in_review)",
        "select(StoredDocument).filter_by(public_token=token)",
        "update(StoredDocument).values(audience='public')",
        "StoredDocument(title='', in_review=True)",
        "getattr(document, 'audience')",
        "text('SELECT id FROM documents WHERE in_review')",
    ],
)
def test_python_check_detects_a_violation(source):
    assert find_python_violations(f"body.audience\n{source}") == [2]


@pytest.mark.parametrize(
    "source",
    [
        "{{ document.audience }}",
        "{% if summary.collection['public_token'] %}{% endif %}",
        "{{ items | rejectattr('document.in_review') }}",
        "{{ documents | map(attribute='audience') }}",
    ],
)
def test_template_check_detects_a_violation(source):
    assert find_template_violations(f"{{{{ values.audience }}}}\n{source}") == [2]
