"""A service that warms its guards up on import, for gunicorn to fork. A path is /GUARD/QUESTION."""

import asyncio
import json
import os

import openai
from langchain_openai import ChatOpenAI

from uasef_guard import UASEFGuard
from uasef_guard.models import OpenAIModel
from uasef_guard.signals import Agreement

URL = os.environ["MOCK_URL"]
MODELS = {
    "ours": OpenAIModel("m", base_url=URL),
    "shared": OpenAIModel("m", base_url=URL, use_n=True),
    "client": OpenAIModel("m", client=openai.OpenAI(base_url=URL, api_key="k")),
    "langchain": ChatOpenAI(model="m", base_url=URL, api_key="k"),
}
GUARDS = {
    name: UASEFGuard(model, Agreement(2), timeout=30, max_concurrency=4) for name, model in MODELS.items()
}

# It stays open, so that the async clients keep their connections.
loop = asyncio.new_event_loop()
for guard in GUARDS.values():
    guard.invoke("warm up")
    loop.run_until_complete(guard.ainvoke("warm up"))


def _body(decision):
    samples = [getattr(sample, "text", None) for sample in decision.samples]
    return json.dumps({"samples": samples, "worker": os.getpid()}).encode()


def wsgi(environ, start_response):
    _, name, question = environ["PATH_INFO"].split("/")
    start_response("200 OK", [])
    return [_body(GUARDS[name].decide(question))]


async def asgi(scope, receive, send):
    if scope["type"] == "http":
        _, name, question = scope["path"].split("/")
        body = _body(await GUARDS[name].adecide(question))
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": body})
