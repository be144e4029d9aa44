"""Which sites read from and publish to which broker, and the connections that follow from it."""

from collections.abc import Iterable, Sequence

from edge_runtime.service.addresses import input_broker, output_broker, site_topic
from edge_runtime.service.connection import Connection, Reader, Writer
from edge_runtime.service.site_runner import SiteRunner
from edge_runtime.site.site import Site
from firmware_bridge.links.broker import Broker
from firmware_bridge.links.event_loop import EventLoop


def wiring(sites: Iterable[Site]) -> list[object]:
    """Equal for two sets of sites that the same connections can serve."""
    return [(site.name, input_broker(site), output_broker(site), site.service.keepalive_s) for site in sites]


def check_links(site: Site) -> None:
    """Raises now what would otherwise stop the connections of every site."""
    for broker in {input_broker(site), output_broker(site)}:
        if broker is not None:
            broker.read_password()
            broker.tls_context()


def choose_name(sites: Sequence[Site], last_name: str | None) -> str:
    """It names the broker's session, so samples that are queued under another name are not delivered."""
    given = (site.service.gateway for site in sites if site.service.gateway)
    return next(given, last_name or sites[0].name)


def connect(
    loop: EventLoop, runners: Sequence[SiteRunner], failed: Sequence[Site], gateway: str
) -> list[Connection]:
    """One connection per broker. A connection has one will, so several sites share the gateway's."""
    sites = [runner.site for runner in runners]
    status_topic = site_topic(sites[0].name if len(sites) == 1 else f"_gateway/{gateway}", "status")
    inputs, outputs = [input_broker(site) for site in sites], [output_broker(site) for site in sites]
    shared = _one_per_login([*outputs, *inputs])
    inputs = [broker and shared[broker.login] for broker in inputs]
    outputs = [shared[broker.login] for broker in outputs]
    connections = {}
    for broker in shared.values():
        readers: dict[str, Reader] = {
            site_topic(runner.site.name, "samples"): runner
            for runner, source in zip(runners, inputs, strict=True)
            if source == broker
        }
        writers: list[Writer] = [
            runner.publisher for runner, target in zip(runners, outputs, strict=True) if target == broker
        ]
        connections[broker] = Connection(
            loop,
            broker,
            readers,
            writers,
            gateway=gateway,
            status_topic=status_topic,
            announces=len(sites) > 1,
            failed_status_topics=[
                site_topic(site.name, "status") for site in failed if _publishes_to(site, broker)
            ],
            keepalive_s=min(site.service.keepalive_s for site in sites),
        )
    for runner, source, target in zip(runners, inputs, outputs, strict=True):
        runner.publisher.connection = connections[target]
        runner.intake.client = connections[source].client if source else None
        runner.committer.on_durable = connections[source].acknowledge_committed if source else lambda: None
        runner.announce(gateway, status_topic)
    return list(connections.values())


def _publishes_to(site: Site, broker: Broker) -> bool:
    return site.output is not None and output_broker(site).login == broker.login


def _one_per_login(brokers: Iterable[Broker | None]) -> dict[str, Broker]:
    """The first one's settings serve all, but one that names an MQTT version goes before it."""
    shared: dict[str, Broker] = {}
    for broker in sorted(filter(None, brokers), key=lambda broker: broker.mqtt_version == "auto"):
        shared.setdefault(broker.login, broker)
    return shared
