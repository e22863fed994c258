"""The error and the hint for a call of a function that the gateway does not have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from adapters.tree import Expr
from gateway.errors import InvalidSql, Refused
from gateway.sql.scalars.rules import no_function

_RANDOM = "Answers must be the same each time they are computed."
_NOT_SUPPORTED = {
    **dict.fromkeys(("random", "gen_random_uuid"), _RANDOM),
    "generate_series": "Here it stands in FROM, or once in a select that has no FROM.",
    "clock_timestamp": "Use now().",
    "to_number": "Use a cast, as in replace(x, ',', '')::numeric.",
    "regexp_match": "Take one of its groups, as in (regexp_match(x, 'pattern'))[1].",
    "regexp_matches": "Use x ~ 'pattern', or (regexp_match(x, 'pattern'))[1].",
    "string_to_array": "Take one of its parts, as in (string_to_array(x, ','))[1].",
}
_ELSEWHERE = {  # PostgreSQL's form, and the names that other dialects have for it
    "coalesce(x, y)": "ifnull nvl isnull zeroifnull",
    "CASE WHEN ... THEN ... ELSE ... END": "if iif iff decode",
    "later - earlier, or age(later, earlier)": "datediff date_diff timestampdiff timestamp_diff",
    "t + INTERVAL '1 day'": "dateadd date_add date_sub timestampadd add_months",
    "to_char(t, 'YYYY-MM')": "strftime date_format format_date dayname monthname",
    "to_date(s, 'YYYY-MM-DD')": "strptime str_to_date parse_date",
    "now()": "getdate sysdate",
    "current_date": "curdate today",
    "length(x)": "len",
    "strpos(x, part)": "instr charindex locate",
    "x / nullif(y, 0)": "safe_divide div0",
    "count(*) FILTER (WHERE condition)": "countif count_if",
    "sum(x) FILTER (WHERE condition)": "sumif sum_if",
    "count(DISTINCT x)": "approx_count_distinct count_distinct countd uniq",
    "percentile_cont(0.5) WITHIN GROUP (ORDER BY x)": "approx_percentile percentile quantile quantile_cont",
    "string_agg(x, ',' ORDER BY y)": "group_concat listagg",
    "avg(x)": "mean average",
    "stddev(x)": "stdev std",
    "extract(dow FROM t)": "dayofweek weekday",
    **{f"extract({it} FROM t)": it for it in ("year", "quarter", "month", "week", "day", "hour", "minute")},
}
_FORM_OF = {name: form for form, names in _ELSEWHERE.items() for name in names.split()}


def unknown_function(name: str, args: Sequence[Expr] | None, known: Iterable[str]) -> Refused:
    """`args` is None if they cannot be bound either, as with the unit in `datediff(day, a, b)`."""
    if name in _NOT_SUPPORTED:
        return Refused(f"the function {name} is not supported", hint=_NOT_SUPPORTED[name])
    error = no_function(name, args or ())
    if args is None:
        error = InvalidSql(f"function {name[:64]} does not exist", sqlstate="42883")
    if name in _FORM_OF:
        error.hint = f"PostgreSQL writes it as {_FORM_OF[name]}."
    else:
        close = get_close_matches(name[:64].lower(), sorted(known), 1, 0.76)
        error.hint = (
            f"Did you mean {close[0]}?"
            if close
            else "The manual lists the functions here, which are part of PostgreSQL's."
        )
    return error
