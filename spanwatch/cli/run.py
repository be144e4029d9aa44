"""`spanwatch run`."""

import gc
import logging
import sys
import urllib
from importlib import import_module
from pathlib import Path
from types import ModuleType

import click


@click.command("run")
@click.argument("sites", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="SITE...")
def command(sites: tuple[Path, ...]) -> None:
    """Monitor each SITE and publish its verdicts over MQTT.

    SIGTERM or Ctrl-C saves everything and stops. SIGHUP reloads the site files and their bundles.
    """
    _defer_http_stack()
    gc.disable()  # Imports make little garbage, and looking for it is a tenth of the start.
    from edge_runtime.service.service import run_service

    gc.freeze()
    gc.enable()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    run_service(sites)


def _defer_http_stack() -> None:
    """paho imports urllib.request, and so http and email, only for proxies. That is 1.5 MiB until used."""
    name = "urllib.request"

    class Deferred(ModuleType):
        def __getattr__(self, attribute: str) -> object:
            if sys.modules.get(name) is self:
                del sys.modules[name]
            return getattr(import_module(name), attribute)

    if name not in sys.modules:
        vars(urllib)["request"] = sys.modules[name] = Deferred(name)
