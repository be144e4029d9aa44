"""paho's client, less the work that it does on each message for features that are not used here.

A node sends many small blocks, and paho spends longer on each than the whole pipeline does: five system
calls, a lock, and a table of all MQTT 5 properties. This overrides private methods, so the versions of
paho that it may run on are bounded in pyproject.toml.
"""

import io
import struct
from collections.abc import Callable, Iterable
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

READ_BYTES = 65_536
"""More than a TLS record, so that OpenSSL holds nothing back where the event loop cannot see it."""
_RETAIN_BIT, _QOS_BITS = 0x01, 0x06
_PUBACK = struct.Struct("!BBH")
_TAKEN = ReasonCode(PacketTypes.PUBACK)


class LeanClient(paho.Client):
    """For subscriptions at QoS 1. Messages go to `on_payload`, and none is acknowledged by itself."""

    on_payload: Callable[[str, bytes, bool, int], object]
    """Given the topic, the payload, whether it was retained, and the packet id, which is 0 at QoS 0."""
    unread_bytes = 0
    """Off the socket already, so only another `loop_read` finds them."""
    _received: io.BytesIO

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        """All in one write."""
        if packets := b"".join([_PUBACK.pack(paho.PUBACK, 2, packet_id) for packet_id in packet_ids]):
            self._packet_queue(paho.PUBACK, packets, 0, 1)

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self.unread_bytes:
            data = super()._sock_recv(max(bufsize, READ_BYTES))
            self._received, self.unread_bytes = io.BytesIO(data), len(data)
        data = self._received.read(bufsize)
        self.unread_bytes -= len(data)
        return data

    def _handle_publish(self) -> paho.MQTTErrorCode:
        """MQTT 5.0, section 3.3: the topic, a packet id above QoS 0, properties, and the payload."""
        flags, packet = self._in_packet["command"], self._in_packet["packet"]
        at = 2 + (packet[0] << 8 | packet[1])
        topic, packet_id = packet[2:at].decode(), 0
        if flags & _QOS_BITS:
            packet_id = packet[at] << 8 | packet[at + 1]
            at += 2
        if self._protocol == paho.MQTTv5:
            at += sum(VariableByteIntegers.decode(packet[at : at + 4])) if packet[at] else 1
        self.on_payload(topic, bytes(memoryview(packet)[at:]), bool(flags & _RETAIN_BIT), packet_id)
        return paho.MQTT_ERR_SUCCESS

    def _handle_pubackcomp(self, cmd: Any) -> paho.MQTTErrorCode:
        packet = self._in_packet["packet"]
        packet_id = packet[0] << 8 | packet[1]
        if packet_id in self._out_messages and not any(packet[2:3]):  # No reason code, or that of success.
            return self._do_on_publish(packet_id, _TAKEN, None)  # type: ignore[arg-type]
        return super()._handle_pubackcomp(cmd)
