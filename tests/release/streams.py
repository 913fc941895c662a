"""A broker's streams as JSON, and back. Only NATS's own API is used, and every message keeps its bytes.

The broker's folder would not do as a sample: its format is NATS's, and its messages would expire.
"""

import base64
import json

import nats


async def _ask(client, subject, request):
    answer = json.loads((await client.request(f"$JS.API.{subject}", json.dumps(request).encode(), 60)).data)
    assert "error" not in answer, answer
    return answer


async def dump(url):
    async with await nats.connect(url) as client:
        streams = []
        for stream in (await _ask(client, "STREAM.LIST", {}))["streams"]:
            name, messages = stream["config"]["name"], []
            for _ in range(stream["state"]["messages"]):
                following = {"seq": messages[-1]["seq"] + 1 if messages else 1, "next_by_subj": ">"}
                messages.append((await _ask(client, f"STREAM.MSG.GET.{name}", following))["message"])
            consumers = (await _ask(client, f"CONSUMER.LIST.{name}", {}))["consumers"]
            durable = [each["config"] for each in consumers if "durable_name" in each["config"]]
            streams.append({"config": stream["config"], "consumers": durable, "messages": messages})
        return streams


async def restore(url, streams):
    async with await nats.connect(url) as client:
        for stream in streams:
            name = stream["config"]["name"]
            await _ask(client, f"STREAM.CREATE.{name}", stream["config"])
            for message in stream["messages"]:
                await _publish_in_place(client, name, message)
            for config in stream["consumers"]:
                subject = f"CONSUMER.DURABLE.CREATE.{name}.{config['durable_name']}"
                await _ask(client, subject, {"stream_name": name, "config": config})


async def _publish_in_place(client, stream, message):
    """Other messages refer to this one by its number, so the gap before it is kept."""
    lines = base64.b64decode(message.get("hdrs", "")).decode().splitlines()[1:]
    headers = dict(line.split(": ", 1) for line in lines if line)
    data = base64.b64decode(message.get("data", ""))
    publish = client.jetstream(timeout=60).publish
    while (number := (await publish(message["subject"], data, headers=headers or None)).seq) < message["seq"]:
        await _ask(client, f"STREAM.MSG.DELETE.{stream}", {"seq": number})
