"""The process that forks the item processes imports this module, to do the work that each would otherwise repeat."""

import gc
import sys

from agent.batch import machine  # noqa: F401
from agent.planner import grammar
from tools.backends.llm.chat import Endpoint
from tools.inspections import INSPECTIONS
from tools.registry import all_tools


def _warm_up() -> None:
    tools = all_tools()
    if "openai" in sys.modules:  # the run has a planner
        for spec in (*tools.values(), *INSPECTIONS.values()):
            grammar.arguments(spec)
        # This sends nothing, but triggers the client's last imports.
        with Endpoint("http://127.0.0.1", "").client() as client:
            client.chat.completions  # noqa: B018
    gc.freeze()  # a collection would touch, and so copy, every page that the processes share


_warm_up()
