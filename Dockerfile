# The decision service, with no torch. See docs/serving.md.
FROM python:3.11-slim
WORKDIR /source
COPY requirements-serve.txt .
RUN pip install --no-cache-dir -r requirements-serve.txt "psycopg[binary]>=3.3.6"
COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && useradd --system --uid 10001 journeys \
    && install -d -o journeys /data
USER journeys
WORKDIR /data
VOLUME /data
ENV JOURNEYS_LEDGER=/data/ledger.db
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
# Beyond loopback, it refuses to start without JOURNEYS_TOKEN.
ENTRYPOINT ["journeys", "serve", "--host", "0.0.0.0"]
CMD ["/models/live"]
