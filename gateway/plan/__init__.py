"""Planning: cutting a bound statement at the noise barrier, and pricing what lies below.

It reads no private row.
"""
