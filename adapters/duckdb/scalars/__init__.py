"""One rule for each operation: it takes the call and its operands' SQL, and gives SQL that cannot raise.

A rule is total in one of two ways, both of which hold wherever the optimiser moves it. It replaces a
bad operand by NULL before the function sees it, or it puts the one function inside TRY. It never relies
on an enclosing CASE or AND.
"""
