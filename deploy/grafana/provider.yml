apiVersion: 1
providers:
  - {name: clipsize, type: file, options: {path: /dashboards}}
