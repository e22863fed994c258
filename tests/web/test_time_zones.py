"""A request's time zone."""


def test_moments_are_read_and_written_in_the_zone_that_the_request_sets(web, name):
    sql = "SET TIME ZONE 'Asia/Kolkata'; SELECT $1::timestamptz AS t, $1::timestamptz::time AS clock"
    answer = web.ask(name, sql, parameters=["2024-07-01 12:00"], details=True).json()
    assert answer["rows"] == [["2024-07-01 12:00:00+05:30", "12:00:00"]]
    assert answer["details"]["types"] == ["time", "time"]
    text = web.ask(name, sql, "/v1/query?format=csv", parameters=["2024-07-01 12:00Z"]).text
    assert text.splitlines()[1] == "2024-07-01 17:30:00+05:30,17:30:00"
