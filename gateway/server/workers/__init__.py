"""`gateway serve --workers N`: statements are answered in several processes, behind one that has the ports.

The server's own process keeps the connections, sessions, sign-ins, metrics and the allowance for results, so
those need no sharing. Each worker is a whole `Service`, and so a load of its own. All statements of one
budget go to one worker, so that its copies share a flight. Privacy does not rest on that: a reload, a
replacement or a move between teams can put one budget in two processes. As between gateways, the ledger then
keeps the first answer to a charge, and under private timing a second run pays again.
"""
