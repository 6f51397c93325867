"""Exit statuses."""

OK = 0
DID_NOT_LEARN = 1
BAD_INPUT = 2
