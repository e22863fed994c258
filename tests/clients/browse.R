# Arguments: host, port, user and password. It prints the tables on one line, and then a line for each group.
suppressMessages(library(dplyr))
given <- commandArgs(trailingOnly = TRUE)
connection <- DBI::dbConnect(
  RPostgreSQL::PostgreSQL(),
  host = given[1], port = given[2], user = given[3], password = given[4], dbname = "clinic"
)
# The list has each name twice, since it takes in the schema of made-up tables.
writeLines(paste(sort(unique(DBI::dbListTables(connection))), collapse = ","))
counts <- tbl(connection, "people") %>% filter(age >= 30) %>% count(region) %>% arrange(region) %>% collect()
writeLines(paste(counts$region, counts$n, sep = ","))
