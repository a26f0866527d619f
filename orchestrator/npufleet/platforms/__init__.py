"""SoCs and backends as data; the plan for a board, and the verdict on a run."""
