FROM apify/actor-python:3.13

# The base image has no bytecode for the standard library and never stores any, so every run would compile it again.
# All bytecode goes to a folder that the image's user may write to. pip compiles what it installs.
ENV PYTHONPYCACHEPREFIX=/var/tmp/bytecode
RUN python -m compileall -q -x '/(site-packages|test)/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

COPY --chown=myuser:myuser requirements.txt ./
RUN pip install --no-cache-dir --compile -r requirements.txt

COPY --chown=myuser:myuser src/spawn_workers ./spawn_workers
RUN python -m compileall -q spawn_workers

# The SDK would set this itself, with a warning in every run's log. This Actor has no browser.
ENV APIFY_DISABLE_BROWSER_SANDBOX=1

CMD ["python", "-m", "spawn_workers"]
