"""CSV and JSON, the same from the command line and over HTTP."""
