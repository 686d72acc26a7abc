# docker build -t npuc .
# docker run --rm --user "$(id -u)" -v "$PWD:/workspace" npuc input.yaml
FROM docker.io/library/python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir "/source[foreign]" && rm -r /source
ENV HOME=/tmp
WORKDIR /workspace
ENTRYPOINT ["npuc", "build"]
