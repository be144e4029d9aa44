"""What paho alone costs: it takes each message, and answers a window's worth with a fixed verdict.

python -m benchmarks.bare_client 3.1.1|5 MESSAGES_A_WINDOW run SITE
"""

import itertools
import socket
import sys

import paho.mqtt.client as paho

from edge_runtime.site.site import Site

VERDICT = b'{"padding":"%s"}' % (b"x" * 3000)


def run(site, protocol, messages_a_window):
    prefix, counter = f"spanwatch/{site.name}/", itertools.count(1)

    def take(*_):
        if next(counter) % messages_a_window == 0:
            client.publish(prefix + "verdict", VERDICT, qos=1)

    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "bare", protocol=protocol)
    client.connect(site.output.broker.host, site.output.broker.port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.on_connect = lambda *_: client.subscribe(prefix + "samples", qos=1)
    client.on_subscribe = lambda *_: client.publish(prefix + "status", "online", qos=1)
    client.on_message = take
    client.loop_forever()


if __name__ == "__main__":
    version, messages, _, site_file = sys.argv[1:]
    run(Site.load(site_file), {"3.1.1": paho.MQTTv311, "5": paho.MQTTv5}[version], int(messages))
