"""The HTTP API and the web console. Only `gateway serve --http-port` imports it."""
