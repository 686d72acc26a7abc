# Two model servers behind a Service, which share a compiler cache in Redis.
# They wait for the Secret `npuc` and the ConfigMap `npuc-models`: see docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: npuc
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: npuc-server
  namespace: npuc
spec:
  replicas: 2
  strategy:
    rollingUpdate:  # A new pod may have to wait for an old one's NPU.
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: npuc-server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: npuc-server
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: wait-for-cache  # For a minute at most, as a server can do without it.
          image: docker.io/library/redis:7-alpine
          command: [sh, -c, "for n in `seq 30`; do nc -z -w 1 npuc-cache 6379 && break; sleep 1; done"]
          resources:
            limits: {memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: server
          image: localhost/npuc:0.1.0
          args: [serve, --model-repository, /models, --host, 0.0.0.0]
          env:
            - name: NPUC_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {name: npuc, key: token}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: npuc, key: redis-password}
            - name: FC_CACHE_STORE_URL
              value: redis://:$(REDIS_PASSWORD)@npuc-cache:6379
            - name: OPENBLAS_NUM_THREADS
              value: "1"
          ports:
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 8081}
          startupProbe:  # Compiling a large model takes a while.
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 10
          lifecycle:
            preStop:  # Until the Service has stopped sending it requests.
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi, npuc.sim/npu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models  # A ConfigMap holds 1 MiB. Put a volume here for larger models.
          configMap:
            name: npuc-models
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: npuc-server
  namespace: npuc
spec:
  sessionAffinity: ClientIP  # A sequence lives in one server.
  selector:
    app.kubernetes.io/name: npuc-server
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: npuc-cache
  namespace: npuc
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: npuc-cache
  template:
    metadata:
      labels:
        app.kubernetes.io/name: npuc-cache
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: redis
          image: docker.io/library/redis:7-alpine
          args: [--save, "", --maxmemory, 512mb, --maxmemory-policy, allkeys-lru,
                 --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: npuc, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: npuc-cache
  namespace: npuc
spec:
  selector:
    app.kubernetes.io/name: npuc-cache
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# Whoever can write to the cache chooses the programs that the servers run.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: npuc-cache
  namespace: npuc
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: npuc-cache
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: npuc-server
      ports:
        - port: 6379
