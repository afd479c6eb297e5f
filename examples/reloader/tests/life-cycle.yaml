steps:
  - apply: ../deployment.yaml
    expect: &first
      Deployment/greeter:
        spec:
          template:
            metadata:
              annotations:
                reloader.example.com/checksum: e740b3c93f3cb75018b32276b6fd8d5ff9d4f2db05ee591577b1bae3368d19e7

  - patch:
      ConfigMap/greeter: {metadata: {labels: {team: web}}}
    expect: *first

  - patch:
      ConfigMap/greeter: {data: {extra.conf: "# more"}}
    expect: &changed
      Deployment/greeter:
        spec:
          template:
            metadata:
              annotations:
                reloader.example.com/checksum: afe8a4b42770b94c3b5c6fb9d9c7d8fdd6d92aa9db3f84ee1508d277194e1fd8

  - delete: ConfigMap/greeter
    error: the ConfigMap greeter is missing
    expect: *changed
