name: conformance
parent: {apiVersion: extensions.example.com/v1, kind: Website}
module: hook.py
