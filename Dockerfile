FROM python:3.12-slim

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 rec \
    && install -d -o rec -g rec /data

COPY . /source
RUN pip install --no-cache-dir --constraint /source/requirements.lock /source && rm -rf /source

USER rec
WORKDIR /data

# The demo compiles the kernels into this user's cache, so that containers start at once.
RUN stream-rec demo > /dev/null && rm -rf /data/*

CMD ["stream-rec", "--help"]
