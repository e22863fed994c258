"""Chart queries for the clinic tables, as Superset's chart plug-ins post them."""


def metric(aggregate, column):
    return {
        "expressionType": "SIMPLE",
        "aggregate": aggregate,
        "column": {"column_name": column},
        "label": f"{aggregate}({column})",
    }


def sql_metric(sql, label):
    return {"expressionType": "SQL", "sqlExpression": sql, "label": label}


def sql_column(sql, label):
    return {"expressionType": "SQL", "sqlExpression": sql, "label": label}


def time_axis(column, grain):
    return {**sql_column(column, column), "columnType": "BASE_AXIS", "timeGrain": grain}


def where(column, op, value=None):
    return {"col": column, "op": op, "val": value}


def charts():
    """(name, table, expectation, query object) in the form the chart plugins post."""
    count = ["count"]
    by_count = [["count", False]]
    income, cost = metric("AVG", "income"), metric("SUM", "cost")
    year = where("visited_at", "TEMPORAL_RANGE", "2025-01-01 : 2026-01-01")
    month = time_axis("visited_at", "P1M")

    def chart(name, table="people", expect="answer", **query):
        return name, table, expect, {"row_limit": 10000, **query}

    yield chart("big_number", metrics=count)
    yield chart("big_number_distinct", "visits", metrics=[metric("COUNT_DISTINCT", "person_id")])
    yield chart("pie", columns=["region"], metrics=count, orderby=by_count, row_limit=100)
    yield chart("bar_two_dims", columns=["region", "sex"], metrics=[income], orderby=[[income, False]])
    yield chart(
        "table_filtered",
        columns=["region"],
        metrics=["count", metric("SUM", "income"), metric("AVG", "hours")],
        orderby=by_count,
        filters=[
            where("sex", "IN", ["F"]),
            where("age", ">=", 30),
            where("employed", "==", True),
            where("income", "IS NOT NULL"),
        ],
    )
    yield chart("table_having", columns=["region"], metrics=count, extras={"having": "COUNT(*) > 100"})
    yield chart(
        "table_page_two",
        columns=["region", "sex"],
        metrics=count,
        orderby=by_count,
        row_limit=5,
        row_offset=5,
    )
    yield chart("table_rowcount", columns=["region"], metrics=count, is_rowcount=True)
    yield chart("sorted_by_hidden_metric", columns=["region"], metrics=count, orderby=[[income, False]])
    yield chart(
        "ratio_metric",
        columns=["region"],
        metrics=[sql_metric("SUM(CASE WHEN employed THEN 1 ELSE 0 END) * 1.0 / COUNT(*)", "rate")],
    )
    yield chart("age_bands", columns=[sql_column("FLOOR(age / 10) * 10", "band")], metrics=count)
    yield chart(
        "line_month", "visits", columns=[month], metrics=[cost], filters=[year], orderby=[[cost, False]]
    )
    yield chart(
        "line_week", "visits", columns=[time_axis("visited_at", "P1W")], metrics=count, filters=[year]
    )
    yield chart(
        "line_15_minutes",
        "visits",
        columns=[time_axis("visited_at", "PT15M")],
        metrics=count,
        filters=[where("visited_at", "TEMPORAL_RANGE", "2025-03-01 : 2025-03-02")],
    )
    yield chart(
        "line_date_column",
        columns=[time_axis("joined", "P1Y")],
        metrics=count,
        filters=[where("joined", "TEMPORAL_RANGE", "2021-01-01 : 2025-01-01")],
    )
    yield chart(
        "line_top_series",
        "visits",
        columns=[month, "clinic"],
        series_columns=["clinic"],
        metrics=[cost],
        series_limit=3,
        series_limit_metric=cost,
        order_desc=True,
        filters=[year],
    )
    yield chart("filter_values", columns=["region"], metrics=[], orderby=[["region", True]], row_limit=1000)
    yield chart(
        "filter_search",
        columns=["region"],
        metrics=[],
        row_limit=1000,
        filters=[where("region", "ILIKE", "%th%")],
    )
    yield chart(
        "filter_range",
        metrics=[{**metric("MIN", "age"), "label": "min"}, {**metric("MAX", "age"), "label": "max"}],
    )
    yield chart("virtual_dataset", "adults", columns=["region"], metrics=count, orderby=by_count)
    yield chart("table_raw", expect="refuse", columns=["person_id", "income"], row_limit=1000)
    yield chart("histogram", expect="refuse", columns=["income"])
