"""Logs with one row per step: CSV, Parquet and data frames."""
