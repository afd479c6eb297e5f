export const sync = ({ parent }) => ({
  children: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "welcome", namespace: parent.metadata.name } }],
  patch: { metadata: { labels: { hour: String(new Date().getUTCHours()) } } },
});

export const finalize = () => ({ patch: {}, finalized: true });
