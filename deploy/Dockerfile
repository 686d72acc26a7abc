# From the repository's root: docker build -f deploy/Dockerfile -t localhost/npuc:0.1.0 .
FROM docker.io/library/python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir "/source[serve,k8s,redis,foreign]" && rm -r /source
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["npuc"]
