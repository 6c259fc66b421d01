# Needs your own Kafka, Redis and PostgreSQL, named in a Secret. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - snapshots.yaml
  - worker.yaml
  - agents.yaml
  - gateway.yaml
images:
  - name: nextclick
    newName: registry.example.com/nextclick
    newTag: 0.1.0
