"""Fixtures for API tests. Every response is validated against the OpenAPI document."""

import io

import pytest
from flask import request
from jsonschema import Draft202012Validator

from plugin.web.api.openapi import describe_api
from tests.service import POLICY


@pytest.fixture(scope="session")
def openapi_document():
    return describe_api().model_dump()


@pytest.fixture
def app(app, openapi_document):
    operations = {
        f"api.{operation['operationId']}": operation
        for methods in openapi_document["paths"].values()
        for operation in methods.values()
    }

    @app.after_request
    def validate_response(response):
        if operation := operations.get(request.endpoint):
            assert response.status_code < 500
            key = "default" if response.status_code >= 400 else str(response.status_code)
            content = operation["responses"][key].get("content")
            if content is None:
                assert not response.data
            elif schema := content[response.mimetype].get("schema"):
                root_schema = schema | {"components": openapi_document["components"]}
                Draft202012Validator(root_schema).validate(response.json)
        return response

    return app


@pytest.fixture
def upload_file(api_client):
    def post_file(text=POLICY, name="policy.md", url="/api/v1/documents", **fields):
        return api_client.post(url, data={"file": (io.BytesIO(text.encode()), name), **fields})

    return post_file


@pytest.fixture
def document_url(upload_file, run_jobs):
    """The API URL of the staff policy, after its entries are generated."""
    document_id = upload_file(count="all").json["id"]
    run_jobs()
    return f"/api/v1/documents/{document_id}"


@pytest.fixture
def find_entry_json(api_client, document_url):
    """A function that returns the one entry whose answer contains `answer_text`."""

    def find_entry(answer_text):
        (match,) = (
            entry
            for entry in api_client.get(document_url).json["faqs"]
            if answer_text in entry["answer"]
        )
        return match

    return find_entry


@pytest.fixture
def patch_entry(api_client, find_entry_json):
    return lambda answer_text, **fields: api_client.patch(
        f"/api/v1/faqs/{find_entry_json(answer_text)['id']}", json=fields
    )
