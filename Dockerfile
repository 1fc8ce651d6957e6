# One image for both processes: `docker run IMAGE worker`, or `docker run IMAGE bridge --host 0.0.0.0`.
# Debian rather than Alpine, because the CEL library has no wheel for musl.
FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/genjin && /opt/genjin/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.14-slim
COPY --from=build /opt/genjin /opt/genjin
RUN useradd --uid 10001 --create-home genjin
USER 10001
# Mount genjin.toml here, or set GENJIN_* variables.
WORKDIR /home/genjin
ENV PATH=/opt/genjin/bin:$PATH PYTHONUNBUFFERED=1
EXPOSE 8080
ENTRYPOINT ["genjin"]
CMD ["worker"]
