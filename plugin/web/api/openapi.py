"""Generation of the OpenAPI document from the registered routes."""

import re
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from plugin.store.base import Json
from plugin.web.api.routing import API_PREFIX, ROUTES, Route, route
from plugin.web.api.schemas import ErrorResponse

# Matches a variable of a Flask URL rule, and captures its converter and its name.
PATH_VARIABLE_PATTERN = re.compile(r"<(id|int)[^:]*:(\w+)>")
JSON_TYPE_BY_CONVERTER = {"id": "string", "int": "integer"}
MEDIA_TYPE_BY_PARAMETER = {"body": "application/json", "form": "multipart/form-data"}
SCHEMA_REF_TEMPLATE = "#/components/schemas/{model}"
# Python class name -> released schema name, which generated clients depend on. A class that is not
# listed is published under its own name.
RELEASED_SCHEMA_NAMES = {
    "AcceptedResponse": "Accepted",
    "AddEntriesRequest": "Additions",
    "AddEntriesResponse": "Added",
    "AllowEntriesRequest": "Allowance",
    "AskRequest": "NewQuestion",
    "AskResponse": "AnsweredQuestion",
    "AttentionItemResponse": "Needy",
    "AttentionListResponse": "Queue",
    "AuditEventResponse": "Act",
    "BulkReviewRequest": "Decision",
    "StaleReason": "Fate",
    "CollectionAuditEventResponse": "CollectionAct",
    "CollectionDeliveryResponse": "CollectionPlace",
    "CollectionDetailResponse": "CollectionDetail",
    "CollectionEntryResponse": "Membership",
    "CollectionExportQuery": "CollectionExport",
    "CollectionHistoryResponse": "CollectionHistory",
    "CollectionListResponse": "Collections",
    "CollectionSummaryResponse": "CollectionSummary",
    "CoverageResponse": "Coverage",
    "CreateCollectionRequest": "NewCollection",
    "CreateNoteRequest": "NewNote",
    "DeliveryListResponse": "Deliveries",
    "DeliveryResponse": "Place",
    "DismissQuestionRequest": "Dismissal",
    "DocumentDetailResponse": "DocumentDetail",
    "DocumentListResponse": "Documents",
    "DocumentProgressResponse": "Progress",
    "DocumentSummaryResponse": "DocumentSummary",
    "EntryListResponse": "Faqs",
    "EntryReference": "SeenFaq",
    "EntryResponse": "Faq",
    "EntrySearchQuery": "FaqQuery",
    "EntrySnapshotResponse": "Wording",
    "ErrorDetail": "Error",
    "ErrorResponse": "Failure",
    "FileUploadForm": "FileIntake",
    "ForumUploadForm": "ExportIntake",
    "HistoryResponse": "History",
    "JobProgressResponse": "Step",
    "LimitQuery": "Limit",
    "MaintainerReportResponse": "Report",
    "ManualEditListResponse": "HandEdits",
    "ManualEditResponse": "HandEdit",
    "MoreEntriesRequest": "More",
    "MoveEntryRequest": "Position",
    "PageQuery": "Page",
    "ProposedAnswer": "Proposal",
    "PublishCollectionRequest": "Destination",
    "PublishResponse": "Publication",
    "PublishedEntryResponse": "PostedWording",
    "QuestionListDetailResponse": "ListDetail",
    "QuestionListEntryResponse": "ListedFaq",
    "QuestionListPageResponse": "Lists",
    "QuestionListSummaryResponse": "ListSummary",
    "QuestionListTextRequest": "ListText",
    "QuestionListUploadForm": "ListFile",
    "QuestionResultResponse": "ListResult",
    "QuestionSummary": "Asked",
    "ReplaceCitationsRequest": "Reselection",
    "ReplaceDocumentRequest": "Replacement",
    "SelectionRequest": "Selection",
    "SignalWeight": "Signal",
    "SourceFile": "File",
    "SpaceListResponse": "Spaces",
    "SpaceResponse": "Space",
    "StaleDetail": "Stale",
    "TextSpan": "Span",
    "TextUploadRequest": "TextIntake",
    "TitledResource": "Named",
    "TopicSummary": "Topic",
    "UnansweredQuestionListResponse": "OpenQuestions",
    "UnansweredQuestionQuery": "OpenQuestionQuery",
    "UnansweredQuestionResponse": "OpenQuestion",
    "UncoveredSectionResponse": "Gap",
    "UpdateCollectionRequest": "CollectionUpdate",
    "UpdateDocumentRequest": "DocumentChange",
    "UpdateEntryRequest": "FaqChange",
    "UpdateNoteRequest": "NoteChange",
    "UpdateSpaceRequest": "SpaceChange",
    "VersionListResponse": "Versions",
    "VersionResponse": "VersionSummary",
    "VersionTextResponse": "VersionText",
    "VersionUploadForm": "NewVersion",
}


class OpenApi(RootModel[Json]):
    """An OpenAPI 3.1 document."""


class ApiSchemaGenerator(GenerateJsonSchema):
    """Applies the released schema names, and describes optional request fields as not nullable.

    In a request model None means that the field was omitted, and an explicit null is rejected.
    """

    def normalize_name(self, name: str) -> str:
        return RELEASED_SCHEMA_NAMES.get(name) or super().normalize_name(name)

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        if self.mode == "validation":
            return self.generate_inner(schema["schema"])
        return super().nullable_schema(schema)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@route("GET", "/openapi.json")
def describe_api() -> OpenApi:
    """Read this OpenAPI document."""
    schemas = build_schemas()
    paths: dict[str, Json] = {}
    for api_route in ROUTES:
        path = API_PREFIX + PATH_VARIABLE_PATTERN.sub(r"{\2}", api_route.rule)
        paths.setdefault(path, {})[api_route.method.lower()] = build_operation(api_route, schemas)
    bearer_scheme = {"type": "http", "scheme": "bearer"}
    return OpenApi(
        {
            "openapi": "3.1.0",
            "info": {"title": "faqgen", "version": version("faqgen")},
            "security": [{"token": []}],
            "paths": paths,
            "components": {"schemas": schemas, "securitySchemes": {"token": bearer_scheme}},
        }
    )


def build_schemas() -> Json:
    """Return the JSON schema of every request and response model, by released name."""
    parameter_types = (
        annotation for api_route in ROUTES for annotation in api_route.parameter_types.values()
    )
    return_types = (ErrorResponse, *(api_route.return_type for api_route in ROUTES))
    _, definitions = models_json_schema(
        [
            *((model, "validation") for model in parameter_types if is_model(model)),
            *((model, "serialization") for model in return_types if is_model(model)),
        ],
        ref_template=SCHEMA_REF_TEMPLATE,
        schema_generator=ApiSchemaGenerator,
    )
    schemas = {name: schema | {"title": name} for name, schema in definitions["$defs"].items()}
    # Pydantic also emits the dataclasses that uploads are converted to. No operation refers to
    # them, but they are released, with `given_name` as the name of their `raw_name` field.
    for name in ("File", "ExportFile"):
        rename_required_property(schemas[name], "raw_name", "given_name")
    return schemas


def rename_required_property(schema: Json, old_name: str, new_name: str) -> None:
    schema["properties"] = {
        new_name if name == old_name else name: value
        for name, value in schema["properties"].items()
    }
    schema["required"] = [new_name if name == old_name else name for name in schema["required"]]


def build_operation(api_route: Route, schemas: Json) -> Json:
    summary, _, description = api_route.description.partition("\n\n")
    operation: Json = {
        "operationId": api_route.operation_id,
        "tags": [api_route.tag],
        "summary": summary,
        "description": description,
        "parameters": build_parameters(api_route, schemas),
        "responses": {
            str(api_route.status): build_success_response(api_route),
            "default": {
                "description": "The request was rejected or failed",
                "content": build_content(ErrorResponse),
            },
        },
    }
    for name, media_type in MEDIA_TYPE_BY_PARAMETER.items():
        if model := api_route.parameter_types.get(name):
            required = "required" in schemas[get_schema_name(model)]
            operation["requestBody"] = {
                "required": required,
                "content": build_content(model, media_type),
            }
    return operation


def build_parameters(api_route: Route, schemas: Json) -> list[Json]:
    parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": JSON_TYPE_BY_CONVERTER[converter]},
        }
        for converter, name in PATH_VARIABLE_PATTERN.findall(api_route.rule)
    ]
    if model := api_route.parameter_types.get("query"):
        for name, schema in schemas[get_schema_name(model)]["properties"].items():
            required = model.model_fields[name].is_required()
            details = {"required": required, "description": schema.get("description", "")}
            parameters.append({"name": name, "in": "query", "schema": schema, **details})
    return parameters


def build_success_response(api_route: Route) -> Json:
    response: Json = {"description": HTTPStatus(api_route.status).phrase}
    if is_model(api_route.return_type):
        response["content"] = build_content(api_route.return_type)
    elif api_route.media_types:
        response["content"] = {media_type: {} for media_type in api_route.media_types}
    return response


def build_content(model: type[BaseModel], media_type: str = "application/json") -> Json:
    return {
        media_type: {"schema": {"$ref": SCHEMA_REF_TEMPLATE.format(model=get_schema_name(model))}}
    }


def get_schema_name(model: type[BaseModel]) -> str:
    return RELEASED_SCHEMA_NAMES.get(model.__name__, model.__name__)


def is_model(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)
