# autoscaler.yaml sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jetmill-worker
spec:
  selector:
    matchLabels: { app: jetmill-worker }
  template:
    metadata:
      labels: { app: jetmill-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      # Longer than the worker's own grace, so that it has time to hand unfinished tasks back.
      terminationGracePeriodSeconds: 120
      containers:
        - name: worker
          image: jetmill:0.1.0
          args: [worker, --slots, "4"]
          envFrom:
            - configMapRef: { name: jetmill }
            - secretRef: { name: jetmill }
          env:
            - { name: JETMILL_WORKER_GRACE, value: 110s }
            - { name: JETMILL_WORKER_HTTP, value: "0.0.0.0:50030" }
          ports:
            - { name: http, containerPort: 50030 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "4", memory: 4Gi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: scratch, emptyDir: {} }
