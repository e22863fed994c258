"""The API's bodies. They check requests, and describe responses in OpenAPI."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

Setting = StrictInt | StrictFloat | StrictStr | None


class Question(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"sql": "SELECT count(*) FROM people"}]}
    )

    sql: StrictStr = Field(description="One statement, after any number of SET and CREATE TEMPORARY VIEW.")
    parameters: list[Any] = Field([], description="The values of $1, $2 and so on.")
    epsilon: Setting = Field(None, description="The price: this query's own ε.")
    margin: Setting = Field(None, description="Pay the least that keeps counts and sums within this.")
    confidence: Setting = Field(None, description="The level of every margin; 0.95 by default.")
    mechanism: StrictStr | None = Field(None, description="As for SET gateway.mechanism.")
    bounds: StrictStr | None = Field(None, description="As for SET gateway.bounds.")
    strict: StrictBool | None = Field(None, description="Refuse what needs a notice to be read rightly.")
    max_relative_margin: Setting = Field(
        None, description="A value with a wider margin than this share is null."
    )
    parameter_types: list[StrictInt] = Field(
        [], description="Their types, as PostgreSQL's OIDs; 0 infers one."
    )
    max_share: float | None = Field(
        None,
        ge=0,
        strict=True,
        allow_inf_nan=False,
        description="Refuse it, for free, if it would cost more than this share of the budget. 0.01 is 1%.",
    )
    details: StrictBool = Field(False, description="Add `details` to a query's answer.")


class Budget(BaseModel):
    epsilon_total: float
    epsilon_spent: float
    share_spent: float = Field(description="From 0 to 1. Shares add up, which ε does not.")
    queries_left: int = Field(description="At the default price.")


class OwnBudget(Budget):
    analyst: str
    team: str | None
    delta_total: float
    share_left: float = Field(description="What this analyst may still spend, within their quota too.")
    cap_spent: bool = Field(description="The overall cap cannot pay for a query at the default price.")
    period: str | None = Field(description="Where budgets renew, the one that these figures are of.")
    runs_out_on: str | None = Field(description="A date, at the pace of the last 91 days.")
    spent_by_month: dict[str, float] = Field(description="Where budgets renew, by period of the data.")


class Notice(BaseModel):
    message: str
    hint: str | None
    warning: bool


class Details(BaseModel):
    types: list[str] = Field(description="For each column: number, time, text or other.")
    labels: list[str] = Field(description="For each column, a name that no other has.")
    keys: list[int] | None = Field(description="The columns that name a group; null if nothing is grouped.")
    notices: list[Notice]


class Answer(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    margins: list[list[float | Literal["Infinity"] | None]] = Field(
        description="Shaped like `rows`: the half-width of each noisy value's interval."
    )
    without_margin: list[int] = Field([], description="The columns in which a noisy value has none, from 0.")
    made_up: bool = Field(False, description="Whether it rests on made-up rows of the `synthetic` schema.")
    confidence: float
    replayed: bool = Field(description="Stored answers served it, for free.")
    notices: list[str]
    budget: Budget
    details: Details | None = None


class ExpectedMargin(BaseModel):
    of: str
    margin: str = Field(description="Such as ±30, or in words where it depends on the data.")


class Quote(BaseModel):
    share: float = Field(description="Of the analyst's budget; 0 if it is free.")
    epsilon: float | None = Field(description="Of this query on its own; null if it pays for later ones too.")
    affordable: bool = Field(description="False if a denial is foreseen. A cap may still deny it.")
    denial: str | None = Field(description="Why it is not affordable.")
    spent_caps: list[str] = Field(description="Those that cannot pay for a query at the default price.")
    stored: bool = Field(description="Stored answers serve it.")
    delay: float = Field(description="The seconds that it is expected to wait, under private timing.")
    margins: list[ExpectedMargin]
    confidence: float
    notes: list[str]
    plan: list[str] = Field(description="The lines of EXPLAIN.")
    budget: Budget


class Column(BaseModel):
    name: str
    type: str
    description: str | None
    identifier: bool = Field(description="It serves for joins and counts, and never as output.")
    min: Any
    max: Any
    values: list[Any] | None


class Table(BaseModel):
    name: str
    description: str | None
    public: bool
    entity: str | None = Field(description="Who is protected.")
    max_rows: int | None
    columns: list[Column]


class Schema(BaseModel):
    tables: list[Table]


class PastQuery(BaseModel):
    at: str
    query: str
    settings: dict[str, str] = Field(description="What to SET in a new session, to ask it as it was asked.")
    parameters: list[str | None]
    parameter_types: list[int]
    whole: bool = Field(description="False if the log has only the start of it, or it was erased.")
    outcome: str
    share: float
    epsilon: float
    notices: list[str]
    message: str


class History(BaseModel):
    history: list[PastQuery] = Field(description="Newest first.")


class SignedIn(BaseModel):
    name: str
    role: Literal["analyst", "owner"]
    key: str | None = Field(None, description="A bearer token for this sign-in.")


class ErrorFields(BaseModel):
    message: str
    hint: str | None
    sqlstate: str
    position: int | None = Field(description="In the SQL, in characters, counted from 1.")


class Error(BaseModel):
    error: ErrorFields
