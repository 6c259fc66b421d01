apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nextclick-snapshots
spec:
  # Any worker may restore what another saved.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
