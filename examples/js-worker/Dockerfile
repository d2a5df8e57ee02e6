FROM apify/actor-node:22

COPY --chown=myuser:myuser package.json ./
RUN npm install --omit=dev --omit=optional
COPY --chown=myuser:myuser src ./src

CMD ["node", "src/main.js"]
