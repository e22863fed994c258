"""`gateway serve --workers N`: statements are answered in several processes, behind one that has the ports.

The server's own process keeps the connections, sessions, sign-ins, metrics and the allowance for results, so
those need no sharing. Each worker is a whole `Service`, and so a load of its own. All statements of one
budget go to one worker, whose flights therefore see every charge of that budget. Budgets on different workers
pay for different keys, since a key ends in the tag of its load. So no charge is drawn on by two processes.
"""
