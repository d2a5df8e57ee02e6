FROM apify/actor-python:3.13

COPY --chown=myuser:myuser requirements.txt ./
RUN pip install --no-cache-dir -r requirements.txt

COPY --chown=myuser:myuser src/spawn_workers ./spawn_workers
RUN python -m compileall -q spawn_workers

CMD ["python", "-m", "spawn_workers"]
