"""Run by the Python in .venv-clients, with a library's name and a URL. It prints what it found, as JSON."""

import json
import sys

COUNTS = "SELECT region, count(*) AS n FROM people WHERE age >= 30 GROUP BY 1"


def with_ibis(url):
    import ibis

    connection = ibis.connect(url)
    people = connection.table("people")
    counts = {
        "builder": people.filter(people.age >= 30).group_by("region").agg(n=ibis._.count()),
        "sql": connection.sql(COUNTS),
        "builder on sql": connection.sql("SELECT * FROM people WHERE age >= 30").region.value_counts(),
    }
    return connection.list_tables(), {name: it.execute().values.tolist() for name, it in counts.items()}


def with_polars(url):
    import polars
    import psycopg

    listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'"
    with psycopg.connect(url) as connection:
        counts = {
            "connectorx": polars.read_database_uri(COUNTS, url).rows(),
            "psycopg": polars.read_database(COUNTS, connection).rows(),
        }
    return polars.read_database_uri(listing, url)["table_name"].to_list(), counts


if __name__ == "__main__":
    print(json.dumps({"ibis": with_ibis, "polars": with_polars}[sys.argv[1]](sys.argv[2])))
