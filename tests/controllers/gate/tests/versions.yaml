steps:
  - apply: {apiVersion: gates.example.com/v1, kind: Gate, metadata: {name: a}, spec: {width: 3}}
    expect: {Gate/a: {apiVersion: gates.example.com/v2, spec: {size: {width: 3}, width: null, colour: grey}}}

  # Each write is checked by the schema of its own version.
  - patch: {Gate/a: {apiVersion: gates.example.com/v2, spec: {size: {width: 51}}}}
    error: spec.size.width
  - patch: {Gate/a: {apiVersion: gates.example.com/v2, spec: {width: 4}}}
    error: spec.width
  - patch: {Gate/a: {apiVersion: gates.example.com/v2, spec: {owner: longer-than-v1-allows}, status: {open: true}}}
    expect: {Gate/a: {spec: {owner: longer-than-v1-allows, width: 3}, status: {open: true}}}

  # An apply in another version removes the field that it now leaves out.
  - apply: {apiVersion: gates.example.com/v2, kind: Gate, metadata: {name: a}, spec: {colour: red}}
    expect: {Gate/a: {spec: {owner: longer-than-v1-allows, colour: red, width: null}}}
