now: 2030-01-01T00:00:00Z
steps:
  - apply:
      - {apiVersion: v1, kind: Secret, metadata: {name: licence, namespace: shop}, stringData: {key: not-a-real-key}}
      - {apiVersion: upgrade.example.com/v1, kind: App, metadata: {name: a, namespace: shop}, spec: {text: one}}
    absent: ConfigMap/a-second-wave
    snapshot: created

  - patch:
      Deployment/a:
        status: {replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}
      App/a:
        spec: {text: three}
    advance: 90s
    expect:
      ConfigMap/a-on-delete: {data: {text: one}}
      ConfigMap/shared/a-elsewhere: {data: {text: three}}
      Secret/a: {stringData: {text: three}}
    snapshot: edited

  - patch:
      App/a:
        spec: {text: null}
    error: spec.text is missing
    events: [{type: Warning, reason: Rejected}]

  - patch:
      App/a:
        spec: {text: three}
    delete: App/a
    snapshot: finalizing

  - patch:
      Pod/a-backup:
        status: {phase: Succeeded}
    absent: [App/a, Pod/a-backup, ConfigMap/a-in-place, ConfigMap/a-after-finalize]
    snapshot: finalized
