"""What the service takes and answers."""

import asyncio
from typing import Annotated, Any, Self, TypeVar

from fastapi import HTTPException, Request
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from journeys.errors import InputError, quoted
from journeys.serving.hashing import checked_id

MAX_BODY_BYTES = 1_000_000
UPLOAD_SECONDS = 30.0
MAX_BATCH = 1_000
MAX_CANDIDATES = 10_000
MAX_EVENTS = 2_500  # in a batch, as at Segment


def _as_text(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError("give a text or a whole number")
    return str(value)


Id = Annotated[str, PlainValidator(_as_text, json_schema_input_type=str | int)]
Customer = Annotated[Id, AfterValidator(checked_id)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DecisionRequest(Body):
    customer: Customer
    features: dict[str, Any] = Field(
        default_factory=dict, description="Every column that the model and the rules read."
    )
    events: list[dict[str, Any]] | list[list[dict[str, Any]]] | None = Field(
        default=None, description="The customer's events, in place of the history features."
    )


class BatchRequest(Body):
    decisions: list[DecisionRequest] = Field(max_length=MAX_BATCH, fail_fast=True)


class RankingRequest(Body):
    customer: Customer
    features: dict[str, Any] = Field(
        default_factory=dict, description="The columns that are the same for every candidate."
    )
    candidates: list[dict[str, Any]] = Field(
        max_length=MAX_CANDIDATES, fail_fast=True, description="Each item's id and own columns."
    )
    k: int = Field(default=5, ge=1, le=MAX_CANDIDATES, strict=True)


class OutcomeRequest(Body):
    outcome_id: Id = Field(description="A repeated one changes nothing.")
    decision_id: str | None = None
    customer: Customer | None = None
    reward: float = Field(
        default=0.0,
        allow_inf_nan=False,
        description="Before the action's cost. Required, unless `delivered` is given.",
    )
    time: str | None = Field(
        default=None, description="ISO 8601; with no offset, in the model's zone or UTC."
    )
    ended: bool | None = Field(default=None, description="Whether the journey has finished.")
    position: int | None = Field(default=None, strict=True, description="In a ranking, from 1.")
    metrics: dict[str, float] | None = Field(
        default=None, description="What it adds to each of the config's `data.metrics`, by name."
    )
    delivered: bool | None = Field(
        default=None, description="Whether the send arrived. False frees its cap and budget."
    )

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if "reward" not in self.model_fields_set and self.delivered is None and not self.metrics:
            raise ValidationError.from_exception_data(
                "outcome", [{"type": "missing", "loc": ("reward",), "input": None}]
            )
        return self


class TrackRequest(Body):
    """One message of Segment's HTTP Tracking API."""

    model_config = ConfigDict(extra="allow")

    write_key: str = Field(default="", alias="writeKey", description="The service's token.")


class TrackBatchRequest(TrackRequest):
    batch: list[dict[str, Any]] = Field(max_length=MAX_EVENTS, fail_fast=True)


class DecisionAnswer(BaseModel):
    """Where actions have parts, it also has each part under its own name, and `send_at`."""

    model_config = ConfigDict(extra="allow")

    decision_id: str
    action: str
    propensity: float
    pathway: str


class BatchAnswer(BaseModel):
    decisions: list[DecisionAnswer]


class RankedItem(BaseModel):
    position: int
    item: str


class RankingAnswer(BaseModel):
    decision_id: str | None = Field(description="Null where no item may be shown.")
    pathway: str | None
    items: list[RankedItem]


class OutcomeAnswer(BaseModel):
    outcome_id: str
    new: bool


class TrackAnswer(BaseModel):
    new: int
    repeated: int
    ignored: int = Field(description="Messages with no reward, ending, delivery or metric.")
    rejected: list[str] = Field(description="Each bad message's place, and the cure.")


class Health(BaseModel):
    status: str = Field(description="`ok`, or `stale` while a changed file cannot be loaded.")
    model_version: str


class Problem(BaseModel):
    detail: str = Field(description="The field, and the cure.")


Parsed = TypeVar("Parsed", bound=Body)


async def parse(request: Request, kind: type[Parsed]) -> Parsed:
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            content = await _read(request)
    except TimeoutError:
        message = f"body: it had not all come after {UPLOAD_SECONDS:.0f} seconds. Send it again."
        raise HTTPException(408, message, {"Connection": "close"}) from None
    try:
        return kind.model_validate_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise InputError(_explain(error, kind)) from None


async def _read(request: Request) -> bytes:
    """Stops reading at the limit, whether or not the body declared its length."""
    content, declared = b"", int(request.headers.get("content-length", 0))
    while max(len(content), declared) <= MAX_BODY_BYTES:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise InputError("body: the caller left before it had all come.")
        content += message.get("body", b"")
        if not message.get("more_body") and len(content) <= MAX_BODY_BYTES:
            return content
    raise HTTPException(413, f"body: it is over {MAX_BODY_BYTES:,} bytes. Send less at a time.")


def documented(kind: type[Body]) -> dict[str, Any]:
    """The OpenAPI entry of a body that `parse` reads."""
    schema = kind.model_json_schema()
    for nested in schema.pop("$defs", {}).values():
        schema["properties"]["decisions"]["items"] = nested
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _explain(error: ValidationError, kind: type[Body]) -> str:
    first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    *parents, field = [str(key) for key in first["loc"]] or ["body"]
    place = ".".join([*parents, field])
    match first["type"]:
        case "extra_forbidden":
            known = (DecisionRequest if parents else kind).model_fields
            return f"{quoted(place)} is not a field. The fields are {', '.join(known)}."
        case "missing":
            return f"{place}: this is absent. Add it."
        case "value_error":
            message = str(first["ctx"]["error"]).removeprefix(f"{field}: ")
            return f"{place}: {message.removesuffix('.')}."
    return f"{place}: {first['msg'].replace('Input should be', 'give', 1)}."
