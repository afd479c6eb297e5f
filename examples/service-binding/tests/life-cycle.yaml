steps:
  - apply:
      - {apiVersion: v1, kind: Namespace, metadata: {name: databases}}
      - ../binding.yaml
    expect:
      Job/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-grant: {}
    absent: Secret/orders-db

  - patch:
      Job/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-grant:
        status: &complete
          startTime: "2026-01-01T00:00:00Z"
          completionTime: "2026-01-01T00:01:00Z"
          conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
    expect:
      Secret/orders-db: {stringData: {type: postgresql, host: shared.databases.svc}}
      ServiceBinding/orders-db: {status: {binding: {name: orders-db}}}

  # With the same password, the Job has no need to run again.
  - delete: Secret/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-login
    expect:
      Secret/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-login: {}
      Job/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-grant: {status: *complete}

  - delete: ServiceBinding/orders-db
    expect:
      ServiceBinding/orders-db: {status: {conditions: [{type: Ready, reason: Finalizing}]}}

  - patch:
      Job/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-revoke: {status: *complete}
    absent:
      - ServiceBinding/orders-db
      - Secret/orders-db
      - Secret/databases/binding-24ad43c52a215a6f740e19e3b9ba38e6-login
