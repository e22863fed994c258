"""The server side of PostgreSQL's protocol, version 3.0."""
