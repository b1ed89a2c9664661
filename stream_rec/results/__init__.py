"""Results in production: what came of the lists that were shown, by placement and variant.

`variants` assigns users, `attribution` credits one user's events, `totals` adds the users up,
`ledger` keeps both in tables, and `figures` says what the totals show.
"""
