config: {paints: true}
steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {colour: red}}
    warnings: UPDATE of generation 1 at 0s by system:serviceaccount:wasmcontroller:wasmcontroller
    expect: {Gate/a: {metadata: {labels: {paint: red}}}}

  - patch: {Gate/a: {spec: {colour: black}}}
    error: no black paint
    expect: {Gate/a: {metadata: {labels: {paint: red}}, spec: {colour: black}}}

  - patch: {Gate/a: {spec: {colour: red, width: 0}}}
    error: only keepers may delete
    expect: {Gate/a: {}}
