steps:
  - apply: {apiVersion: caches.example.com/v1alpha1, kind: Cache, metadata: {name: old}, spec: {memoryMiB: 512}}
    expect:
      Cache/old: {spec: {memory: 512Mi, eviction: LRU}}
      ConfigMap/old: {}

  # The `apiVersion` of a patch or an expectation chooses the version.
  - patch:
      Cache/old: {spec: {eviction: LFU}}
    expect:
      Cache/old:
        apiVersion: caches.example.com/v1alpha1
        spec: {memoryMiB: 512, maxmemoryPolicy: allkeys-lfu, memory: null}
        status: {address: "old.default.svc:6379"}

  - patch:
      Cache/old: {apiVersion: caches.example.com/v1alpha1, spec: {memoryMiB: 1024}}
    expect:
      Cache/old: {spec: {memory: 1024Mi, eviction: LFU}}

  # `validate` is always shown v1.
  - patch:
      Cache/old: {apiVersion: caches.example.com/v1alpha1, spec: {memoryMiB: 8192}}
    error: "spec.memory: must be at most 4096Mi"

  - patch:
      Cache/old: {apiVersion: caches.example.com/v1alpha1, spec: {maxmemoryPolicy: random}}
    error: spec.maxmemoryPolicy
