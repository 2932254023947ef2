"""Reduced-conservativeness CQL on Hopper data that is 90% random and 10% expert, with Walker2d's settings."""

import runpy
from pathlib import Path

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return runpy.run_path(str(Path(__file__).with_name("rc_cql_walker2d.py")))["get_config"]("hopper")
