"""PostgreSQL's grammar for queries, on sqlglot's tokenizer and nodes."""
