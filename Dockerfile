# docker build -t npuc .
# docker run --rm --user "$(id -u)" -v "$PWD:/workspace" npuc input.yaml
FROM docker.io/library/python:3.12 AS wheel
COPY . /source
# This image has the C compiler that the native kernels need.
RUN pip wheel --no-deps -w /wheel /source

FROM docker.io/library/python:3.12-slim
COPY --from=wheel /wheel /wheel
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[foreign]" && rm -r /wheel
ENV HOME=/tmp
WORKDIR /workspace
ENTRYPOINT ["npuc", "build"]
