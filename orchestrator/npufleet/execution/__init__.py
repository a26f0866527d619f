"""The connections to boards, and the executor that runs an operation on many of them at once."""
