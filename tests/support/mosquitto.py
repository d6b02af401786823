"""A real Mosquitto on loopback, and a subscriber that records what it is sent."""

import json
import socket
import subprocess
import threading
from typing import NamedTuple

import paho.mqtt.client as paho

from tests.support import free_port, program, wait_until


class Mosquitto:
    def __init__(self, folder, config="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        # As root, Mosquitto would otherwise switch to a user that can't read the test's files.
        self._config.write_text(
            f"user root\nset_tcp_nodelay true\nmax_queued_messages 0\nlistener {self.port} 127.0.0.1\n{config}\n"
        )
        self._process = None
        self._subscribers = []

    def start(self):
        self._process = subprocess.Popen(
            [program("mosquitto"), "-c", self._config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(self._listening)
        return self

    def _listening(self):
        assert self._process.poll() is None, "Mosquitto refused its configuration"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def subscribe(self, topic="#"):
        self._subscribers.append(Subscriber(self.port, topic))
        return self._subscribers[-1]

    def publish(self, topic, payload, retain=False):
        from paho.mqtt.publish import single

        single(topic, payload, qos=1, retain=retain, hostname="127.0.0.1", port=self.port)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for subscriber in self._subscribers:
            subscriber.close()
        self.stop()


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool
    qos: int


class Subscriber:
    """It does not reconnect: after a broker restart, subscribe again."""

    def __init__(self, port, topic):
        self.messages = []
        subscribed = threading.Event()
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = lambda _, __, m: self.messages.append(Message(m.topic, m.payload, m.retain, m.qos))
        self._client.connect("127.0.0.1", port)
        self._client.loop_start()
        assert subscribed.wait(30)

    def payloads(self, topic):
        return [message.payload for message in list(self.messages) if message.topic == topic]

    def json(self, topic):
        return [json.loads(payload) for payload in self.payloads(topic) if payload]

    def publish(self, topic, payload):
        if self._client.is_connected():
            self._client.publish(topic, payload)

    def close(self):
        if self._client.is_connected():
            self._client.disconnect()
        self._client.loop_stop()
