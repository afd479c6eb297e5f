steps:
  - apply: ../cache.yaml
    warnings: []
    expect:
      Cache/sessions:
        spec: {memory: 256Mi, eviction: LRU}
        status: {address: "sessions.default.svc:6379"}
      ConfigMap/sessions:
        data: {valkey.conf: "maxmemory 256mb\nmaxmemory-policy allkeys-lru\nsave \"\"\n"}

  - apply: {apiVersion: caches.example.com/v1, kind: Cache, metadata: {name: bare}}
    expect:
      Cache/bare: {spec: {memory: 64Mi, eviction: LRU}}

  - apply: {apiVersion: caches.example.com/v1, kind: Cache, metadata: {name: huge}, spec: {memory: 8192Mi}}
    error: "spec.memory: must be at most 4096Mi"
    absent: Cache/huge

  - patch:
      Cache/sessions: {spec: {eviction: None}}
    warnings: writes fail once the cache is full

  - patch:
      Cache/sessions: {spec: {memory: 128Mi}}
    error: "spec.memory: cannot shrink"
    expect:
      Cache/sessions: {spec: {memory: 256Mi}}
