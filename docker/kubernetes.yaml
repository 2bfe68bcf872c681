# Three nodes on your own Postgres and bucket. First:
#   kubectl create secret generic runyard --from-env-file=runyard.env
# with RUNYARD_DATABASE_URL, RUNYARD_BLOB_URL, RUNYARD_ADMIN_KEY, RUNYARD_SECRET_KEY, ANTHROPIC_API_KEY and the
# bucket's AWS_* variables.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runyard
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: runyard}
  template:
    metadata:
      labels: {app: runyard}
    spec:
      automountServiceAccountToken: false
      # Or a Service named runyard would set variables such as RUNYARD_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 75
      containers:
        - name: runyard
          image: runyard  # as you pushed it to your registry
          envFrom:
            - secretRef: {name: runyard}
          env:
            - {name: RUNYARD_DRAIN_S, value: "60"}
            - {name: RUNYARD_WORKSPACE_CACHE_MB, value: "10240"}
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet: {path: /readyz, port: 8000}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 8000}
            initialDelaySeconds: 60
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: runyard
spec:
  selector: {app: runyard}
  ports:
    - {port: 80, targetPort: 8000}
