apiVersion: apps/v1
kind: Deployment
metadata:
  name: nextclick-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: nextclick
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - secretRef: {name: nextclick}
          env:
            - {name: NEXTCLICK_SERVE_MONITOR_HOST, value: 0.0.0.0}
            - {name: NEXTCLICK_SERVE_MONITOR_PORT, value: "9464"}
          ports:
            - {name: http, containerPort: 8000}
            - {name: monitor, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
            - {name: snapshots, mountPath: /data/snapshots}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: data, emptyDir: {}}
        - {name: snapshots, persistentVolumeClaim: {claimName: nextclick-snapshots}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nextclick-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: nextclick
spec:
  selector: {app.kubernetes.io/name: nextclick, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
