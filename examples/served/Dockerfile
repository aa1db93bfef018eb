# A model server's own image, with evalfleet's task beside it. From the repository's root:
#
#   docker build -f examples/served/Dockerfile --build-arg SERVER=vllm/vllm-openai -t evalfleet-vllm .
#   docker build -f examples/served/Dockerfile --build-arg SERVER=lmsysorg/sglang -t evalfleet-sglang .
#
# Add a tag to SERVER: the server's version can change its answers.
ARG SERVER=vllm/vllm-openai
FROM ${SERVER}
COPY pyproject.toml README.md /src/
COPY operator /src/operator
COPY task_image /src/task_image
# An environment of its own, so that neither changes the other's libraries. It needs Python 3.11 or later.
RUN python3 -m venv /opt/evalfleet \
    && /opt/evalfleet/bin/pip install --no-cache-dir /src \
    && ln -s /opt/evalfleet/bin/evalfleet-task /usr/local/bin/
