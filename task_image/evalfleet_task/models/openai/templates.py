"""Asks a server to render its chat template, which generates nothing."""

from typing import Any

from evalfleet_task.models.openai.connection import Connection, Response
from evalfleet_task.models.openai.dialects import Dialect
from evalfleet_task.models.openai.protocol import at, document_of

# Enough for any mark that opens thinking.
_LAST_TOKENS = 32


async def end_of_prompt(connection: Connection, dialect: Dialect, body: dict[str, Any]) -> str | None:
    """The end of the rendered prompt of this chat request, or None if the server cannot render it."""

    async def ask(path: str, fields: dict[str, Any]) -> Any:
        page = await connection.get(connection.beside(path), body={"model": body["model"]} | fields)
        return document_of(page.text) if isinstance(page, Response) and page.status == 200 else None

    if dialect.is_indirect:
        return None
    rendered = None
    if dialect.kind == "llama.cpp":
        rendered = await ask("/apply-template", body)
    elif dialect.kind == "vLLM":
        # A chat request passes its effort to the template in this form. /tokenize has no field for it.
        effort = body.get("reasoning_effort")
        implied = {"reasoning_effort": effort, "enable_thinking": effort != "none"} if effort else {}
        arguments = {"chat_template_kwargs": implied | (body.get("chat_template_kwargs") or {})}
        if isinstance(tokens := at(await ask("/tokenize", body | arguments), "tokens"), list):
            rendered = await ask("/detokenize", {"tokens": tokens[-_LAST_TOKENS:]})
    prompt = at(rendered, "prompt")
    return prompt if isinstance(prompt, str) else None
