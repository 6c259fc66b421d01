apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextclick-worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: nextclick
          args: [worker]
          envFrom:
            - secretRef: {name: nextclick}
          env:
            - {name: NEXTCLICK_WORKER_MONITOR_HOST, value: 0.0.0.0}
            - {name: NEXTCLICK_WORKER_MONITOR_PORT, value: "9464"}
          ports:
            - {name: monitor, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: snapshots, mountPath: /data/snapshots}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: snapshots, persistentVolumeClaim: {claimName: nextclick-snapshots}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nextclick-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: worker}
