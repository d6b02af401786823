# Any amd64 or arm64 image with Python 3.11 or later, and its venv module, can be the base.
ARG BASE=docker.io/library/python:3.13-slim-trixie

FROM ${BASE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/edge-agent UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
RUN python3 -m venv /tools && /tools/bin/pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN /tools/bin/uv sync --quiet --frozen --no-dev --extra notify --no-install-project
COPY src src
COPY config config
RUN /tools/bin/uv sync --quiet --frozen --no-dev --extra notify --no-editable

FROM ${BASE}
COPY --from=build /opt/edge-agent /opt/edge-agent
RUN install -d -o 10001 -g 10001 /site/state
# One heap for all threads, as in deploy/edge-agent.service.
ENV PATH=/opt/edge-agent/bin:$PATH MALLOC_ARENA_MAX=1
USER 10001:10001
WORKDIR /site
# The only place that it writes, so the root can be read-only. Mount the site file as /site/site.toml.
VOLUME /site/state
HEALTHCHECK --interval=60s --timeout=20s --start-period=3m --retries=2 CMD ["edge-agent", "healthcheck", "-c", "site.toml"]
ENTRYPOINT ["edge-agent"]
CMD ["run", "-c", "site.toml"]
